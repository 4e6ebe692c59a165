//! Partitions that nothing happens to still get their ticks, however many there are.

use super::world::{Log, Story, seconds};
use crate::types::{finding::Kind::*, observation::Offset, snapshot::PartitionState};

#[test]
fn among_very_many_partitions_a_finding_is_at_most_five_seconds_late() {
    let mut story = Story::with(|it| it.probe_interval = None);
    story.world.logs.resize_with(9000, Log::default);
    story.produce(10);
    let consumer = story.client(|_| {});
    story.act(consumer, |it, world| it.join(world, &Vec::from_iter(0..9000)));
    story.fetch(consumer);
    let wait = |story: &mut Story, span| {
        for _ in 0..span {
            story.world.tick(seconds(1));
            story.act(consumer, |it, world| it.heartbeat(world));
        }
        story.ever_found()
    };
    assert_eq!(wait(&mut story, 59), []);
    assert_eq!(wait(&mut story, 7), [ConsumerStall]);
}

#[test]
fn among_very_many_partitions_a_backlog_that_grows_shows_with_its_rates() {
    let mut story = Story::with(|it| it.probe_interval = None);
    story.world.logs.resize_with(10_001, Log::default);
    let idle = story.client(|it| it.group = "idle".into());
    story.act(idle, |it, world| it.join(world, &Vec::from_iter(1..=10_000)));
    let slow = story.client(|_| {});
    story.act(slow, |it, world| it.join(world, &[0]));
    for second in 1..=85 {
        story.produce(20);
        story.world.tick(seconds(1));
        story.act(idle, |it, world| it.heartbeat(world));
        story.fetch(slow);
        story.commit(slow, 10 * second);
    }
    let row = story.row_of("billing").unwrap();
    assert_eq!(row.state, PartitionState::FallingBehind);
    let rates = [row.commit_rate, row.produce_rate].map(|rate| rate.unwrap().round());
    assert_eq!(rates, [10.0, 20.0]);
}

#[test]
fn a_partition_that_rested_is_no_longer_paused_once_its_session_goes_on() {
    let mut story = Story::with(|it| it.probe_interval = None);
    story.store(0);
    story.consumer_with(|it| it.uses_sessions = true);
    story.advance(seconds(5));
    for _ in 0..40 {
        story.world.tick(seconds(1));
        story.act(0, |consumer, world| consumer.heartbeat(world));
    }
    assert_eq!(story.row().state, PartitionState::Unknown);
    story.advance(seconds(25));
    let row = story.row();
    assert_eq!(row.state, PartitionState::CaughtUp);
    assert!(row.state_since_seconds < story.world.wall().as_seconds() - 10.0);
}

#[test]
fn two_groups_rest_in_one_partition_and_one_that_drops_it_is_paused() {
    let mut story = Story::new();
    for group in ["audit", "billing"] {
        story.consumer_with(|it| (it.group, it.uses_sessions) = (group.into(), true));
    }
    story.advance(seconds(60));

    story.pause(1);
    story.advance(seconds(12));
    let paused = ["audit", "billing"].map(|it| story.row_of(it).unwrap().paused.map(u8::from));
    assert_eq!(paused, [Some(0), Some(1)]);
}

/// Twenty-one groups have read and committed ten records, and left. `billing` is the last.
fn many_departed() -> Story {
    let mut story = Story::new();
    story.produce(10);
    for group in (0..20).map(|number| format!("job-{number}")).chain(["billing".into()]) {
        let job = story.consumer_with(|consumer| consumer.group = group.into());
        story.commit(job, 10);
        story.close(job);
        story.advance(seconds(1));
    }
    story.advance(seconds(5));
    story.produce(10);
    story
}

#[test]
fn among_many_departed_groups_a_reader_without_one_is_followed_and_one_that_looks_up_takes_over() {
    let mut story = many_departed();
    let reader = story.client(|_| {});
    story.seek(reader, 0);
    let successor = story.client(|_| {});
    story.act(successor, |consumer, world| consumer.take_up(world, &[0]));
    story.advance(seconds(10));
    let mut read_by = |group| story.row_of(group).map(|row| (row.client_id, row.position_offset));
    assert_eq!(read_by(""), Some((Some("client-21".into()), Some(Offset(20)))));
    assert_eq!(read_by("billing"), Some((Some("client-22".into()), Some(Offset(20)))));
    assert_eq!(story.snapshot().partitions.len(), 22);
}

#[test]
fn a_consumer_among_many_departed_groups_is_followed_as_it_is_alone() {
    let mut story = many_departed();
    let consumer = story.consumer_with(|it| it.uses_sessions = true);
    story.commit(consumer, 15);
    story.advance(seconds(5));
    story.commit(consumer, 12);
    assert_eq!(story.findings(), [(CommitRewind, 12..15)]);
    let rows = story.snapshot().partitions;
    let positions = Vec::from_iter(rows.iter().map(|row| row.position_offset.unwrap().0));
    assert_eq!((positions[0], &positions[1..]), (20, &[10; 20][..]));
}
