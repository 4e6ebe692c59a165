//! The group protocols: members joining, being assigned partitions, and leaving.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::{
    cluster::Cluster,
    groups::{GroupDescription, Handover, Member, Protocol},
    holding::Start,
    place::{Owner, Presence, RemoteMember, RemoteOwnership, Role},
    settings::Mode,
    topics::TopicPartition,
};
use crate::{
    finding::{AssignmentEvent, Event, SCHEMA},
    observation::{
        Client, ConnectionId, Description, GroupEvent, Name, Partition, PerTopic, Tasks, Topic,
    },
};

/// The default `max.poll.interval.ms`, within which a member must give up a revoked partition.
const LONGEST_HANDOVER: Duration = Duration::from_secs(300);

/// A set of partitions, which is incomplete if some topic in it couldn't be named.
#[derive(Default)]
struct Assignment {
    keys: BTreeSet<TopicPartition>,
    complete: bool,
}

impl Cluster {
    pub fn group_event(
        &mut self,
        client: &(ConnectionId, Client),
        group: &Name,
        id: &Name,
        event: GroupEvent,
    ) {
        if event == GroupEvent::Left {
            return self.remove_member(group, id);
        }
        let now = self.context.now;
        let known = self.context.member(group, id).is_some();
        // The broker hasn't yet agreed that this member exists.
        if !known && matches!(event, GroupEvent::Joining { .. }) {
            return;
        }
        let Some(member) = self.heard_from(client, group, id) else { return };
        match event {
            GroupEvent::Joining { rebalance_timeout } => {
                member.expires = member.expires + rebalance_timeout
            }
            GroupEvent::Invited => member.joined_here = true,
            GroupEvent::Joined { first, assignor, session_timeout } => {
                member.protocol = Protocol::Classic;
                member.joined_here |= first;
                member.handover = Handover::of_assignor(&assignor);
                member.session_timeout = session_timeout;
                member.expires = now + session_timeout;
                member.let_go(|_| false, now);
            }
            GroupEvent::Synced { generation, assignment } => {
                member.protocol = Protocol::Classic;
                let last = member.generation.replace(generation);
                // In a generation that it missed, others may have had its partitions.
                let unbroken = last.is_some_and(|last| generation.wrapping_sub(last) <= 1);
                let kept = match member.handover {
                    Handover::Eager => Some(Start::Fresh),
                    Handover::Cooperative if unbroken => None,
                    _ => Some(Start::Midway),
                };
                if let Some(assignment) = assignment {
                    let assignment = self.named(&assignment);
                    self.rebalanced(group, id, assignment, kept, unbroken);
                }
            }
            GroupEvent::ConsumerHeartbeat { joining, owned, assignment } => {
                member.protocol = Protocol::Consumer;
                let owned = owned.map(|owned| self.named(&owned));
                let named = assignment.as_ref().map(|assignment| self.named(assignment));
                if let Some((named, member)) = named.as_ref().zip(self.context.member(group, id)) {
                    member.unresolved = assignment.filter(|_| !named.complete);
                }
                self.reconciled(group, id, joining, owned, named);
            }
            GroupEvent::StreamsHeartbeat { joining, topology, owned, assignment } => {
                member.protocol = Protocol::Streams;
                member.topology = topology.or(member.topology.take());
                let [owned, assignment] =
                    [owned, assignment].map(|tasks| Some(self.of_tasks(group, id, &tasks?)));
                self.reconciled(group, id, joining, owned, assignment);
            }
            GroupEvent::Heartbeat => member.protocol = Protocol::Classic,
            GroupEvent::Left => {}
        }
    }

    /// The broker has answered this member as one of the group's.
    pub fn heard_from(
        &mut self,
        (connection, client): &(ConnectionId, Client),
        group: &Name,
        id: &Name,
    ) -> Option<&mut Member> {
        let now = self.context.now;
        let state = self.context.group(group)?;
        if !state.members.contains_key(id) {
            state.off_by_one.new_member();
            state.members.insert(id.clone(), Member::new(client, *connection, now));
            self.context.unassigned.insert(client.clone());
        }
        let member = self.context.member(group, id)?;
        member.expires = now + member.session_timeout;
        let moved = std::mem::replace(&mut member.connection, *connection) != *connection;
        let returned = std::mem::take(&mut member.away);
        if moved || returned {
            for key in member.holds.clone() {
                let back = self.with_place(group, &key, |scene| {
                    scene.place.member().filter(|&holder| holder == id)?;
                    scene.place.reconnect(*connection, &scene.context.connections, now);
                    Some(!scene.place.is_present())
                });
                if back == Some(Some(true)) {
                    self.hold_as_member(group, id, &key, Start::Midway);
                }
            }
        }
        self.context.member(group, id)
    }

