//! A lagtap with short timers, and what the tests ask of it.

use std::time::Duration;

use lagtap_e2e::{Finding, Lagtap, eventually_eq};

use crate::Client;
use crate::captured::Listeners;
use crate::log::{Broker, Log, PARTITIONS};
use crate::program::Running;

/// Three times the interval at which most clients commit by default.
pub const STALL_AFTER: Duration = Duration::from_secs(15);

/// Time for a finding that is due to be confirmed by a probe and published.
pub const GRACE: Duration = Duration::from_secs(3);

fn with_options<T>(stall_after: Duration, start: impl FnOnce(&[&str]) -> T) -> T {
    let stall_after = format!("{}s", stall_after.as_secs());
    // Shorter than the long polls of franz-go, kafka-go and KafkaJS, which are no pause.
    start(&["--stall-after", &stall_after, "--pause-age", "4s", "--probe-interval", "1s"])
}

pub struct Stage {
    pub lagtap: Lagtap,
}

impl Stage {
    pub fn new(broker: Broker, stall_after: Duration) -> Self {
        Self {
            lagtap: with_options(stall_after, |options| {
                Lagtap::proxy(&broker.bootstrap(), options)
            }),
        }
    }

    /// `sniff` and `tcpdump` beside the proxy, if the tests run where they may capture.
    pub fn listen(&self, broker: Broker, stall_after: Duration) -> Option<Listeners> {
        with_options(stall_after, |options| Listeners::beside(&self.lagtap, broker, options))
    }

    pub fn start(&self, client: &Client, log: &Log, behaviour: &str) -> Running {
        let job = [&*self.lagtap.bootstrap(), &log.topic, &log.group, behaviour];
        client.program.start(job, client.settings)
    }

    #[track_caller]
    pub fn await_figures(&self, log: &Log, partition: i32, figures: &[(&str, i64)]) {
        self.lagtap.await_figures(&log.group, &log.topic, partition, figures);
    }

    /// Waits for the group to commit every record, and for lagtap to agree with the broker.
    #[track_caller]
    pub fn await_caught_up(&self, log: &mut Log) {
        for partition in PARTITIONS {
            let (written, end) = (log.written(partition), log.end(partition));
            eventually_eq("the commit of the last record", Some(written), || {
                log.committed(partition).map(|committed| committed.min(written))
            });
            // Some clients commit past a final marker, at once or later, and some never do.
            eventually_eq("lagtap's lag less the broker's", Some(0), || {
                let row = self.lagtap.partition(&log.group, &log.topic, partition);
                Some(row.int("lag_offsets")? - (end - log.committed(partition)?))
            });
            let figures =
                [("position_offset", end), ("lag_records", 0), ("lag_seconds", 0), ("paused", 0)];
            self.await_figures(log, partition, &figures);
        }
    }

    /// The findings about the log's group, of any severity.
    pub fn findings(&self, log: &Log) -> Vec<Finding> {
        let mut findings = self.lagtap.findings();
        findings.retain(|finding| finding.group == log.group);
        findings
    }

    #[track_caller]
    pub fn assert_no_finding(&self, log: &Log) {
        assert_eq!(self.findings(log), []);
    }

    #[track_caller]
    pub fn assert_all_was_read(&self) {
        let metrics = self.lagtap.metrics();
        let errors = metrics.series("lagtap_observation_errors_total", &[]);
        assert!(errors.iter().all(|sample| sample.value == 0.0), "{errors:?}");
    }
}
