//! What the page and `lagtap status` say beside the figures, or in their place.

use serde::{Deserialize, Serialize};

use super::api::Status;
use crate::{lag::Mode, output::count};

/// Why there may be nothing to show, and what to do about it.
#[derive(Debug, Deserialize, Serialize)]
pub struct NextStep {
    pub heading: String,
    pub text: String,
    /// A line to copy.
    pub code: Option<String>,
}

/// What lagtap can't see.
pub fn cautions(status: &Status) -> Vec<String> {
    let passed = status.limits_passed.iter().filter(|&(_, &times)| times > 0);
    let mut cautions: Vec<_> = passed
        .map(|(option, _)| format!("The limit --{option} was reached, so figures may be missing."))
        .collect();
    if status.unobserved_connections > 0 {
        cautions.push(format!(
            "Unobserved: {}, carrying TLS in intercept mode or something that isn't Kafka.",
            count(status.unobserved_connections, "connection")
        ));
    }
    cautions.extend(unattributed(status.unattributed_partitions));
    cautions
}

pub fn unattributed(partitions: u64) -> Option<String> {
    (partitions > 0).then(|| {
        format!(
            "Unattributed: {}, fetched by a group that the traffic doesn't name, and so checked \
             less. A distinct client.id for each consumer settles it.",
            count(partitions, "partition")
        )
    })
}

pub fn next_step(status: &Status) -> NextStep {
    const CHECK: &str =
        "Check --upstream and the TLS and SASL options. lagtap's log has the cause.";
    let about = status.about;
    let (heading, text, code) = match &about.bootstrap {
        _ if about.mode == Mode::Watch && status.probes_ok == 0 => {
            ("The cluster hasn't answered yet", CHECK, None)
        }
        _ if about.mode == Mode::Watch => (
            "No groups yet",
            "A group appears once it has committed an offset. If there are such groups, check \
             --groups, --topics and lagtap's ACLs.",
            None,
        ),
        _ if status.unobserved_connections > 0 => (
            "The traffic can't be read",
            "To see a TLS client, give lagtap --upstream and --upstream-tls, and point the \
             client's bootstrap.servers at --listen.",
            None,
        ),
        _ if status.requests > 0 => (
            "No consumers yet",
            "Clients have connected, but none has consumed. If one has, check --groups and \
             --topics.",
            None,
        ),
        _ if !status.connection_errors.is_empty() => {
            ("Clients connect, but nothing gets through", CHECK, None)
        }
        Some(bootstrap) => (
            "No traffic yet",
            "Point a consumer at lagtap and restart it.",
            Some(format!("bootstrap.servers={bootstrap}")),
        ),
        None => (
            "No traffic yet",
            "Redirect the brokers' ports to lagtap, giving the user id that it runs as. Then \
             restart the consumer.",
            about.intercept_listen.map(|address| {
                format!(
                    "lagtap intercept install --intercept-listen {address} --ports 9092 --uid N"
                )
            }),
        ),
    };
    NextStep { heading: heading.into(), text: text.into(), code }
}