    pub fn hold_as_member(&mut self, group: &Name, id: &Name, key: &TopicPartition, start: Start) {
        let now = self.context.now;
        let Some(member) = self.context.member(group, id) else { return };
        member.holds.insert(key.clone());
        let holder = Owner::new(&member.client, Role::Member(id.clone()), member.connection, now);
        self.hold(group, key, holder, start);
    }

    fn named(&mut self, topics: &[PerTopic<Partition>]) -> Assignment {
        let mut assignment = Assignment { complete: true, ..Assignment::default() };
        for topic in topics {
            match self.topics.resolve(&topic.topic) {
                Some(name) => {
                    assignment.keys.extend(topic.partitions.iter().map(|&p| (name.clone(), p)))
                }
                None => assignment.complete = false,
            }
        }
        assignment
    }

    /// A Streams task is one partition of each topic that its subtopology reads (KIP-1071).
    fn of_tasks(&mut self, group: &str, id: &str, tasks: &[Tasks]) -> Assignment {
        let topology = self.context.member(group, id).and_then(|member| member.topology.clone());
        let mut topics = Vec::new();
        let mut complete = true;
        for task in tasks {
            let subtopology = topology.iter().flatten().find(|known| known.id == task.subtopology);
            complete &= subtopology.is_some_and(|subtopology| !subtopology.has_patterns);
            for name in subtopology.iter().flat_map(|subtopology| &subtopology.topics) {
                // Topics that are merged needn't have the same number of partitions.
                let count = self.topics.by_name.get(name).map_or(0, |topic| topic.leaders.len());
                let exists =
                    |p: &Partition| count == 0 || usize::try_from(p.0).is_ok_and(|p| p < count);
                let partitions = task.partitions.iter().copied().filter(exists).collect();
                topics.push(PerTopic { topic: Topic::Name(name.clone()), partitions });
            }
        }
        Assignment { complete, ..self.named(&topics) }
    }

    /// A heartbeat of the protocols in which the broker assigns (KIP-848, KIP-1071).
    fn reconciled(
        &mut self,
        group: &Name,
        id: &Name,
        joining: bool,
        owned: Option<Assignment>,
        assignment: Option<Assignment>,
    ) {
        let now = self.context.now;
        let Some(member) = self.context.member(group, id) else { return };
        member.handover = Handover::Cooperative;
        member.joined_here |= joining;
        if let Some(owned) = owned.filter(|owned| owned.complete) {
            member.let_go(|key| owned.keys.contains(key), now);
        }
        let Some(assignment) = assignment
            .or_else(|| joining.then(|| Assignment { complete: true, ..Assignment::default() }))
        else {
            return;
        };
        if member.joined_here || member.assignment_known {
            if joining || member.holds != assignment.keys || !assignment.complete {
                self.rebalanced(group, id, assignment, joining.then_some(Start::Fresh), !joining);
            }
        } else {
            // The broker repeats an assignment to a member that reconnects, which has been reading.
            self.assign(group, id, assignment, Start::Midway, Some(Start::Midway));
        }
    }

    fn rebalanced(
        &mut self,
        group: &Name,
        id: &Name,
        assignment: Assignment,
        kept: Option<Start>,
        unbroken: bool,
    ) {
        let Some(state) = self.context.groups.get_mut(group) else { return };
        let Some(member) = state.members.get(id) else { return };
        // Members that share a lagtap see the same classic rebalance.
        let generation = member.generation.filter(|_| member.protocol == Protocol::Classic);
        let repeated = std::mem::replace(&mut state.generation, generation) == generation
            && generation.is_some();
        *state.rebalances.get_or_insert(0) += u64::from(!repeated);
        let gained = if member.is_past_known() { Start::Fresh } else { Start::Midway };
        if !unbroken {
            for key in member.holds.clone() {
                self.with_place(group, &key, |scene| scene.place.commit.trusted = false);
            }
        }
        self.assign(group, id, assignment, gained, kept);
    }

