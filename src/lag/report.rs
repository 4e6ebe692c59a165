//! One cluster's part of a snapshot.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    cluster::Cluster,
    groups::{Group, Protocol},
    place::{Owner, Role},
    scene::{PROBE_ROUND_SLACK, PROBE_ROUNDS_MISSED, PartitionView},
};
use crate::{
    observation::{ConnectionId, Moment, Name},
    snapshot::{ConsumerInfo, FindingCount, GroupRow, PartitionRow, Snapshot, TopicRow},
};

impl Cluster {
    pub fn report(&self, now: Moment, snapshot: &mut Snapshot) {
        let context = &self.context;
        // Topics and partitions are met in order, so the rows of each group come out sorted.
        let mut rows = BTreeMap::<&Name, Vec<_>>::new();
        let mut outside_groups = BTreeMap::<&Name, BTreeSet<_>>::new();
        for (name, topic) in self.topics.by_name.iter().filter(|(_, topic)| !topic.deleted) {
            let mut logs = Vec::new();
            for (&partition, state) in &topic.partitions {
                let views = state.places.iter().map(|place| PartitionView {
                    log: &state.log,
                    place,
                    context,
                    now,
                });
                snapshot.unattributed_partitions +=
                    u64::from(views.clone().any(PartitionView::is_unattributed));
                let mut shown = Vec::from_iter(views.filter(|view| view.is_shown()));
                // Consumers without a group are told apart by client id, which hosts may share.
                let label = |view: &PartitionView<'_>| {
                    (
                        view.place.group.clone(),
                        view.place.holder.as_ref().map(|h| h.client.id.clone()),
                    )
                };
                if shown.len() > 1 {
                    shown.sort_by_key(label);
                    shown.dedup_by_key(|view| label(view));
                }
                if !shown.is_empty() {
                    logs.push((partition, state.log.figures(now)));
                }
                for view in shown {
                    let (group, place) = (&view.place.group, view.place);
                    rows.entry(group).or_default().push((view, name, partition));
                    if let Some(holder) =
                        place.holder.as_ref().filter(|h| place.is_present() && h.member().is_none())
                    {
                        outside_groups.entry(group).or_default().insert(self.info_of(holder));
                    }
                }
            }
            if !logs.is_empty() {
                let partition_count = Some(topic.leaders.len() as u64).filter(|&count| count > 0);
                let (kafka_cluster, topic) = (context.cluster.clone(), name.clone());
                snapshot.topics.push(TopicRow { kafka_cluster, topic, partition_count, logs });
            }
        }
        snapshot.partitions.reserve(rows.values().map(Vec::len).sum());
        let row = |(view, topic, partition): (PartitionView<'_>, _, _)| -> PartitionRow {
            view.row(topic, partition)
        };
        snapshot.partitions.extend(rows.into_values().flatten().map(row));
        for (name, group) in context.groups.iter().filter(|(_, group)| group.consumes) {
            let others = outside_groups.remove(name).unwrap_or_default();
            snapshot.groups.push(self.group_row(name, group, others, now));
        }
        snapshot.findings.extend(context.book.findings().cloned());
    }

    fn group_row(
        &self,
        name: &Name,
        group: &Group,
        mut consumers: BTreeSet<ConsumerInfo>,
        now: Moment,
    ) -> GroupRow {
        for member in group.members.values().filter(|member| !member.away) {
            let protocol = match member.protocol {
                Protocol::Unknown => continue,
                Protocol::Classic => "classic",
                Protocol::Consumer => "consumer",
                Protocol::Streams => "streams",
            };
            consumers.insert(self.info(&member.client.id, member.connection, protocol));
        }
        let lately = self.context.settings.probe_interval.unwrap_or_default() * PROBE_ROUNDS_MISSED
            + PROBE_ROUND_SLACK;
        let description = group.description.as_ref().filter(|known| now.since(known.at) <= lately);
        let results = group
            .commits
            .iter()
            .map(|(error, &count)| (error.map_or("ok".into(), |e| e.name().into()), count));
        let mut commits: Vec<(Name, u64)> = results.collect();
        commits.sort();
        let findings = group.findings.iter().map(|((topic, kind, severity), &(count, last))| {
            FindingCount { topic: topic.clone(), kind: *kind, severity: *severity, count, last }
        });
        GroupRow {
            kafka_cluster: self.context.cluster.clone(),
            group: name.clone(),
            state: description.map(|known| known.state.clone()),
            members: description.map(|known| known.members),
            rebalances: group.rebalances,
            commits,
            consumers: Vec::from_iter(consumers),
            topics: Vec::from_iter(group.counters.clone()),
            findings: findings.collect(),
        }
    }

    fn info_of(&self, holder: &Owner) -> ConsumerInfo {
        let protocol = if holder.role == Role::Manual { "manual" } else { "none" };
        self.info(&holder.client.id, holder.connection, protocol)
    }

    fn info(
        &self,
        client_id: &Name,
        connection: ConnectionId,
        protocol: &'static str,
    ) -> ConsumerInfo {
        let (software, version) =
            self.context.connections.software(connection).cloned().unwrap_or_default();
        ConsumerInfo { client_id: client_id.clone(), protocol, software, version }
    }
}
