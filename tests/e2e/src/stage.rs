//! One lagtap under a [`Load`], and the verdict on what it says after each fault.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::java::Admin;
use crate::{Cluster, Finding, Lagtap, Properties, Topic, eventually, eventually_some};

use crate::load::{Clients, Load, PARTITIONS};

/// Short timers, so that a finding that is going to be false has the time to appear.
pub const OPTIONS: &[&str] =
    &["--stall-after", "4s", "--pause-age", "2s", "--probe-interval", "1s"];
pub const STALL_AFTER: Duration = Duration::from_secs(4);

/// A consumer hears of its commit a little after lagtap does.
const CLOCK_SLACK: Duration = Duration::from_millis(500);

/// What is true of a consumer that a fault has kept from committing for `--stall-after`.
const STALLS: [&str; 3] = ["commit_gap", "consumer_stall", "commit_rejected"];

pub struct Stage {
    pub load: Load,
    pub lagtap: Lagtap,
    pub topic: Topic,
    admin: Arc<Admin>,
    /// The findings that were true.
    pub stalls: Vec<Finding>,
    settled: Instant,
}

/// `lagtap proxy` with [`OPTIONS`] and these.
pub fn proxy(upstream: &str, options: &[&str]) -> Lagtap {
    Lagtap::proxy(upstream, &[OPTIONS, options].concat())
}

impl Stage {
    /// Starts a load through `lagtap`, and waits until it shows.
    #[track_caller]
    pub fn new(kafka: &Cluster, lagtap: Lagtap, clients: Clients) -> Self {
        let bootstrap = lagtap.bootstrap();
        let mut stage = Self::unsettled(kafka, lagtap, &bootstrap, clients);
        stage.settle("the start");
        stage
    }

    /// The clients are given `bootstrap`, and nothing is checked yet.
    pub fn unsettled(kafka: &Cluster, lagtap: Lagtap, bootstrap: &str, clients: Clients) -> Self {
        let topic = kafka.topic_with("sequence", PARTITIONS, kafka.broker_ids().len().min(3), &[]);
        let load = Load::start(bootstrap, &topic, clients);
        let admin = Arc::clone(kafka.admin());
        Self { load, lagtap, topic, admin, stalls: Vec::new(), settled: Instant::now() }
    }

    /// Checks that records flow, that lagtap's figures are the broker's, and that no finding is false.
    #[track_caller]
    pub fn settle(&mut self, after: &str) {
        eprintln!("settling after {after} ({:.1?})", self.settled.elapsed());
        self.load.await_flow();
        let end = self.load.rest();
        let caught_up = [("committed_offset", end), ("position_offset", end), ("lag_offsets", 0)];
        for group in &self.load.groups {
            let stored = self.admin.group_offsets(group).into_iter().map(|at| at.offset);
            assert_eq!(stored.collect::<Vec<_>>(), [end; PARTITIONS], "after {after}: {group}");
            for partition in 0..PARTITIONS as i32 {
                self.lagtap.await_figures(group, &self.topic, partition, &caught_up);
            }
        }
        let mut findings = eventually_some("every finding to be resolved", || {
            let findings = self.lagtap.findings();
            findings.iter().all(|finding| finding.state != "open").then_some(findings)
        });
        findings.retain(|finding| !self.stalls.contains(finding));
        for finding in findings {
            let wait = self.load.longest_wait(&finding.group);
            let is_true = STALLS.contains(&&*finding.kind) && wait + CLOCK_SLACK >= STALL_AFTER;
            assert!(is_true, "after {after}, commits at most {wait:?} apart: {finding:#?}");
            self.stalls.push(finding);
        }
        self.load.resume();
        self.settled = Instant::now();
    }

    /// Silence is easy, so this ends by showing that a real bug is still found.
    #[track_caller]
    pub fn finish(self) {
        let end = self.load.rest();
        self.load.forget_to_commit();
        self.load.resume();
        let gaps = PARTITIONS * self.load.groups.len();
        eventually("commit_gap on every partition", || {
            let mut open = self.lagtap.findings();
            open.retain(|finding| finding.state == "open" && finding.from_offset == Some(end));
            open.iter().filter(|finding| finding.kind == "commit_gap").count() == gaps
        });
    }

    pub fn metric(&self, name: &str, labels: Properties) -> f64 {
        self.lagtap.metrics().sum(name, labels)
    }
}
