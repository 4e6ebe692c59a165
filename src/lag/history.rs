//! The last half hour: each group's backlog by topic.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use super::model::{cluster::Cluster, view::PartitionView};
use crate::types::{
    observation::{Moment, Name},
    snapshot::BacklogSeries,
};

const STEP: Duration = Duration::from_secs(10);
const POINTS: usize = 180;

/// At 3 KiB each. Further pairs of group and topic get no history until there is room.
const MAX_SERIES: usize = 2000;

/// What is kept of each while memory is short: five minutes.
const FEW_POINTS: usize = 30;

#[derive(Debug, Default)]
pub struct History {
    /// When each point was taken, oldest first.
    times: VecDeque<Moment>,
    /// By group and topic. Each ends with the latest point, and is `None` where it was unknown.
    series: BTreeMap<(Name, Name), VecDeque<Option<u64>>>,
    is_short: bool,
}

impl History {
    /// Takes a point, if one is due. `shares` has the group, topic and backlog of share groups' partitions.
    pub fn tick<'a>(
        &mut self,
        cluster: &'a Cluster,
        shares: impl Iterator<Item = (&'a Name, &'a Name, u64)>,
    ) {
        let (before, now) = (self.times.back().copied(), cluster.context().now());
        if before.is_some_and(|last| now.since(last) < STEP) {
            return;
        }
        let shown =
            PartitionView::all(cluster, now).filter(|it| it.is_shown() && !it.is_past_end());
        let backlogs = shown.filter_map(|it| Some((it.state.group(), it.topic, it.waiting()?)));
        let mut sums = BTreeMap::<(Name, Name), u64>::new();
        for (group, topic, lag) in backlogs.chain(shares) {
            let sum = sums.entry((group.clone(), topic.clone())).or_default();
            *sum = sum.saturating_add(lag);
        }
        // The first point is taken as soon as there is a backlog.
        if sums.is_empty() && self.series.is_empty() {
            return;
        }
        let most = if self.is_short { FEW_POINTS } else { POINTS };
        push(&mut self.times, now, most);
        self.series.retain(|key, points| {
            push(points, sums.remove(key), most);
            points.iter().rev().any(Option::is_some)
        });
        for (key, sum) in sums.into_iter().take(MAX_SERIES - self.series.len()) {
            self.series.insert(key, [Some(sum)].into());
        }
    }

    pub fn keep_short(&mut self, is_short: bool) {
        if is_short && !self.is_short {
            shorten(&mut self.times);
            self.series.values_mut().for_each(shorten);
        }
        self.is_short = is_short;
    }

    pub fn point_count(&self) -> usize {
        self.series.values().map(VecDeque::capacity).sum()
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

fn shorten<T>(points: &mut VecDeque<T>) {
    points.drain(..points.len().saturating_sub(FEW_POINTS));
    points.shrink_to_fit();
}

fn push<T>(points: &mut VecDeque<T>, point: T, most: usize) {
    if points.len() == most {
        points.pop_front();
    }
    points.push_back(point);
}
