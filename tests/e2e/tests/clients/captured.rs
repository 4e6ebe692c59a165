//! Under `make test-clients-captured`, `sniff` and `tcpdump` listen to the traffic between each
//! client and its proxy. The proxy's findings are then the oracle for `sniff` and `analyze`.

use std::collections::BTreeSet;
use std::process::Command;

use lagtap_e2e::capture::{Report, Tcpdump, sniff};
use lagtap_e2e::{Finding, Lagtap, eventually_eq, java};

use crate::Client;
use crate::bugs::Bug;
use crate::log::Broker;

const INSIDE: &str = "CLIENTS_ARE_CAPTURED";

#[test]
#[ignore = "needs root; `make test-clients-captured` runs it"]
fn every_test_in_a_namespace() {
    // Maven can't be reached from inside.
    java::classpath();
    let mut unshare = Command::new("unshare");
    unshare.args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
    unshare.args([
        "--net",
        "sh",
        "-c",
        r#"PATH="$PATH:/usr/sbin:/sbin"; ip link set lo up && exec "$0" $CLIENT_TESTS"#,
    ]);
    unshare
        .arg(std::env::current_exe().unwrap())
        .env(INSIDE, "1")
        .env_remove("LAGTAP_TEST_CLUSTER");
    assert!(unshare.status().unwrap().success(), "tests failed in their namespace");
}

pub struct Listeners {
    sniffer: Lagtap,
    tcpdump: Tcpdump,
    options: Vec<String>,
}

type Summary = BTreeSet<(String, String, i32, Option<i64>, Option<i64>)>;

impl Listeners {
    /// `None` outside a namespace. `options` are the proxy's.
    pub fn beside(proxy: &Lagtap, broker: Broker, options: &[&str]) -> Option<Self> {
        std::env::var_os(INSIDE)?;
        let (first, last) = (proxy.bootstrap_address().port(), proxy.broker_port(9).port());
        let ports = format!("{first}-{last}");
        let sniffer = sniff(&broker.bootstrap(), &[options, &["--ports", &ports]].concat());
        let options = options.iter().map(|&option| option.into()).collect();
        Some(Self { sniffer, tcpdump: Tcpdump::start(first..=last), options })
    }

    /// Requires the proxy's warnings, with their ranges, and no others.
    pub fn assert_agree_with(self, proxy: &Lagtap, client: &Client) {
        // Whether a group that has gone is stalled yet depends on the moment of looking.
        let summary = |findings: Vec<Finding>, has_probes: bool| -> Summary {
            let is_due = |it: &Finding| {
                has_probes && client.bug == Bug::Pause && it.group.starts_with("pause")
            };
            let warnings = findings.into_iter().filter(|it| it.severity != "info");
            let compared = warnings.filter(|it| it.kind != "consumer_stall" || is_due(it));
            compared
                .map(|it| (it.group, it.kind, it.partition, it.from_offset, it.to_offset))
                .collect()
        };
        // Old clients' Metadata has no cluster id, which alone ties the proxy's ports to --upstream.
        let has_probes = client.broker == Broker::Newest;
        let expected = summary(proxy.findings(), has_probes);
        eventually_eq("sniff's findings", expected, || {
            summary(self.sniffer.findings(), has_probes)
        });
        let report = self.analyze(None);
        assert_eq!(
            summary(report.findings(), false),
            summary(proxy.findings(), false),
            "{}",
            report.text
        );
    }

    /// All that either has found.
    pub fn findings(self, client: &Client) -> Vec<Finding> {
        let sniffed = self.sniffer.findings();
        [sniffed, self.analyze(Some(client)).findings()].concat()
    }

    /// The capture of a `healthy` client may be saved as a fixture.
    fn analyze(self, healthy: Option<&Client>) -> Report {
        assert_eq!(self.sniffer.metric("lagtap_observation_errors_total", &[]), 0.0);
        let file = self.tcpdump.stop();
        if let Some((client, directory)) = healthy.zip(std::env::var("SAVE_CAPTURES").ok()) {
            let name = client.name.to_lowercase().replace(", ", "-");
            let packed = Command::new("gzip").args(["-9nc"]).arg(&file).output().unwrap().stdout;
            std::fs::write(format!("{directory}/{name}.pcap.gz"), packed).unwrap();
        }
        let report =
            Report::analyze(&file, &Vec::from_iter(self.options.iter().map(String::as_str)));
        assert!(report.text.contains("lagtap read 100 %"), "{}", report.text);
        assert!(!report.groups().is_empty(), "{}", report.text);
        report
    }
}