    /// `kept` is `None` if the member goes on undisturbed with the partitions that it already had.
    fn assign(
        &mut self,
        group: &Name,
        id: &Name,
        assignment: Assignment,
        gained: Start,
        kept: Option<Start>,
    ) {
        let now = self.context.now;
        let Some(member) = self.context.member(group, id) else { return };
        let had = std::mem::replace(&mut member.holds, assignment.keys.clone());
        let client = member.client.clone();
        // After a hole, it is news that it still has them.
        let kept = kept.or((!member.assignment_known).then_some(Start::Midway));
        member.may_hand_over_until = (!member.is_past_known()).then(|| now + LONGEST_HANDOVER);
        member.assignment_known = assignment.complete;
        member.trespassed.clear();
        member.handing_over.retain(|key, released| {
            !assignment.keys.contains(key) && released.is_none_or(|at| at == now)
        });
        if member.handover != Handover::Eager {
            member
                .handing_over
                .extend(had.difference(&assignment.keys).map(|key| (key.clone(), None)));
        }
        for key in had.difference(&assignment.keys) {
            self.let_go(group, id, key, Presence::Released(now));
        }
        for key in &assignment.keys {
            if let Some(start) = if had.contains(key) { kept } else { Some(gained) } {
                self.hold_as_member(group, id, key, start);
            }
        }
        let Some(state) = self.context.groups.get_mut(group) else { return };
        state.consumes = true;
        // A consumer that was evicted or resubscribed comes back under another member id.
        if assignment.complete && self.context.settings.mode != Mode::Run {
            for key in state.keys.difference(&assignment.keys).cloned().collect::<Vec<_>>() {
                self.with_place(group, &key, |scene| {
                    if scene.place.was_of(&client)
                        && matches!(scene.place.presence, Presence::Absent(_))
                    {
                        scene.set_presence(Presence::Released(now));
                    }
                });
            }
        }
        self.tell_assignment(group, id, &assignment.keys);
    }

    /// Metadata may have brought the names that an assignment lacked.
    pub fn resolve_assignments(&mut self) {
        let mut waiting = Vec::new();
        for (group, state) in &self.context.groups {
            for (id, member) in &state.members {
                waiting.extend(
                    member.unresolved.clone().map(|topics| (group.clone(), id.clone(), topics)),
                );
            }
        }
        for (group, id, topics) in waiting {
            let assignment = self.named(&topics);
            if let Some(member) = self.context.member(&group, &id).filter(|_| assignment.complete) {
                member.unresolved = None;
                let gained = if member.joined_here { Start::Fresh } else { Start::Midway };
                self.assign(&group, &id, assignment, gained, None);
            }
        }
    }

    pub fn remove_member(&mut self, group: &Name, id: &Name) {
        let Some(member) = self.context.member(group, id) else { return };
        let holds = std::mem::take(&mut member.holds);
        for key in &holds {
            self.let_go(group, id, key, Presence::Absent(self.context.now));
        }
        if !holds.is_empty() {
            self.tell_assignment(group, id, &BTreeSet::new());
        }
        self.context.groups.get_mut(group).map(|state| state.members.remove(id));
    }

    fn tell_assignment(&mut self, group: &Name, id: &Name, keys: &BTreeSet<TopicPartition>) {
        let (time, kafka_cluster) = (self.context.wall(), self.context.cluster.clone());
        let Some(member) = self.context.member(group, id) else { return };
        let mut partitions = BTreeMap::<Name, Vec<Partition>>::new();
        for (topic, partition) in keys {
            partitions.entry(topic.clone()).or_default().push(*partition);
        }
        let event = AssignmentEvent {
            schema: SCHEMA,
            time,
            kafka_cluster,
            group: group.clone(),
            member: id.clone(),
            client_id: member.client.id.clone(),
            generation: member.generation,
            partitions,
        };
        self.context.book.events.push(Event::Assignment(event));
    }

    pub fn described(&mut self, Description { group, state, members }: &Description) {
        let at = self.context.now;
        let Some(known) = self.context.groups.get_mut(group) else { return };
        known.description =
            Some(GroupDescription { state: state.clone(), members: members.len() as u64, at });
        let mut tenants = BTreeMap::new();
        let mut unplaced = Vec::new();
        for member in members {
            let assignment = member.assignment.as_ref().map(|topics| self.named(topics));
            let Some(assignment) = assignment.filter(|assignment| assignment.complete) else {
                unplaced.push(&member.id);
                continue;
            };
            let stranger = RemoteMember {
                id: member.id.clone(),
                client_id: member.client_id.clone(),
                host: member.host.clone(),
            };
            let stranger = Arc::new(stranger);
            tenants.extend(assignment.keys.iter().map(|key| (key.clone(), stranger.clone())));
            if self
                .context
                .member(group, &member.id)
                .is_some_and(|ours| !ours.assignment_known && !ours.away)
            {
                self.assign(group, &member.id, assignment, Start::Midway, Some(Start::Midway));
            }
        }
        self.each_place_of(group, |scene| {
            if scene.place.is_present() {
                return;
            }
            // A member that died stays in its group until its session times out.
            let is_other = |id: &Name| scene.place.member() != Some(id);
            scene.place.tenant = match tenants.get(&(scene.topic.clone(), scene.partition)) {
                Some(stranger) if is_other(&stranger.id) => {
                    RemoteOwnership::Member(stranger.clone())
                }
                None if unplaced.iter().copied().any(is_other) => RemoteOwnership::Perhaps,
                _ => RemoteOwnership::Nobody,
            };
            if matches!(scene.place.tenant, RemoteOwnership::Member(_))
                && !scene.place.suspicions.awaits_exit()
            {
                scene.place.reading.lose_track();
            }
        });
    }
}
