//! When a probe is worth making. A consumer that fetches and commits causes none.

use std::{collections::BTreeMap, time::Duration};

use foldhash::HashSet;

use super::{ProbePlan, WantedBounds, WantedGroup, WantedSample};
use crate::{
    lag::{cluster::Cluster, groups::Group, place::Presence, scene::PartitionView},
    observation::{Client, ClusterKey, Isolation, Moment, Name, Offset},
};

/// The traffic usually tells within this long, so nothing is asked sooner.
const PATIENCE: Duration = Duration::from_secs(2);

/// Followers and Fetch before v5 don't give the log start, so it is asked for this often.
const START_GROWS_OLD: Duration = Duration::from_secs(300);

/// A member that has just joined is about to be told its assignment, which takes a rebalance.
const REBALANCE_PATIENCE: Duration = Duration::from_secs(30);

/// A group whose description doesn't help, such as Connect's, is asked about ever more rarely.
const DESCRIBE_AT_LEAST_EVERY: Duration = Duration::from_secs(300);

impl Cluster {
    pub fn probe_plan(&self, cluster: ClusterKey, now: Moment) -> ProbePlan {
        let context = &self.context;
        let (mut bounds, mut samples) = (Vec::new(), Vec::new());
        let mut groups = BTreeMap::<&Name, WantedGroup>::new();
        for (name, topic) in &self.topics.by_name {
            for (&partition, state) in &topic.partitions {
                let mut wanted: Option<WantedBounds> = None;
                let mut sampled = HashSet::default();
                for place in &state.places {
                    let view = PartitionView { log: &state.log, place, context, now };
                    if view.wants_bounds() || (topic.deleted && view.is_shown()) {
                        let new = || WantedBounds {
                            topic: name.clone(),
                            partition,
                            stable: false,
                            lender: None,
                        };
                        let wanted = wanted.get_or_insert_with(new);
                        // Once it has been shown, it must not fall behind the high watermark unread.
                        wanted.stable |= place.isolation() == Isolation::ReadCommitted
                            || state.log.stable().is_some();
                        wanted.lender = wanted.lender.take().or_else(|| view.lender());
                    }
                    if view.wants_commit() {
                        let wanted = groups
                            .entry(&place.group)
                            .or_insert_with(|| self.nothing_wanted_of(&place.group));
                        wanted.offsets.push((name.clone(), partition));
                        wanted.describe |= !place.is_present();
                        wanted.lender = wanted.lender.take().or_else(|| view.lender());
                    }
                    let isolation = place.isolation();
                    if let Some(offset) = view.wants_sample().filter(|_| !topic.deleted)
                        && sampled.insert((offset, isolation))
                    {
                        samples.push(WantedSample {
                            topic: name.clone(),
                            partition,
                            offset,
                            isolation,
                        });
                    }
                }
                bounds.extend(wanted);
            }
        }
        for (name, group) in &context.groups {
            if let Some(client) = group.unplaced_member(now) {
                let wanted = groups.entry(name).or_insert_with(|| self.nothing_wanted_of(name));
                wanted.describe = true;
                wanted.lender = Some(client.clone());
            }
        }
        let unnamed = self.topics.unnamed.iter().filter(|&(_, &met)| now.since(met) >= PATIENCE);
        let unnamed = unnamed.map(|(&id, _)| id).collect();
        ProbePlan { cluster, unnamed, bounds, groups: groups.into_values().collect(), samples }
    }

    pub fn take_urgent(&mut self, cluster: ClusterKey) -> ProbePlan {
        let mut groups = Vec::<WantedGroup>::new();
        for (group, key) in std::mem::take(&mut self.context.urgent) {
            let lender = self.with_place(&group, &key, |scene| {
                scene.view().lender().filter(|_| !scene.place.commit.trusted)
            });
            let Some(lender) = lender.flatten() else { continue };
            match groups.last_mut().filter(|last| last.group == group) {
                Some(wanted) => wanted.offsets.push(key),
                None => groups.push(WantedGroup {
                    offsets: vec![key],
                    lender: Some(lender),
                    ..self.nothing_wanted_of(&group)
                }),
            }
        }
        ProbePlan { cluster, unnamed: Vec::new(), bounds: Vec::new(), groups, samples: Vec::new() }
    }

