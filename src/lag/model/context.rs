//! What lies around every partition of a cluster: settings, the time, groups and clients.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::{
    clients::Clients,
    clock::Clock,
    connections::Connections,
    group::Group,
    keys::{Slot, Slots, TopicPartition},
    limits::{Counts, Limits},
    lookups::Lookups,
    member::Member,
    partition::GroupPartition,
    reachability::Reachability,
};
use crate::{
    lag::{policy::Policy, settings::Settings},
    types::observation::{Client, Moment, Name, Timestamp},
};

/// A backlog that stands is sampled again after at least this many rounds of probes.
const RESAMPLE_ROUNDS: usize = 6;

/// Its time is known already, so however many stand, about one Fetch a round is spent on them.
const RESAMPLES_PER_ROUND: usize = 64;

/// A partition that hasn't changed is passed over at some ticks: for a second for each this many
/// that are tracked, and never for longer than `MAX_TICK_GAP`.
const PARTITIONS_PER_TICK: u64 = 2000;
const MAX_TICK_GAP: Duration = Duration::from_secs(5);

/// Clients ask again every few minutes, and few topics are missing at a time.
const REMEMBER_MISSING: Duration = Duration::from_secs(3600);

/// librdkafka asks for a topic that it lacks every few seconds.
const ASKS_AGAIN_WITHIN: Duration = Duration::from_secs(30);
const MAX_MISSING_TOPICS: usize = 1024;

#[derive(Debug)]
pub struct Context {
    settings: Arc<Settings>,
    policy: Policy,
    name: ClusterName,
    clock: Clock,
    now: Moment,
    /// When the observation that is being applied was made, which may be a little before `now`.
    observed: Moment,
    finishing: bool,
    reach: Reachability,
    groups: IndexMap<Name, Group, RandomState>,
    connections: Connections,
    clients: Clients,
    lookups: Lookups,
    /// Topics that were asked for by name and don't exist, and when the broker last said so.
    missing_topics: BTreeMap<Name, Moment>,
    group_slots: Slots,
    partition_slots: Slots,
    limits: Limits,
    /// The groups and ids of members whose assignment may have a topic id without a name.
    unresolved: BTreeSet<(Name, Name)>,
}

#[derive(Debug)]
pub enum ClusterName {
    /// By `--cluster-name`, so the cluster's id doesn't replace it.
    Given(Name),
    /// The cluster's id, or a placeholder until a Metadata response gives that.
    Learnt(Name),
}

/// What is known.
impl Context {
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn cluster(&self) -> &Name {
        let (ClusterName::Given(name) | ClusterName::Learnt(name)) = &self.name;
        name
    }

    pub fn now(&self) -> Moment {
        self.now
    }

    pub fn observed(&self) -> Moment {
        self.observed
    }

    pub fn reach(&self) -> &Reachability {
        &self.reach
    }

    pub fn wall(&self) -> Timestamp {
        self.wall_at(self.now)
    }

    pub fn wall_at(&self, moment: Moment) -> Timestamp {
        self.clock.wall_at(moment)
    }

    /// lagtap is exiting, so rules decide now and wait for no more evidence.
    pub fn is_finishing(&self) -> bool {
        self.finishing
    }

    /// In no order of their names, but in the same order for the same traffic.
    pub fn groups(&self) -> &IndexMap<Name, Group, RandomState> {
        &self.groups
    }

    pub fn member(&self, group: &str, member: &str) -> Option<&Member> {
        self.groups.get(group)?.members().get(member)
    }

    pub fn is_in_zookeeper(&self, group: &str) -> bool {
        self.groups.get(group).is_some_and(Group::is_in_zookeeper)
    }

    pub fn connections(&self) -> &Connections {
        &self.connections
    }

    pub fn clients(&self) -> &Clients {
        &self.clients
    }

    pub fn missing_topics(&self) -> &BTreeMap<Name, Moment> {
        &self.missing_topics
    }

