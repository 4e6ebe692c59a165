//! `lagtap run` around an application's own test, with the default options.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use lagtap_e2e::java::{Consumer, Jvm, Remote, merged};
use lagtap_e2e::{
    Cluster, Finding, Lagtap, Message, Topic, eventually_eq, holds_for, scratch_dir, unique,
};
use serde_json::Value;

use super::worker::java_group;

/// A JVM under `lagtap run`, and a topic and a group for what it hosts.
struct Run {
    jvm: Jvm,
    bootstrap: String,
    topic: Topic,
    group: String,
    report: PathBuf,
}

impl Run {
    fn start(report: &str, options: &[&str]) -> Self {
        let (kafka, report) = (Cluster::shared(), scratch_dir().join(report));
        let mut command = Lagtap::command();
        command.args(["run", "--upstream", &kafka.bootstrap(), "--report"]).arg(&report);
        let jvm = Jvm::under(command.args(options).arg("--"));
        let bootstrap = jvm.env("LAGTAP_BOOTSTRAP").unwrap();
        Self { jvm, bootstrap, topic: kafka.topic("orders", 1), group: unique("billing"), report }
    }

    /// For twenty seconds, a Spring listener handles ten records and its filter drops ninety.
    fn filtering_listener(&self, ack_discarded: bool) {
        let began = Instant::now();
        self.topic.produce(0, 10);
        self.topic.send(0, &vec![Message::new("drop"); 90]);
        let settings = merged(&[&java_group(&self.bootstrap, &self.group)]);
        let listener: Remote =
            self.jvm.create("SpringListener", (settings, &*self.topic, ack_discarded));
        let dropped = || listener.call::<usize>("dropped", ());
        eventually_eq("the filter", 90, dropped);
        let rest = Duration::from_secs(20).saturating_sub(began.elapsed());
        holds_for(rest, "the filter", || dropped() == 90);
    }

    /// A plain consumer reads all 30 records, commits 20 and closes at once.
    fn hasty_consumer(&self) {
        self.topic.produce(0, 30);
        let consumer = Consumer::in_jvm(&self.jvm, &self.bootstrap, &self.group, &[]);
        consumer.subscribe(&[&self.topic]);
        consumer.consume(30);
        consumer.commit_at(&self.topic, 0, 20);
    }

    /// Ends the test successfully, and gives lagtap's exit status and all that it printed.
    fn finish(&self) -> (Option<i32>, String) {
        (self.jvm.exit(0).code(), self.jvm.output() + &self.jvm.process().log())
    }
}

fn json(report: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(report).unwrap()).unwrap()
}

#[test]
fn the_filtering_spring_listener_fails_with_a_report_that_names_the_fix() {
    let run = Run::start("report.json", &[]);
    run.filtering_listener(false);

    let (status, printed) = run.finish();
    assert_eq!(status, Some(3), "{printed}");
    assert!(printed.contains(&run.group) && printed.contains("ackDiscarded"), "{printed}");
    let findings: Vec<Finding> =
        serde_json::from_value(json(&run.report)["findings"].take()).unwrap();
    assert!(!findings.is_empty());
    for finding in findings {
        // On a loaded machine, too little of the twenty seconds may be left for the first.
        assert!(["commit_gap", "uncommitted_at_exit"].contains(&&*finding.kind), "{finding:?}");
        assert_eq!((finding.range(), &finding.group), (10..100, &run.group));
    }
}

#[test]
fn the_fixed_spring_listener_passes() {
    let run = Run::start("report.xml", &[]);
    run.filtering_listener(true);

    let (status, printed) = run.finish();
    assert_eq!(status, Some(0), "{printed}");
    let junit = std::fs::read_to_string(&run.report).unwrap();
    assert!(junit.contains("<testcase") && junit.contains(&run.group), "{junit}");
    assert!(!junit.contains("<failure"), "{junit}");
}

#[test]
fn a_test_too_short_for_a_commit_gap_fails_on_what_it_left_uncommitted() {
    let run = Run::start("report.xml", &[]);
    run.hasty_consumer();

    let (status, printed) = run.finish();
    assert_eq!(status, Some(3), "{printed}");
    assert!(printed.contains("--ignore uncommitted_at_exit"), "{printed}");
    let junit = std::fs::read_to_string(&run.report).unwrap();
    assert_eq!(junit.matches("<failure").count(), 1, "{junit}");
    assert!(junit.contains("uncommitted_at_exit"), "{junit}");
}

#[test]
fn a_test_that_means_to_stop_early_passes_with_ignore() {
    let run = Run::start("report.json", &["--ignore", "uncommitted_at_exit"]);
    run.hasty_consumer();

    let (status, printed) = run.finish();
    assert_eq!(status, Some(0), "{printed}");
    assert_eq!(json(&run.report)["findings"], Value::Array(Vec::new()));
}
