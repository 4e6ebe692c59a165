//! The log start, high watermark and last stable offset, asked of each partition's leader.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use futures_util::future::join_all;

use super::{
    cluster::{Prober, deal},
    context::Context,
    line::Line,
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

impl Prober {
    pub async fn read_bounds(&mut self, context: &Context, wanted: &[&WantedBounds]) {
        let allowed = wanted.iter().filter(|wanted| !self.refused_topics.contains(&wanted.topic));
        let led = allowed.filter_map(|&wanted| Some((*self.leaders.get(&key(wanted))?, wanted)));
        let mut asking = Vec::new();
        for (_, link, share) in deal(&mut self.links, led) {
            asking.push(read(context, Line::Own(link), share));
        }
        for outcome in join_all(asking).await {
            for (topic, _, error) in outcome.errors {
                self.refused_topics.note(context, &topic, error);
            }
        }
    }

    /// A borrowed connection carries no Metadata request, so a leader is found by asking each
    /// broker that the client is connected to, and then remembered.
    pub async fn borrow_bounds(&mut self, context: &Context, wanted: &[&WantedBounds]) {
        if wanted.is_empty() {
            return;
        }
        let mut by_lender: BTreeMap<&Client, Vec<&WantedBounds>> = BTreeMap::new();
        for &wanted in wanted {
            if let Some(lender) = &wanted.lender {
                by_lender.entry(lender).or_default().push(wanted);
            }
        }
        let mut asking = Vec::new();
        for (lender, share) in by_lender {
            asking.push(borrow(context, self.key, lender, share, &self.leaders));
        }
        let found = join_all(asking).await;
        // What is no longer wanted is forgotten, but for the topics that lagtap asks about itself.
        let own = !self.links.is_empty();
        self.leaders.retain(|(topic, _), _| own && !self.refused_topics.contains(topic));
        self.leaders.extend(found.into_iter().flatten());
    }
}

/// Returns the leaders that answered.
async fn borrow(
    context: &Context,
    cluster: ClusterKey,
    lender: &Client,
    mut left: Vec<&WantedBounds>,
    remembered: &HashMap<Key, NodeId>,
) -> HashMap<Key, NodeId> {
    let nodes = context.network.lent_nodes(cluster, lender);
    let mut found = HashMap::default();
    for at_remembered_leader in [true, false] {
        let mut asking = Vec::new();
        for &node in &nodes {
            let mut share = left.clone();
            share.retain(|it| (remembered.get(&key(it)) == Some(&node)) == at_remembered_leader);
            let loan = (!share.is_empty())
                .then(|| context.network.borrow(cluster, lender, Towards::Node(node)));
            asking.push(read(context, Line::Borrowed(cluster, loan.flatten()), share));
        }
        for (&node, outcome) in nodes.iter().zip(join_all(asking).await) {
            found.extend(outcome.led.into_iter().map(|partition| (partition, node)));
        }
        left.retain(|wanted| !found.contains_key(&key(wanted)));
    }
    found
}

async fn read(context: &Context, mut line: Line<'_>, mut wanted: Vec<&WantedBounds>) -> Outcome {
    let mut outcome = Outcome::default();
    wanted.sort_by(|a, b| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
    for some in wanted.chunks(PARTITIONS_PER_REQUEST) {
        read_some(context, &mut line, some, &mut outcome).await;
    }
    outcome
}

/// The three bounds only rise, so asking for the lowest first keeps them in order. They are told
/// together, highest first, so that the lag core never holds a start that is beyond the end.
async fn read_some(
    context: &Context,
    line: &mut Line<'_>,
    wanted: &[&WantedBounds],
    outcome: &mut Outcome,
) {
    let (mut readings, mut stamp) = (Vec::new(), None);
    let mut left = wanted.to_vec();
    for bound in [Bound::Start, Bound::Stable, Bound::End] {
        let stable = bound == Bound::Stable;
        if stable && line.version::<ListBounds>(context).await < Some(ListBounds::STABLE_FROM) {
            continue;
        }
        let partitions: Vec<_> =
            left.iter().filter(|wanted| !stable || wanted.stable).map(|it| key(it)).collect();
        if partitions.is_empty() {
            continue;
        }
        let question = ListBounds { bound, partitions: &partitions };
        let Some((answer, answered)) = line.request(context, &question).await else { break };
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
