//! One-batch Fetches, for the times of records that no client was seen to fetch. They cost the
//! broker a disk read and count against a quota, so they are rationed.

use std::{collections::BTreeMap, time::Duration};

use foldhash::{HashMap, HashSet};
use futures_util::future::join_all;
use tokio::time::Instant;

use super::{
    cluster::{Prober, REFUSAL_LASTS, deal, is_refusal},
    connection::Connection,
    context::{Context, Via},
    error::Cause,
    link::Link,
};
use crate::{
    lag::WantedSample,
    observation::{Name, NodeId, Observation, Offset, Partition},
    wire::{
        Asked,
        ask::{Request, Sample},
        key,
    },
};

/// For each broker in each round. What doesn't fit is first in the next round.
const MOST_SAMPLES: usize = 2048;
/// The same, for the answers: 2,048 batches of the Java producer's default size.
const MOST_BYTES: usize = 32 << 20;

/// A batch in tiered storage or on a cold disk is slow to come, and must not hold up the next
/// round's bounds. So no more are asked for after one interval, or after this if that is shorter.
const LEAST_TIME: Duration = Duration::from_secs(2);

/// An answer may only show that the batch is a marker or aborted, so that the next is wanted.
const MOST_PASSES: usize = 16;

/// Requests in flight on a connection: enough to hide the network's delay, and so few that they fit
/// the socket's buffer while the broker isn't reading.
const WINDOW: usize = 16;

/// A sample that is still wanted after it was read gave nothing. It waits twice as many rounds each
/// time, up to this.
const MOST_ROUNDS_SKIPPED: u64 = 32;

/// How long a broker that throttled a sample is asked for no more.
const ROUNDS_AFTER_THROTTLE: u64 = 6;

#[derive(Default)]
pub struct Sampler {
    round: u64,
    /// The round in which each may be read again, and how long it waited for that.
    tried: HashMap<WantedSample, (u64, u64)>,
    /// Topics that lagtap may not read, and since when.
    refused: HashMap<Name, Instant>,
    brokers: BTreeMap<NodeId, Ration>,
}

#[derive(Clone, Default)]
struct Ration {
    samples: usize,
    bytes: usize,
    /// The round in which a throttled broker may be asked again.
    resumes: u64,
    /// The last sample read. The next round goes on from there, so that none is left out for ever.
    cursor: Option<(Name, Partition, Offset)>,
}

/// What one broker was asked in one pass.
#[derive(Default)]
struct Pass {
    ration: Ration,
    read: Vec<WantedSample>,
    refused: Vec<Name>,
    throttled: bool,
}

fn place(sample: &WantedSample) -> (Name, Partition, Offset) {
    (sample.topic.clone(), sample.partition, sample.offset)
}

impl Prober {
    pub async fn read_samples(&mut self, context: &Context) {
        let began = Instant::now();
        let has_time = || began.elapsed() < context.settings.interval.max(LEAST_TIME);
        self.sampler.begin_round();
        self.sampler.brokers.retain(|node, _| self.links.contains_key(node));
        let (mut wanted_at_all, mut looked_up) = (HashSet::default(), HashSet::default());
        for _ in 0..MOST_PASSES {
            let mut wanted = context.wants(self.key).await.map(|it| it.samples).unwrap_or_default();
            wanted_at_all.extend(wanted.iter().cloned());
            wanted.retain(|sample| self.sampler.is_due(sample));

            // The round's answers may have raised questions about more topics.
            let unled = wanted.iter().filter(|sample| self.leader(sample).is_none());
            let mut topics = self.askable(unled.map(|sample| &sample.topic));
            topics.retain(|topic| looked_up.insert(topic.clone()));
            if !topics.is_empty() {
                self.read_leaders(context, &topics).await;
            }
            if !self.pass(context, wanted, &has_time).await || !has_time() {
                break;
            }
        }
        self.sampler.tried.retain(|sample, _| wanted_at_all.contains(sample));
    }

    fn leader(&self, sample: &WantedSample) -> Option<NodeId> {
        let leader = self.leaders.get(&(sample.topic.clone(), sample.partition));
        leader.copied().filter(|_| !self.refused_topics.contains(&sample.topic))
    }

