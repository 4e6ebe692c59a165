//! A consumer with its client's default commits is never at fault.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use lagtap_e2e::{Finding, eventually, eventually_eq, holds_for};

use crate::Client;
use crate::log::{Log, PARTITIONS};
use crate::program::Running;
use crate::stage::{GRACE, STALL_AFTER, Stage};

/// The pace of a live topic.
const BETWEEN_RECORDS: Duration = Duration::from_millis(700);

/// Gives the version of the client.
pub fn has_the_right_lag_and_no_finding(stage: &Stage, client: &Client) -> String {
    let mut log = Log::new(client.broker, "healthy");
    log.write(0, 20);
    log.write_in_transaction(1, 20);
    let mut consumer = stage.start(client, &log, "healthy");
    stage.await_caught_up(&mut log);

    // For longer than lagtap's patience, one partition is busy and the other rests on its marker.
    let start = Instant::now();
    while start.elapsed() < STALL_AFTER + GRACE {
        log.write(0, 1);
        sleep(BETWEEN_RECORDS);
    }
    stage.await_caught_up(&mut log);
    consumer.close();
    for partition in PARTITIONS {
        assert_eq!(consumer.received(partition), Vec::from_iter(0..log.written(partition)));
    }
    stage.assert_no_finding(&log);

    if !client.broker.can_be_probed() {
        // Another consumer may have taken over, so the last figures would be a guess.
        let row = || stage.lagtap.partition(&log.group, &log.topic, 0);
        eventually("the lag to be unknown", || row().int("lag_offsets").is_none());
        return consumer.version();
    }

    // Nobody fetches these, so only a probe can tell.
    let committed = log.written(0);
    log.write(0, 7);
    let figures = [("committed_offset", committed), ("lag_offsets", 7), ("lag_records", 7)];
    stage.await_figures(&log, 0, &figures);
    for finding in stage.findings(&log) {
        // On a slow machine the group has been gone for long enough by now.
        assert_eq!((&*finding.kind, finding.range()), ("consumer_stall", committed..committed + 7));
    }
    consumer.version()
}

/// A second member joins, lagtap is killed and restarted, and the members leave in turn.
pub fn goes_through_rebalances_and_a_restart(client: &Client) {
    // A client that loses its connection may rejoin as a stranger, and the group then stands still
    // until the old member's session has run out.
    let stall_after = Duration::from_secs(75);
    let mut stage = Stage::new(client.broker, stall_after);
    let listeners = stage.listen(client.broker, stall_after);
    let mut log = Log::new(client.broker, "upheaval");
    log.write_to_each(10);
    let mut members = vec![stage.start(client, &log, "healthy")];
    stage.await_caught_up(&mut log);

    if client.broker.manages_the_group() {
        members.push(stage.start(client, &log, "healthy"));
        write_until_read_by(&members[1], &mut log);
        stage.await_caught_up(&mut log);
    }
    assert_eq!(undeserved(stage.findings(&log), &members), []);
    stage.assert_all_was_read();

    stage.lagtap.restart();
    log.write_to_each(10);
    stage.await_caught_up(&mut log);

    members[0].close();
    if let Some(second) = members.get_mut(1) {
        log.write_to_each(10);
        stage.await_caught_up(&mut log);
        let unattributed = || stage.lagtap.metrics().value("lagtap_unattributed_partitions", &[]);
        eventually_eq("unattributed partitions", Some(0.0), unattributed);
        second.close();
    }
    for partition in PARTITIONS {
        let all = members.iter().flat_map(|member| member.received(partition));
        assert_eq!(BTreeSet::from_iter(all), BTreeSet::from_iter(0..log.written(partition)));
    }
    holds_for(GRACE, "no finding", || undeserved(stage.findings(&log), &members).is_empty());
    stage.assert_all_was_read();
    if let Some(listeners) = listeners {
        assert_eq!(undeserved(listeners.findings(client), &members), []);
    }
}

/// After a rebalance, kafka-go's Reader still hands out the records that it had queued, and commits
/// them in the new generation. What the programs' own commits bear out is a true finding.
fn undeserved(mut findings: Vec<Finding>, members: &[Running]) -> Vec<Finding> {
    findings.retain(|finding| {
        let prefix = format!("commit {} ", finding.partition);
        let commits = Vec::from_iter(members.iter().map(|member| member.said(&prefix)));
        let times =
            |offset: i64| commits.concat().iter().filter(|it| **it == offset.to_string()).count();
        match &*finding.kind {
            // On its way up again, the group commits the old offset once more.
            "commit_rewind" => times(finding.range().end) < 2,
            "commit_not_owner" => commits.iter().filter(|own| !own.is_empty()).count() < 2,
            _ => true,
        }
    });
    findings
}

fn write_until_read_by(member: &Running, log: &mut Log) {
    eventually("the new member to get a record", || {
        log.write_to_each(1);
        sleep(BETWEEN_RECORDS);
        !member.said("record ").is_empty()
    });
}