    /// How many pairs of group and partition are tracked in this cluster.
    pub fn tracked(&self) -> usize {
        self.limits.counts().partitions
    }

    /// For how long a partition or a fetch session that hasn't changed may be passed over.
    pub fn tick_gap(&self) -> Duration {
        let gap = Duration::from_secs(self.tracked() as u64 / PARTITIONS_PER_TICK);
        gap.min(MAX_TICK_GAP).min(self.settings.pause_age / 2)
    }

    /// After how many rounds of probes a backlog that stands may be sampled again.
    pub fn resample_rounds(&self) -> u32 {
        let rounds = (self.tracked() / RESAMPLES_PER_ROUND).max(RESAMPLE_ROUNDS);
        u32::try_from(rounds).unwrap_or(u32::MAX)
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Those counts that it knows of.
    pub(super) fn counts(&self) -> Counts {
        Counts {
            group_name_bytes: self.groups.keys().map(|name| name.len()).sum(),
            members: self.groups.values().map(|group| group.members().len()).sum(),
            connections: self.connections.count(),
            notes: self.lookups.count() + self.clients.count(),
            ..*self.limits.counts()
        }
    }
}

/// How it changes.
impl Context {
    pub fn new(settings: Arc<Settings>, name: ClusterName, clock: Clock) -> Self {
        Self {
            policy: Policy::of(settings.mode),
            limits: Limits::new(settings.audit_interval.is_some()),
            settings,
            name,
            clock,
            now: clock.moment(),
            observed: clock.moment(),

            finishing: false,
            reach: Reachability::default(),
            groups: IndexMap::default(),
            connections: Connections::default(),
            clients: Clients::default(),
            group_slots: Slots::default(),
            partition_slots: Slots::default(),

            unresolved: BTreeSet::new(),
            lookups: Lookups::default(),
            missing_topics: BTreeMap::new(),
        }
    }

    /// Observations arrive slightly out of order, and time never goes back.
    pub fn advance_to(&mut self, moment: Moment) {
        (self.now, self.observed) = (self.now.max(moment), moment);
    }

    pub fn set_clock(&mut self, clock: Clock) {
        self.clock = clock;
        self.advance_to(clock.moment());
    }

    pub fn finish(&mut self) {
        self.finishing = true;
    }

    pub fn learn_cluster_id(&mut self, id: Name) {
        if let ClusterName::Learnt(name) = &mut self.name {
            *name = id;
        }
    }

    pub fn limits_mut(&mut self) -> &mut Limits {
        &mut self.limits
    }

    pub fn unresolved_mut(&mut self) -> &mut BTreeSet<(Name, Name)> {
        &mut self.unresolved
    }

    pub fn connections_mut(&mut self) -> &mut Connections {
        &mut self.connections
    }

    pub fn reach_mut(&mut self) -> &mut Reachability {
        &mut self.reach
    }

    pub fn lookups_mut(&mut self) -> &mut Lookups {
        &mut self.lookups
    }

    pub fn note_topic(&mut self, name: &Name, is_missing: bool) {
        if !is_missing {
            self.missing_topics.remove(name);
        } else if self.missing_topics.len() < MAX_MISSING_TOPICS {
            self.missing_topics.insert(name.clone(), self.now);
        }
    }

    pub fn is_full(&self) -> bool {
        !self.limits.has_room_for(1)
    }

    pub fn clients_mut(&mut self) -> &mut Clients {
        &mut self.clients
    }

    pub fn group_mut(&mut self, name: &str) -> Option<&mut Group> {
        self.groups.get_mut(name)
    }

    pub fn member_mut(&mut self, group: &str, member: &str) -> Option<&mut Member> {
        self.groups.get_mut(group)?.member_mut(member)
    }

