//! The last half hour: each group's backlog by topic, and since when each partition has had its state.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use super::{
    model::{cluster::Cluster, keys::SlotTable, view::PartitionView},
    outbox::Outbox,
    states::state,
};
use crate::{
    observation::{Moment, Name},
    snapshot::{BacklogSeries, PartitionState},
};

const STEP: Duration = Duration::from_secs(10);
const POINTS: usize = 180;

/// At 3 KiB each. Further pairs of group and topic get no history until there is room.
const MAX_SERIES: usize = 2000;

#[derive(Debug, Default)]
pub struct History {
    /// When each point was taken, oldest first.
    times: VecDeque<Moment>,
    /// By group and topic. Each ends with the latest point, and is `None` where it was unknown.
    series: BTreeMap<(Name, Name), VecDeque<Option<u64>>>,
    states: SlotTable<Option<(PartitionState, Moment)>>,
}

impl History {
    /// Takes a point, if one is due.
    pub fn tick(&mut self, cluster: &Cluster, outbox: &Outbox) {
        let (context, now) = (cluster.context(), cluster.context().now());
        if self.times.back().is_some_and(|&last| now.since(last) < STEP) {
            return;
        }
        let before = self.times.back().copied();
        let mut sums = BTreeMap::<(&Name, &Name), u64>::new();
        for (name, topic) in cluster.topics().by_name().iter().filter(|(_, it)| !it.is_deleted()) {
            for (partition, tracked) in topic.partitions() {
                let views = PartitionView::of_each_group((name, partition), tracked, context, now);
                for view in views.filter(|view| view.is_shown()) {
                    let (state, known) =
                        (state(view, outbox), self.states.entry(view.state.slot()));
                    // The slot may have been another partition's.
                    let is_new = Some(view.state.tracked_since()) > before;
                    if is_new || known.is_none_or(|(known, _)| known != state) {
                        *known = Some((state, now));
                    }
                    if let Some(waiting) = view.waiting().filter(|_| !view.is_past_end()) {
                        *sums.entry((view.state.group(), name)).or_default() += waiting;
                    }
                }
            }
        }
        push(&mut self.times, now);
        self.series.retain(|(group, topic), points| {
            push(points, sums.get(&(group, topic)).copied());
            points.iter().any(Option::is_some)
        });
        for ((group, topic), sum) in sums {
            if self.series.len() < MAX_SERIES {
                self.series
                    .entry((group.clone(), topic.clone()))
                    .or_insert_with(|| [Some(sum)].into());
            }
        }
    }

    /// To within a step. A state that no point has shown yet began just now.
    pub fn state_since(&self, view: PartitionView<'_>, state: PartitionState) -> Moment {
        let known = self.states.get(view.state.slot()).copied().flatten();
        let known =
            known.filter(|&(known, since)| known == state && since >= view.state.tracked_since());
        known.map_or(view.now, |(_, since)| since)
    }

    pub fn series(&self, cluster: &Cluster) -> impl Iterator<Item = BacklogSeries> {
        let context = cluster.context();
        self.series.iter().map(move |((group, topic), points)| {
            let times = self.times.iter().skip(self.times.len() - points.len());
            let known = times
                .zip(points)
                .filter_map(|(&at, sum)| Some((context.wall_at(at).as_seconds(), (*sum)?)));
            BacklogSeries {
                kafka_cluster: context.cluster().clone(),
                group: group.clone(),
                topic: topic.clone(),
                points: known.collect(),
            }
        })
    }
}

fn push<T>(points: &mut VecDeque<T>, point: T) {
    if points.len() == POINTS {
        points.pop_front();
    }
    points.push_back(point);
}
