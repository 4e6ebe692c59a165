//! One cluster's part of a snapshot.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    events::GroupView,
    figures::{finding_counts, log_figures, row},
    model::{cluster::Cluster, context::Context, group::Group, view::PartitionView},
    outbox::Outbox,
    share::ShareGroups,
    verdict::{Courses, Standing, by_group, verdict},
};
use crate::types::{
    finding::Finding,
    observation::{Client, ConnectionId, GroupType, Moment, Name},
    snapshot::{ClusterRow, ConsumerInfo, GroupRow, Outage, Snapshot, TopicRow},
};

/// A producer's clock may be this far ahead without anybody being told.
const CLOCK_SKEW_MILLIS: i64 = 60_000;

pub fn add_cluster(
    cluster: &Cluster,
    outbox: &Outbox,
    courses: &Courses,
    shares: &ShareGroups,
    now: Moment,
    snapshot: &mut Snapshot,
) {
    let context = cluster.context();
    let mut shown = by_group(cluster, outbox, now);
    shown.values_mut().for_each(|views| views.retain(|view| !view.is_peer()));
    let mut cluster_row = cluster_row(context, now);
    add_topics(cluster, shown.values().flatten().copied(), &mut cluster_row, snapshot);
    snapshot.clusters.push(cluster_row);
    let mut findings = BTreeMap::<&Name, Vec<&Finding>>::new();
    for finding in outbox.store().findings() {
        findings.entry(&finding.group).or_default().push(finding);
        snapshot.findings.push(finding.clone());
    }
    snapshot.partitions.reserve(shown.values().map(Vec::len).sum());
    // A share group may have taken the name of one that was deleted.
    let groups = context.groups().iter().filter(|(name, _)| !shares.contains(name));
    for (name, group) in BTreeMap::from_iter(groups) {
        let views = shown.remove(name).unwrap_or_default();
        if !group.consumes() && views.is_empty() && outbox.store().counts(name).is_none() {
            continue;
        }
        let all = Vec::from_iter(views.iter().map(|&view| Standing::of(view, outbox)));
        let (view, findings) =
            (GroupView { name, group, context }, findings.remove(name).unwrap_or_default());
        let verdict = verdict(view, &all, &findings, cluster.topics(), courses, now);
        snapshot
            .partitions
            .extend(all.iter().map(|it| row(it, verdict.catch_up_seconds, outbox, courses)));
        snapshot.groups.push(group_row((name, group), &views, context, outbox, now));
        if !all.is_empty() || !verdict.members.is_empty() || verdict.health.is_trouble() {
            snapshot.verdicts.push(verdict);
        }
    }
    shares.add_rows(cluster, outbox.store(), &findings, now, snapshot);
}

fn add_topics<'a>(
    cluster: &'a Cluster,
    shown: impl Iterator<Item = PartitionView<'a>>,
    row: &mut ClusterRow,
    snapshot: &mut Snapshot,
) {
    let (context, mut shown) = (cluster.context(), Vec::from_iter(shown));
    shown.sort_by_key(|view| (view.topic, view.partition));
    for views in shown.chunk_by(|a, b| a.topic == b.topic) {
        let (topic, any) =
            (views[0].topic, |fits: fn(&PartitionView<'_>) -> bool| views.iter().any(fits));
        row.untimed_topics.extend(any(|it| it.log.is_untimed()).then(|| topic.clone()));
        row.postdated_topics.extend(any(is_postdated).then(|| topic.clone()));
        row.unreadable_topics.extend(any(is_unreadable).then(|| topic.clone()));
        let logs = views.chunk_by(|a, b| a.partition == b.partition);
        snapshot.topics.push(TopicRow {
            kafka_cluster: context.cluster().clone(),
            topic: topic.clone(),
            partition_count: cluster.topics().by_name()[topic]
                .partition_count()
                .map(|it| it as u64),
            logs: logs.map(|it| (it[0].partition, log_figures(it[0].log, it[0].now))).collect(),
        });
    }
    let unattributed =
        PartitionView::all(cluster, context.now()).filter(|view| view.is_unattributed());
    let unattributed = BTreeSet::from_iter(unattributed.map(|view| (view.topic, view.partition)));
    snapshot.unattributed_partitions += unattributed.len() as u64;
}

fn is_postdated(view: &PartitionView<'_>) -> bool {
    let written = view.state.clock().first_written.filter(|_| view.state.waiting_since().is_some());
    written.is_some_and(|it| it.millis_since(view.context.wall()) > CLOCK_SKEW_MILLIS)
}

/// Under `watch`, answers have left its commit out for a whole round.
fn is_unreadable(view: &PartitionView<'_>) -> bool {
    let doubted = view
        .commit()
        .doubted()
        .filter(|_| !view.commit().is_known() && !view.context.policy().sees_traffic);
    doubted.is_some_and(|at| view.now.has_waited(at, view.lateness())) && !view.is_cut_off()
}

fn cluster_row(context: &Context, now: Moment) -> ClusterRow {
    let reach = context.reach();
    let outages = reach.failures().map(|(address, failure)| Outage {
        address: address.clone(),
        error: failure.error.clone(),
        since: context.wall_at(failure.since),
    });
    ClusterRow {
        kafka_cluster: context.cluster().clone(),
        up: reach.is_up(),
        answered: reach.answered().map(|at| context.wall_at(at)),
        outages: outages.collect(),
        unnamed_readers: context.clients().unnamed_readers(now).map(|it| it.id.clone()).collect(),
        ..ClusterRow::default()
    }
}

fn group_row(
    (name, group): (&Name, &Group),
    views: &[PartitionView<'_>],
    context: &Context,
    outbox: &Outbox,
    now: Moment,
) -> GroupRow {
    let mut consumers = BTreeSet::new();
    for view in views {
        let owner = view.ownership().local().filter(|owner| owner.member().is_none());
        let protocol = if view.ownership().is_manual() { "manual" } else { "none" };
        consumers.extend(owner.map(|it| info(it.client(), it.connection(), protocol, context)));
    }
    for member in group.members().values().filter(|member| !member.is_away()) {
        let protocol = member.protocol().map(GroupType::name);
        consumers
            .extend(protocol.map(|it| info(member.client(), member.connection(), it, context)));
    }
    let lately = context.settings().probe_lifetime();
    let description = group.description().filter(|known| now.since(known.at) <= lately);
    let results = group
        .commits()
        .iter()
        .map(|(error, &count)| (error.map_or("ok".into(), |e| e.name().into()), count));
    let mut commits: Vec<(Name, u64)> = results.collect();
    commits.sort();
    GroupRow {
        kafka_cluster: context.cluster().clone(),
        group: name.clone(),
        state: description.map(|known| known.state.clone()),
        members: description.map(|known| known.members.len() as u64),
        rebalances: group.rebalances(),
        commits,
        consumers: Vec::from_iter(consumers),
        topics: group
            .counters()
            .map(|(topic, counters)| (topic.clone(), counters.clone()))
            .collect(),
        findings: finding_counts(outbox.store(), name),
        delays: group.delays().counts(),
        share: None,
    }
}

fn info(
    client: &Client,
    connection: ConnectionId,
    protocol: &'static str,
    context: &Context,
) -> ConsumerInfo {
    let (software, version) =
        context.connections().software(connection).cloned().unwrap_or_default();
    ConsumerInfo { client_id: client.id.clone(), protocol, software, version }
}
