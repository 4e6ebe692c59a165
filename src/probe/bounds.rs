//! The log start, high watermark and last stable offset, asked of each partition's leader.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use futures_util::future::join_all;

use super::{
    channel::Channel,
    cluster::{Prober, by_link},
    context::Context,
};
use crate::{
    lag::WantedBounds,
    observation::{Bound, Client, ClusterKey, ErrorCode, Name, NodeId, Observation, Partition},
    relay::Towards,
    wire::request::ListBounds,
};

/// A broker answers this many in a few milliseconds, so a client's next request doesn't wait long.
const PARTITIONS_PER_REQUEST: usize = 2000;

type Key = (Name, Partition);

fn key(wanted: &WantedBounds) -> Key {
    (wanted.topic.clone(), wanted.partition)
}

/// How a broker answered for the partitions that it was asked about.
#[derive(Default)]
struct Outcome {
    led: HashSet<Key>,
    errors: Vec<(Name, Partition, ErrorCode)>,
}

pub async fn read_bounds(prober: &mut Prober, context: &Context, wanted: &[&WantedBounds]) {
    let allowed = wanted.iter().filter(|wanted| !prober.refused_topics.contains(&wanted.topic));
    let led = allowed.filter_map(|&wanted| Some((*prober.leaders.get(&key(wanted))?, wanted)));
    let mut requests = Vec::new();
    for (_, link, share) in by_link(&mut prober.links, led) {
        requests.push(read(context, Channel::Own(link), share));
    }
    for outcome in join_all(requests).await {
        for (topic, _, error) in outcome.errors {
            prober.refused_topics.note(context, &topic, error);
        }
    }
}

/// A borrowed connection carries no Metadata request, so a leader is found by asking each
/// broker that the client is connected to, and then remembered.
pub async fn borrow_bounds(prober: &mut Prober, context: &Context, wanted: &[&WantedBounds]) {
    if wanted.is_empty() {
        return;
    }
    let mut by_client: BTreeMap<&Client, Vec<&WantedBounds>> = BTreeMap::new();
    for &wanted in wanted {
        if let Some(lender) = &wanted.lender {
            by_client.entry(lender).or_default().push(wanted);
        }
    }
    let mut requests = Vec::new();
    for (lender, share) in by_client {
        requests.push(borrow(context, prober.key, lender, share, &prober.leaders));
    }
    let found = join_all(requests).await;
    // What is no longer wanted is forgotten, but for the topics that lagtap asks about itself.
    let own = !prober.links.is_empty();
    prober.leaders.retain(|(topic, _), _| own && !prober.refused_topics.contains(topic));
    prober.leaders.extend(found.into_iter().flatten());
}

/// Returns the leaders that answered.
async fn borrow(
    context: &Context,
    cluster: ClusterKey,
    lender: &Client,
    mut left: Vec<&WantedBounds>,
    remembered: &HashMap<Key, NodeId>,
) -> HashMap<Key, NodeId> {
    let nodes = context.network.borrowable_nodes(cluster, lender);
    let mut found = HashMap::default();
    for at_remembered_leader in [true, false] {
        let mut requests = Vec::new();
        for &node in &nodes {
            let mut share = left.clone();
            share.retain(|it| (remembered.get(&key(it)) == Some(&node)) == at_remembered_leader);
            let borrowed = (!share.is_empty())
                .then(|| context.network.borrow(cluster, lender, Towards::Node(node)));
            requests.push(read(context, Channel::Borrowed(cluster, borrowed.flatten()), share));
        }
        for (&node, outcome) in nodes.iter().zip(join_all(requests).await) {
            found.extend(outcome.led.into_iter().map(|partition| (partition, node)));
        }
        left.retain(|wanted| !found.contains_key(&key(wanted)));
    }
    found
}

async fn read(
    context: &Context,
    mut channel: Channel<'_>,
    mut wanted: Vec<&WantedBounds>,
) -> Outcome {
    let mut outcome = Outcome::default();
    wanted.sort_by(|a, b| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
    for some in wanted.chunks(PARTITIONS_PER_REQUEST) {
        read_some(context, &mut channel, some, &mut outcome).await;
    }
    outcome
}

/// The three bounds only rise, so asking for the lowest first keeps them in order. They are told
/// together, highest first, so that the lag core never holds a start that is beyond the end.
async fn read_some(
    context: &Context,
    channel: &mut Channel<'_>,
    wanted: &[&WantedBounds],
    outcome: &mut Outcome,
) {
    let (mut readings, mut stamp) = (Vec::new(), None);
    let mut left = wanted.to_vec();
    for bound in [Bound::Start, Bound::Stable, Bound::End] {
        let stable = bound == Bound::Stable;
        if stable && channel.version::<ListBounds>(context).await < Some(ListBounds::STABLE_FROM) {
            continue;
        }
        let partitions: Vec<_> =
            left.iter().filter(|wanted| !stable || wanted.stable).map(|it| key(it)).collect();
        if partitions.is_empty() {
            continue;
        }
        let request = ListBounds { bound, partitions: &partitions };
        let Some((answer, answered)) = channel.request(context, &request).await else { break };
        if bound == Bound::Start {
            // A broker that doesn't lead a partition has just said so, and isn't asked twice more.
            outcome.led.extend(answer.readings.iter().map(|it| (it.topic.clone(), it.partition)));
            left.retain(|wanted| outcome.led.contains(&key(wanted)));
        }
        readings.splice(..0, answer.readings);
        outcome.errors.extend(answer.errors);
        stamp = Some(answered.together_with(stamp));
    }
    if let Some(stamp) = stamp.filter(|_| !readings.is_empty()) {
        stamp.tell(&*context.engine, Observation::Bounds(readings));
    }
}
