//! Flink assigns itself partitions, and commits at each checkpoint.

use lagtap_e2e::{Process, checkout, eventually};

use crate::stage::{Stage, java, stop};

fn deploy(stage: &Stage, start: &str) -> Process {
    let mut job = java("flink");
    job.arg(checkout().join("tests/frameworks/flink/Job.java"));
    Process::spawn(
        "flink",
        job.args([&stage.lagtap.bootstrap(), &*stage.topic, &stage.group, start]),
    )
}

#[test]
fn a_job_is_one_consumer_across_deployments_and_one_at_latest_skips_records() {
    let stage = Stage::new("flink", &[]);
    let end = stage.produce(100, "order");
    let job = deploy(&stage, "committed");
    stage.await_figure(&stage.group, "committed_offset", end);
    stop(job);

    eventually("the job to be gone", || stage.lagtap.partitions()[0].0["consumer"] == "gone");
    let job = deploy(&stage, "committed");
    stage.await_figure(&stage.group, "position_offset", end);
    let committed = stage.produce(100, "order");
    stage.await_figure(&stage.group, "committed_offset", committed);
    stage.assert_stays_quiet();
    assert_eq!(stage.lagtap.partitions().len(), 1);
    stop(job);

    let end = stage.produce(2000, "order");
    let _job = deploy(&stage, "latest");
    stage.await_figure(&stage.group, "position_offset", end);
    for kind in ["start_mismatch", "start_skip"] {
        assert_eq!(stage.lagtap.await_finding(&stage.group, kind).range(), committed..end);
    }
}