    /// False if nothing was read.
    async fn pass(
        &mut self,
        context: &Context,
        wanted: Vec<WantedSample>,
        has_time: &impl Fn() -> bool,
    ) -> bool {
        let led: Vec<_> =
            wanted.into_iter().filter_map(|it| Some((self.leader(&it)?, it))).collect();
        let (mut nodes, mut asking) = (Vec::new(), Vec::new());
        for (node, link, share) in deal(&mut self.links, led) {
            let ration = self.sampler.brokers.get(&node).cloned().unwrap_or_default();
            if ration.resumes <= self.sampler.round {
                nodes.push(node);
                asking.push(read(context, link, share, ration, has_time));
            }
        }
        let mut any = false;
        for (node, pass) in nodes.into_iter().zip(join_all(asking).await) {
            any |= !pass.read.is_empty();
            self.sampler.note(context, node, pass);
        }
        any
    }
}

impl Sampler {
    fn begin_round(&mut self) {
        self.round += 1;
        self.refused.retain(|_, since| since.elapsed() < REFUSAL_LASTS);
        for ration in self.brokers.values_mut() {
            (ration.samples, ration.bytes) = (0, 0);
        }
    }

    fn is_due(&self, sample: &WantedSample) -> bool {
        !self.refused.contains_key(&sample.topic)
            && self.tried.get(sample).is_none_or(|&(due, _)| due <= self.round)
    }

    fn note(&mut self, context: &Context, node: NodeId, mut pass: Pass) {
        for sample in pass.read {
            let (due, waited) = self.tried.entry(sample).or_default();
            *waited = (*waited * 2).clamp(1, MOST_ROUNDS_SKIPPED);
            *due = self.round + *waited;
        }
        for topic in pass.refused {
            context.warn_once(
                "sample refused",
                format_args!(
                    "lagtap may not fetch from {topic:?}, so time lag is only a lower bound where \
                     it has seen no record's time. Allow its principal Read on the topic"
                ),
            );
            self.refused.insert(topic, Instant::now());
        }
        if pass.throttled {
            pass.ration.resumes = self.round + ROUNDS_AFTER_THROTTLE;
        }
        self.brokers.insert(node, pass.ration);
    }
}

async fn read(
    context: &Context,
    link: &mut Link,
    mut wanted: Vec<WantedSample>,
    ration: Ration,
    has_time: &impl Fn() -> bool,
) -> Pass {
    wanted.sort_by_key(place);
    let served = wanted.partition_point(|sample| Some(place(sample)) <= ration.cursor);
    wanted.rotate_left(served);
    wanted.truncate(MOST_SAMPLES.saturating_sub(ration.samples));

    let mut pass = Pass { ration, ..Pass::default() };
    for window in wanted.chunks(WINDOW) {
        if pass.ration.bytes >= MOST_BYTES || (!pass.read.is_empty() && !has_time()) {
            break;
        }
        let Some(connection) = link.connection(context).await else { break };
        let (peer, asked) = (connection.peer, context.engine.now());
        let mut answers = Vec::new();
        let outcome = pass.read_window(context, connection, window, &mut answers).await;
        for answer in answers {
            link.answered(context, peer, asked).tell(&*context.engine, answer);
        }
        if let Err(cause) = outcome {
            link.failed(context, key::FETCH, cause.at(peer));
            break;
        }
        if pass.throttled {
            // The broker now ignores this connection for a while, and other probes shouldn't wait.
            link.close();
            break;
        }
    }
    pass
}

impl Pass {
    async fn read_window(
        &mut self,
        context: &Context,
        connection: &mut Connection,
        window: &[WantedSample],
        answers: &mut Vec<Observation>,
    ) -> Result<(), Cause> {
        let (mut requests, mut bytes): (Vec<Request>, _) = (Vec::new(), Vec::new());
        for &WantedSample { ref topic, partition, offset, isolation } in window {
            let request = connection.prepare(&Sample { topic, partition, offset, isolation })?;
            bytes.extend_from_slice(&request.bytes);
            requests.push(request);
        }
        connection.send(&bytes).await?;
        for (sample, request) in window.iter().zip(&requests) {
            let (response, size) = connection.scan(request).await?;
            let response = response.ok().flatten();
            context.count(Via::Own, key::FETCH, response.as_ref().map(|it| it.throttled));
            if response.as_ref().is_some_and(|response| response.throttled) {
                self.throttled = true;
                break;
            }
            self.ration.samples += 1;
            self.ration.bytes += size;
            self.ration.cursor = Some(place(sample));
            self.read.push(sample.clone());
            let Some(response) = response else { continue };
            let mut partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
            if partitions.any(|partition| partition.error.is_some_and(is_refusal)) {
                self.refused.push(sample.topic.clone());
            }
            answers.extend(Asked::decode(request.frame())?.on_fetch(response));
        }
        Ok(())
    }
}
