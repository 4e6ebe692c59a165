//! Quix Streams and Faust, whose consumers also hold the changelogs of their state.

use std::process::Command;

use lagtap_e2e::{Process, checkout, eventually, scratch_dir};

use crate::stage::{Stage, fetched, stop};

/// With an empty state directory, so that it restores from its changelog.
fn start(script: &str, stage: &Stage) -> Process {
    let mut python = Command::new(fetched("python").join("bin/python"));
    python.arg("-B").arg(checkout().join("tests/frameworks/python").join(script));
    python.args([&stage.lagtap.bootstrap(), &*stage.topic, &stage.group]).arg(scratch_dir());
    Process::spawn(script, &mut python)
}

fn is_quiet_over_a_restart_and_reported_when_it_hangs(script: &str) {
    let stage = Stage::new("counter", &[]);
    let app = start(script, &stage);
    stage.await_figure(&stage.group, "position_offset", 0);
    stage.await_figure(&stage.group, "committed_offset", stage.produce(100, "order"));
    stop(app);

    eventually("it to be gone", || {
        stage.lagtap.partition(&stage.group, &stage.topic, 0).0["consumer"] == "gone"
    });
    let _app = start(script, &stage);
    stage.await_figure(&stage.group, "position_offset", 100);
    let end = stage.produce(100, "order");
    stage.await_figure(&stage.group, "committed_offset", end);
    stage.assert_stays_quiet();
    let mut changelogs = stage.lagtap.partitions();
    changelogs.retain(|row| row.key().1.contains("changelog"));
    assert!(
        !changelogs.is_empty() && changelogs.iter().all(|row| row.int("lag_records").is_none()),
        "{changelogs:?}"
    );

    let stuck = stage.produce(1, "hang");
    let found = stage.await_warnings(1).remove(0);
    assert_eq!((&*found.topic, found.range()), (&*stage.topic, end..stuck), "{found:?}");
    assert!(["commit_gap", "consumer_stall"].contains(&&*found.kind), "{found:?}");
}

#[test]
fn quix_streams() {
    is_quiet_over_a_restart_and_reported_when_it_hangs("with_quix.py");
}

#[test]
fn faust() {
    is_quiet_over_a_restart_and_reported_when_it_hangs("with_faust.py");
}
