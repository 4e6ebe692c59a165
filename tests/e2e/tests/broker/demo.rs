//! `make demo`, which checks lagtap's figures itself as it plays.

use std::os::unix::fs::symlink;
use std::process::Command;

use lagtap_e2e::{PATIENCE, Process, eventually_eq, eventually_within, scratch_dir};

const DEMO: &str = env!("CARGO_BIN_EXE_demo");

#[track_caller]
fn assert_tells(demo: &Process, passages: &[&str]) {
    let said = demo.log();
    for passage in passages {
        assert!(said.contains(passage), "the demo didn't say {passage:?}");
    }
}

/// The id and parent of every process that hasn't ended.
fn running() -> Vec<(u32, u32)> {
    let entry = |entry: std::fs::DirEntry| {
        let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
        // The state and the parent follow the name, which may have spaces.
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        fields.next().filter(|&state| state != "Z")?;
        entry.file_name().to_str()?.parse().ok().zip(fields.next()?.parse().ok())
    };
    std::fs::read_dir("/proc").unwrap().flatten().filter_map(entry).collect()
}

#[test]
fn the_demo_plays_all_five_incidents_and_leaves_nothing_running_when_killed() {
    let demo = Process::spawn("the demo", &mut Command::new(DEMO));
    // It starts a cluster and waits for several things in turn, each with a deadline of its own.
    eventually_within(PATIENCE * 5, "the last line", || {
        assert_eq!(demo.status(), None);
        demo.log().contains("until Ctrl-C")
    });
    assert_tells(
        &demo,
        &[
            "ghost_lag",
            "consumer_stall",
            "compaction_detected 1",
            "retention_loss",
            "rebalance_loop",
            "http://",
        ],
    );

    let mut children = running();
    children.retain(|&(_, parent)| parent == demo.pid());
    assert!(children.len() >= 3, "two JVMs and lagtap: {children:?}");
    demo.kill();
    eventually_eq("the demo's processes to end", vec![], || {
        let mut left = running();
        left.retain(|(pid, _)| children.iter().any(|(child, _)| child == pid));
        left
    });
}

#[test]
fn without_java_the_demo_says_so_and_plays_on_librdkafkas_cluster() {
    let path = scratch_dir();
    for program in ["sh", "rm", "sleep"] {
        symlink(format!("/bin/{program}"), path.join(program)).unwrap();
    }
    let demo = Process::spawn("the demo", Command::new(DEMO).arg("--once").env("PATH", path));

    assert!(demo.wait().success());
    assert_tells(
        &demo,
        &[
            "in-process cluster",
            "JDK 17",
            "ghost_lag",
            "consumer_stall",
            "retention_loss",
            "BACKLOG",
            "Group shipping: ok",
            "audit.html",
        ],
    );
}
