//! What every part of one cluster's state needs at hand: settings, the time, groups and findings.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    Settings,
    connections::Connections,
    findings::FindingStore,
    groups::{Group, Member},
    place::GroupPartition,
    rules::FindingBuilder,
    topics::TopicPartition,
};
use crate::{
    finding::{Finding, SCHEMA, State},
    observation::{Client, Moment, Name, Partition, Timestamp},
};

/// Turns moments into wall-clock times, by a recent pair of readings.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub moment: Moment,
    pub wall: Timestamp,
}

impl Clock {
    pub fn wall_at(self, moment: Moment) -> Timestamp {
        let nanos = i128::from(moment.0) - i128::from(self.moment.0);
        Timestamp(self.wall.0.saturating_add((nanos / 1_000_000) as i64))
    }
}

#[derive(Debug)]
pub struct Context {
    pub settings: Arc<Settings>,
    pub cluster: Name,
    pub clock: Clock,
    pub now: Moment,
    /// The last word is being had, so nothing waits for more evidence.
    pub finishing: bool,
    pub groups: BTreeMap<Name, Group>,
    pub connections: Connections,
    pub book: FindingStore,
    /// Places tracked in this cluster, and how many it may have, given those in others.
    pub tracked: usize,
    pub room: usize,
    /// How often something wasn't tracked for want of room.
    pub refused: u64,
    /// Clients that have a member whose assignment is unknown, so any fetch may be that member's.
    pub unassigned: BTreeSet<Client>,
    /// Clients that may be fetching any partition unseen: by such an id as below, or in a session
    /// whose beginning wasn't seen.
    pub half_seen: BTreeSet<Client>,
    /// Clients that have lately fetched a topic by an id that had no name, and when they last did.
    pub fetched_unnamed: BTreeMap<Client, Moment>,
    /// Clients that belong to a group which the filter excludes, and when that was last seen.
    pub filtered_out: BTreeMap<Client, Moment>,
    /// Places, by group, whose commit should be read before the next round of probes is due.
    pub urgent: BTreeSet<(Name, TopicPartition)>,
}

/// Whom and what a finding is about.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    pub group: &'a Name,
    pub topic: &'a Name,
    pub partition: Partition,
    pub client: Option<&'a Client>,
}

impl<'a> Subject<'a> {
    pub fn of(place: &'a GroupPartition, topic: &'a Name, partition: Partition) -> Self {
        let client = place.holder.as_ref().map(|holder| &holder.client);
        Self { group: &place.group, topic, partition, client }
    }
}

impl Context {
    pub fn new(settings: Arc<Settings>, cluster: Name, clock: Clock) -> Self {
        Self {
            settings,
            cluster,
            clock,
            now: clock.moment,
            finishing: false,
            groups: BTreeMap::new(),
            connections: Connections::default(),
            book: FindingStore::default(),
            tracked: 0,
            room: 0,
            refused: 0,
            unassigned: BTreeSet::new(),
            half_seen: BTreeSet::new(),
            fetched_unnamed: BTreeMap::new(),
            filtered_out: BTreeMap::new(),
            urgent: BTreeSet::new(),
        }
    }

    pub fn wall(&self) -> Timestamp {
        self.clock.wall_at(self.now)
    }

    /// The group, added if the filter and the limit allow.
    pub fn group(&mut self, name: &Name) -> Option<&mut Group> {
        if !self.groups.contains_key(name) {
            if !self.settings.groups.admits(name) {
                return None;
            }
            if self.groups.len() > self.settings.max_partitions {
                self.refused += 1;
                return None;
            }
            self.groups.insert(name.clone(), Group { active: self.now, ..Group::default() });
        }
        self.groups.get_mut(name)
    }

    pub fn member(&mut self, group: &str, member: &str) -> Option<&mut Member> {
        self.groups.get_mut(group)?.members.get_mut(member)
    }

    pub fn raise(&mut self, subject: Subject<'_>, draft: FindingBuilder) {
        if let Some(finding) = self.admit(subject, draft, State::Event) {
            self.book.raise(finding);
        }
    }

    /// Counts a new finding and writes it out, unless `--ignore` silences it.
    pub fn admit(
        &mut self,
        subject: Subject<'_>,
        draft: FindingBuilder,
        state: State,
    ) -> Option<Finding> {
        if self.settings.ignores(draft.kind, subject.group, subject.topic) {
            return None;
        }
        let finding = self.write(subject, draft, state);
        if let Some(group) = self.groups.get_mut(subject.group) {
            group.consumes = true;
            let key = (subject.topic.clone(), finding.kind, finding.severity);
            let (count, last) = group.findings.entry(key).or_insert((0, finding.time));
            *count += 1;
            *last = finding.time;
        }
        Some(finding)
    }

    pub fn write(&self, subject: Subject<'_>, draft: FindingBuilder, state: State) -> Finding {
        Finding {
            schema: SCHEMA,
            time: self.wall(),
            kind: draft.kind,
            severity: draft.severity,
            state,
            kafka_cluster: self.cluster.clone(),
            group: subject.group.clone(),
            topic: subject.topic.clone(),
            partition: subject.partition,
            from_offset: Some(draft.range.start),
            to_offset: Some(draft.range.end),
            client_id: subject.client.map(|client| client.id.clone()),
            summary: draft.summary,
            advice: draft.advice,
            evidence: draft.evidence,
        }
    }
}