    fn nothing_wanted_of(&self, group: &Name) -> WantedGroup {
        WantedGroup {
            group: group.clone(),
            offsets: Vec::new(),
            in_zookeeper: self.is_in_zookeeper(group),
            describe: false,
            lender: None,
        }
    }
}

impl Group {
    /// The client of a member whose assignment only a description can give.
    fn unplaced_member(&self, now: Moment) -> Option<&Client> {
        let unplaced =
            self.members.values().filter(|member| !member.assignment_known && !member.away);
        let mut due = unplaced.filter(|member| {
            let age = now.since(member.unassigned_since);
            let described = self
                .description
                .as_ref()
                .map(|known| known.at)
                .filter(|&at| at > member.unassigned_since);
            let again =
                described.is_none_or(|at| now.since(at) >= (age / 4).min(DESCRIBE_AT_LEAST_EVERY));
            again && (!member.joined_here || age >= REBALANCE_PATIENCE)
        });
        due.next().map(|member| &member.client)
    }
}

impl PartitionView<'_> {
    fn lender(self) -> Option<Client> {
        self.place.holder.as_ref().map(|holder| holder.client.clone())
    }

    fn older_than(self, moment: Option<Moment>, age: Duration) -> bool {
        let assigned = self.place.holder.as_ref().map(|holder| holder.since);
        self.now.since(moment.max(assigned).unwrap_or_default()) >= age
    }

    /// Records have been waiting for a while, and the commit hasn't moved.
    fn is_behind(self) -> bool {
        let since = self.place.waiting_since.map(|since| since.max(self.place.commit.since));
        since.is_some_and(|since| self.now.since(since) >= self.context.settings.pause_age)
    }

    fn wants_bounds(self) -> bool {
        let Self { log, place, context, .. } = self;
        let pause_age = context.settings.pause_age;
        match place.presence {
            Presence::Released(_) => false,
            Presence::Absent(_) => {
                place.has_group() && (place.last_base().is_some() || !place.commit.trusted)
            }
            Presence::Present => {
                let start_age = if self.is_behind() { pause_age } else { START_GROWS_OLD };
                let unsure =
                    self.may_be_past_end() && self.older_than(Some(place.commit.since), PATIENCE);
                let refused =
                    place.reading.out_of_range && self.older_than(log.start_read(), PATIENCE);
                // The one answer in a session that had the bounds may have named an unknown topic id.
                let unknown = log.end().is_none() && self.older_than(None, PATIENCE);
                self.is_shown()
                    && (unknown
                        || self.older_than(log.fetched, pause_age)
                        || self.older_than(log.start_read(), start_age)
                        || place.suspicions.wants_start
                        || unsure
                        || refused)
            }
        }
    }

    fn wants_commit(self) -> bool {
        let Self { place, .. } = self;
        let commit = &place.commit;
        match place.presence {
            Presence::Released(_) => false,
            Presence::Absent(_) => place.has_group(),
            Presence::Present if !place.has_group() => false,
            // A consumer looks its commit up before it fetches, if it ever does.
            Presence::Present if !commit.trusted => {
                place.reading.answered.is_some() || self.older_than(None, PATIENCE)
            }
            Presence::Present => {
                // A transaction's producer may commit for it without passing through lagtap.
                let silent = !commit.by_holder && self.is_behind();
                silent
                    || commit.moves_unseen
                    || place.suspicions.wants_commit
                    || self.paused() == Some(true)
            }
        }
    }

    fn wants_sample(self) -> Option<Offset> {
        let Self { log, place, .. } = self;
        let needed = match place.presence {
            Presence::Released(_) => false,
            Presence::Absent(_) => true,
            Presence::Present => self.paused() == Some(true) || self.is_behind(),
        };
        let limit = log.limit(place.isolation()).filter(|_| needed && place.base().is_some())?;
        place.timeline.first(log.start())?.unseen.filter(|&unseen| unseen < limit)
    }
}