    /// The group, added if the filter and the limit allow.
    pub fn admit_group(&mut self, name: &Name) -> Option<&mut Group> {
        if !self.groups.contains_key(name) {
            if !self.settings.groups.admits(name) {
                return None;
            }
            if !self.limits.admit_group(name, self.groups.len() > self.settings.max_partitions) {
                return None;
            }
            let slot = if name.is_empty() { Slot::NO_GROUP } else { self.group_slots.take() };
            self.groups.insert(
                name.clone(),
                Group::new(slot, self.settings.stall_after_for(name, ""), self.now),
            );
        }
        self.groups.get_mut(name)
    }

    /// Its partitions must have been untracked.
    pub fn remove_group(&mut self, name: &str) {
        if let Some(group) = self.groups.swap_remove(name) {
            self.group_slots.give_back(group.slot());
            self.limits.release_group();
        }
        if self.groups.capacity() > 4 * self.groups.len() {
            self.groups.shrink_to_fit();
        }
    }

    /// Blank state for the group in a partition, if the filter and the limit allow.
    pub(super) fn track(&mut self, group: &Name, key: &TopicPartition) -> Option<GroupPartition> {
        self.admit_group(group)?;
        if !self.limits.admit_partition() {
            return None;
        }
        // The table's own copy of the name, so that all the group's partitions share it.
        let name = self.groups.get_key_value(group)?.0.clone();
        let known = self.groups.get_mut(group)?;
        if !group.is_empty() {
            known.track(key);
        }
        let (slot, stall_after) =
            (self.partition_slots.take(), self.settings.stall_after_for(group, &key.0));
        Some(GroupPartition::new(slot, (name, known.slot()), stall_after, self.now))
    }

    pub(super) fn untrack(&mut self, state: &GroupPartition, key: &TopicPartition) {
        self.partition_slots.give_back(state.slot());
        self.limits.release_partition();

        if let Some(group) = self.groups.get_mut(state.group()) {
            group.untrack(key);
        }
    }

    /// The group's partition has been taken up or let go.
    pub fn note_holder(&mut self, state: &GroupPartition, key: &TopicPartition) {
        if let Some(group) = self.groups.get_mut(state.group()).filter(|_| state.has_group()) {
            let former = state.ownership().latest().filter(|_| !state.is_local());
            group.set_former_owner(key, former.map(|owner| owner.client()));
        }
    }

    /// Observations of the `affected` clients were lost, so their members' assignments are unknown.
    pub fn lose_sight_of_members(&mut self, affected: impl Fn(&Client) -> bool) {
        for member in self.groups.values_mut().flat_map(Group::members_mut) {
            if affected(member.client()) {
                member.lose_sight(self.now);
                self.clients.add_unassigned(member.client());
            }
        }
    }

    /// Members can't be heard while their coordinator is out of reach, or `lagtap_was_frozen`. That
    /// time doesn't count towards their sessions.
    pub fn extend_sessions(&mut self, lagtap_was_frozen: bool) {
        for group in self.groups.values_mut() {
            if lagtap_was_frozen || self.reach.cut_off_since([group.coordinator(), None]).is_some()
            {
                group.members_mut().for_each(|member| member.extend_session(self.now));
            }
        }
    }

    /// Drops old clients and connections, and returns the groups that are due to be forgotten.
    pub fn expire(&mut self) -> Vec<Name> {
        let (now, forget_after) = (self.now, self.settings.forget_after);

        self.clients.expire(now);
        self.lookups.expire(now);
        self.missing_topics.retain(|_, said| now.since(*said) < REMEMBER_MISSING);
        let lately = now - self.settings.probe_lifetime().max(ASKS_AGAIN_WITHIN);
        self.groups.values_mut().for_each(|group| group.forget_wanted(lately));
        self.reach.expire(now);
        self.connections.expire(now);
        let ages =
            self.groups.iter_mut().map(|(name, group)| (name, group.age(&self.connections, now)));
        ages.filter(|&(_, idle)| idle > forget_after).map(|(name, _)| name.clone()).collect()
    }
}
