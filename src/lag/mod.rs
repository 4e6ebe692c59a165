//! Who consumes what, how far behind they are, and whether they commit correctly.
//!
//! A [`place::GroupPartition`] is one group's state in one partition. Observations change it through
//! [`cluster::Cluster`], the [`rules`] judge it, and `report` turns it into a [`Snapshot`].

mod attribution;
mod cluster;
mod commits;
mod connections;
mod context;
mod fetches;
mod figures;
mod findings;
mod groups;
mod holding;
mod log;
mod membership;
mod offset_fetch;
mod offset_history;
mod place;
mod prefetch;
mod probe_plan;
mod report;
mod rules;
mod scene;
mod sessions;
mod settings;
#[cfg(test)]
mod tests;
mod timers;
mod timestamp_index;
mod topics;
mod transactions;

use std::{collections::BTreeMap, sync::Arc};

pub use probe_plan::{ProbePlan, WantedBounds, WantedGroup, WantedSample};
pub use settings::{Filter, Mode, Scope, Settings};

use self::{
    cluster::Cluster,
    context::{Clock, Context},
};
use crate::{
    finding::{Event, State},
    observation::{ClusterKey, Moment, Name, Observed, Timestamp},
    snapshot::Snapshot,
};

#[derive(Debug)]
pub struct Lag {
    settings: Arc<Settings>,
    clock: Clock,
    clusters: BTreeMap<ClusterKey, Cluster>,
    index_bytes: usize,
    /// How often the timestamp index had to give up precision.
    index_overflows: u64,
}

impl Lag {
    pub fn new(settings: Settings, now: Moment, wall: Timestamp) -> Self {
        Self {
            settings: Arc::new(settings),
            clock: Clock { moment: now, wall },
            clusters: BTreeMap::new(),
            index_bytes: 0,
            index_overflows: 0,
        }
    }

    pub fn observe(&mut self, observed: Observed) {
        let (key, refused) = (observed.source.cluster, self.refused());
        let free = self.settings.max_partitions.saturating_sub(self.tracked());
        let cluster = self.clusters.entry(key).or_insert_with(|| {
            let given = self.settings.cluster_name.clone().filter(|_| key == ClusterKey::UPSTREAM);
            let name = given.clone().unwrap_or_else(|| placeholder_name(key));
            Cluster::new(Context::new(self.settings.clone(), name, self.clock), given.is_some())
        });
        cluster.context.room = cluster.context.tracked + free;
        cluster.observe(observed);
        if refused == 0 && self.refused() > 0 {
            tracing::warn!(
                "lagtap tracks {} partitions, which is its limit, so further ones are relayed but \
                 not reported. Raise --max-partitions, or narrow --groups or --topics",
                self.settings.max_partitions
            );
        }
    }

    /// Observations of unknown clients were lost at this point.
    pub fn hole(&mut self) {
        self.clusters.values_mut().for_each(|cluster| cluster.hole(None));
    }

    /// Checks every timer.
    pub fn tick(&mut self, now: Moment, wall: Timestamp) {
        self.clock = Clock { moment: now, wall };
        self.index_bytes = self.clusters.values_mut().map(|c| c.tick(self.clock)).sum();
        if self.index_bytes > self.settings.max_index_bytes {
            self.shrink_index();
        }
    }

    /// Settles all that was waiting for evidence, for a final report.
    pub fn finish(&mut self, now: Moment, wall: Timestamp) {
        self.clusters.values_mut().for_each(|cluster| cluster.context.finishing = true);
        self.tick(now, wall);
        self.clusters.values_mut().for_each(|cluster| cluster.context.book.end_window(now));
    }

    pub fn snapshot(&self, now: Moment) -> Snapshot {
        let mut snapshot = Snapshot {
            tracked_partitions: self.tracked() as u64,
            timestamp_index_bytes: self.index_bytes as u64,
            limits_passed: vec![
                ("max-index-size", self.index_overflows),
                ("max-partitions", self.refused()),
            ],
            ..Snapshot::default()
        };
        let mut clusters = Vec::from_iter(self.clusters.values());
        clusters.sort_by_key(|cluster| &cluster.context.cluster);
        clusters.dedup_by_key(|cluster| &cluster.context.cluster);
        for cluster in clusters {
            cluster.report(now, &mut snapshot);
        }
        snapshot.findings.sort_by_key(|finding| finding.time);
        let past = snapshot.findings.iter().filter(|finding| finding.state != State::Open).count();
        let mut excess = past.saturating_sub(findings::MAX_RECENT);
        snapshot.findings.retain(|finding| {
            let forget = finding.state != State::Open && excess > 0;
            excess -= usize::from(forget);
            !forget
        });
        snapshot
    }

    pub fn probe_plan(&self, now: Moment) -> Vec<ProbePlan> {
        let all = self.clusters.iter().map(|(&key, cluster)| cluster.probe_plan(key, now));
        all.filter(|wants| !wants.is_empty()).collect()
    }

    /// Commits that are about to be overwritten unread. Each is told once.
    pub fn take_urgent(&mut self) -> Vec<ProbePlan> {
        let all = self.clusters.iter_mut().map(|(&key, cluster)| cluster.take_urgent(key));
        all.filter(|wants| !wants.is_empty()).collect()
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        let books = self.clusters.values_mut().map(|cluster| &mut cluster.context.book);
        books.flat_map(|book| std::mem::take(&mut book.events)).collect()
    }

    fn tracked(&self) -> usize {
        self.clusters.values().map(|cluster| cluster.context.tracked).sum()
    }

    fn refused(&self) -> u64 {
        self.clusters.values().map(|cluster| cluster.context.refused).sum()
    }

    /// Cuts the largest timelines down to one size, so that a quarter of the budget is free again.
    fn shrink_index(&mut self) {
        if self.index_overflows == 0 {
            tracing::warn!(
                "the timestamp index is full, so some time lags become lower bounds. Raise \
                 --max-index-size to keep them exact"
            );
        }
        self.index_overflows += 1;
        let mut timelines = Vec::new();
        for cluster in self.clusters.values_mut() {
            timelines.extend(cluster.topics.places_mut().map(|place| &mut place.timeline));
        }
        timelines.sort_unstable_by_key(|timeline| timeline.bytes());
        let (mut left, mut sharing) = (self.settings.max_index_bytes / 4 * 3, timelines.len());
        self.index_bytes = 0;
        for timeline in timelines {
            if timeline.bytes() > left / sharing {
                timeline.shrink_to(left / sharing);
            }
            self.index_bytes += timeline.bytes();
            left = left.saturating_sub(timeline.bytes());
            sharing -= 1;
        }
    }
}

/// Until a Metadata response gives the cluster's id, which brokers before 0.10.1 never do.
fn placeholder_name(key: ClusterKey) -> Name {
    match key {
        ClusterKey::UPSTREAM => Name::default(),
        ClusterKey(number) => format!("unnamed-{number}").into(),
    }
}
