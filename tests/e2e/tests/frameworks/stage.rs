//! One topic, one group and one lagtap, for a framework that takes a while to start.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use lagtap_e2e::{
    Cluster, Finding, Lagtap, Message, Process, Signal, Topic, checkout, eventually_within,
    holds_for, unique,
};

/// Longer than a framework takes from its first fetch to its first commit, on a loaded machine.
const STALL_AFTER: Duration = Duration::from_secs(12);
const OPTIONS: &[&str] = &["--stall-after", "12s", "--pause-age", "2s", "--probe-interval", "1s"];

/// A JVM with a framework in it may take this long to start on two busy cores.
const START_PATIENCE: Duration = Duration::from_secs(180);

pub struct Stage {
    pub lagtap: Lagtap,
    pub topic: Topic,
    pub group: String,
}

impl Stage {
    pub fn new(group: &str, options: &[&str]) -> Self {
        let kafka = Cluster::shared();
        let lagtap = Lagtap::proxy(&kafka.bootstrap(), &[OPTIONS, options].concat());
        Self { lagtap, topic: kafka.topic("orders", 1), group: unique(group) }
    }

    /// Gives the end of the log.
    pub fn produce(&self, count: usize, value: &str) -> i64 {
        let messages = Vec::from_iter((0..count).map(|_| Message::new(value).key("key")));
        self.topic.send(0, &messages).last().unwrap().offset + 1
    }

    #[track_caller]
    pub fn await_figure(&self, group: &str, figure: &str, value: i64) {
        eventually_within(START_PATIENCE, &format!("{group}'s {figure} to be {value}"), || {
            let row = self.lagtap.partition(group, &self.topic, 0);
            row.int(figure) == Some(value) && row.0["consumer"] == "present"
        });
    }

    #[track_caller]
    pub fn assert_stays_quiet(&self) {
        let span = STALL_AFTER + Duration::from_secs(4);
        holds_for(span, "no warning", || self.lagtap.warnings().is_empty());
        assert_eq!(self.lagtap.findings(), []);
    }

    #[track_caller]
    pub fn await_warnings(&self, count: usize) -> Vec<Finding> {
        eventually_within(START_PATIENCE, "the fault's warning", || {
            self.lagtap.warnings().len() >= count
        });
        self.lagtap.warnings()
    }
}

/// What `make test-frameworks` has fetched.
pub fn fetched(name: &str) -> PathBuf {
    let directory = checkout().join("target/frameworks").join(name);
    assert!(directory.exists(), "{} is missing: run `make test-frameworks`", directory.display());
    directory
}

pub fn java(framework: &str) -> Command {
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx1g"]);
    java.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
    java.arg("-cp").arg(fetched(framework).join("*"));
    java
}

pub fn stop(process: Process) {
    process.signal(Signal::TERM);
    process.wait();
}
