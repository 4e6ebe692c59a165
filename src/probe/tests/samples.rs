//! One-batch Fetches, and their rationing.

use std::time::Duration;

use kafka_protocol::messages::ApiKey;

use super::stage::{Round, Stage, settings};
use crate::{
    lag::WantedSample,
    observation::{Isolation, Observation, Offset, Partition},
    probe::{How, Settings},
};

fn sample(offset: u64) -> WantedSample {
    let (partition, isolation) = (Partition(1), Isolation::ReadCommitted);
    WantedSample { topic: "orders".into(), partition, offset: Offset(offset), isolation }
}

/// Where the batch that was read begins.
fn batch_start(what: &Observation) -> Option<u64> {
    let Observation::Fetch(request, response) = what else { return None };
    let start = response.topics[0].partitions[0].records.spans.first()?.start;
    assert_eq!(request.offsets[0].partitions, [(Partition(1), start)]);
    Some(start.0)
}

fn read(round: &Round) -> Vec<u64> {
    round.pick(batch_start)
}

#[tokio::test]
async fn an_answer_that_raises_a_question_is_followed_up_in_the_same_round() {
    let mut stage = Stage::new(settings(How::Auto)).await;
    stage.wants().samples.push(sample(40));
    *stage.core.learn.lock().unwrap() = |wants, what| {
        if let Some(start) = batch_start(what) {
            wants.samples = Vec::from_iter((start < 42).then(|| sample(start + 1)));
        }
    };
    let round = stage.round().await;
    assert_eq!((read(&round), round.asked(ApiKey::Fetch)), (vec![40, 41, 42], vec![2; 3]));
}

#[tokio::test]
async fn a_sample_that_settles_nothing_is_read_ever_more_rarely() {
    let mut stage = Stage::new(settings(How::Auto)).await;
    stage.wants().samples.push(sample(40));
    let mut rounds = Vec::new();
    for number in 1..=20 {
        rounds.extend(read(&stage.round().await).iter().map(|_| number));
    }
    assert_eq!(rounds, [1, 2, 4, 8, 16]);
}

#[tokio::test]
async fn a_round_reads_only_so_much_and_the_next_goes_on_from_there() {
    let mut stage = Stage::new(settings(How::Auto)).await;
    stage.wants().samples.extend((0..2000).map(sample));
    let first = read(&stage.round().await);
    assert!((1600..1700).contains(&first.len()), "32 MiB is not {} batches", first.len());
    let second = read(&stage.round().await);
    assert!((0..2000).all(|it| first.binary_search(&it).or(second.binary_search(&it)).is_ok()));
}

#[tokio::test]
async fn slow_samples_do_not_hold_up_the_next_round() {
    let interval = Duration::from_secs(1);
    let mut stage = Stage::new(Settings { interval, ..settings(How::Auto) }).await;
    stage.script().delay = Some(Duration::from_millis(20));
    stage.wants().samples.extend((0..1000).map(sample));
    let count = read(&stage.round().await).len();
    assert!((1..=2000 / 20 + 16).contains(&count), "{count} in two seconds");
}

#[tokio::test]
async fn a_broker_that_throttles_samples_gets_none_for_a_while_and_is_still_asked_for_bounds() {
    let mut stage = Stage::new(settings(How::Auto)).await;
    stage.want_bounds("orders", [1]);
    stage.wants().samples.push(sample(40));
    stage.script().throttled = Some(ApiKey::Fetch);
    assert_eq!(read(&stage.round().await), [0; 0]);
    assert_eq!(stage.probes(["own", "Fetch", "throttled"]), 1);

    stage.script().throttled = None;
    for _ in 0..5 {
        let round = stage.round().await;
        assert_eq!((round.asked(ApiKey::Fetch), round.ends()), (vec![], vec![1]));
    }
    assert_eq!(read(&stage.round().await), [40]);
}

#[tokio::test]
async fn a_topic_that_may_be_described_but_not_read_is_sampled_once() {
    let mut stage = Stage::new(settings(How::Auto)).await;
    stage.script().private.insert("records of orders".into());
    stage.want_bounds("orders", [1]);
    stage.wants().samples.push(sample(40));
    assert_eq!(stage.round().await.asked(ApiKey::Fetch), [2]);

    stage.wants().samples.push(sample(50));
    let round = stage.round().await;
    assert_eq!((round.asked(ApiKey::Fetch), round.ends()), (vec![], vec![1]));
}
