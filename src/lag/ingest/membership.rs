//! The group protocols: members joining, being assigned partitions, and leaving.

use std::collections::BTreeSet;

use super::{
    cursor::{Ingest, tell_group},
    handover::{let_go, take_up_as_member},
    signals::{note_leaving, suspect_overrun},
};
use crate::{
    lag::{
        events::GroupChange,
        model::{
            keys::TopicPartition,
            member::{Assignment, Extent, Member, Rejoin},
            ownership::Departure,
            position::Start,
        },
    },
    types::observation::{
        Client, ConnectionId, GroupEvent, GroupType, Name, Partition, PerTopic, Tasks, Topic,
    },
};

pub fn group_event(
    ingest: &mut Ingest<'_>,
    client: &(ConnectionId, Client),
    group: &Name,
    id: &Name,
    event: GroupEvent,
) {
    if event == GroupEvent::Left {
        note_leaving(ingest, group, id);
        return remove_member(ingest, group, id);
    }
    // The broker hasn't yet agreed that this member exists.
    if matches!(event, GroupEvent::Joining { .. }) && ingest.context.member(group, id).is_none() {
        return;
    }
    let now = ingest.now();
    let joins = matches!(
        event,
        GroupEvent::Joined { .. }
            | GroupEvent::ConsumerHeartbeat { joining: true, .. }
            | GroupEvent::StreamsHeartbeat { joining: true, .. }
    );
    // A static member that has overrun comes back under a new id, and has never said that it left.
    let former = ingest.context.groups().get(group).filter(|_| joins).and_then(|known| {
        let mut members = known.members().iter();
        members
            .find(|(other, it)| it.connection() == client.0 && *other != id)
            .map(|it| it.0.clone())
    });
    former.iter().for_each(|former| suspect_overrun(ingest, group, former));
    if let Some(known) = ingest.context.group_mut(group) {
        if joins {
            known.evictions_mut().join(client);
        } else if matches!(event, GroupEvent::Synced { .. }) {
            known.end_rebalance(id, now);
        }
    }
    let Some(member) = heard_from(ingest, client, group, id) else { return };
    match event {
        GroupEvent::Joining { rebalance_timeout } => member.begin_join(rebalance_timeout, now),
        GroupEvent::Invited => member.mark_new(),
        GroupEvent::Joined { first, assignor, session_timeout } => {
            if first {
                member.mark_new();
            }
            member.join(&assignor, session_timeout, now);
        }
        GroupEvent::Synced { generation, assignment } => {
            let rejoin = member.sync(generation);
            if let Some(assignment) = assignment {
                let assignment = named(ingest, &assignment);
                rebalanced(ingest, group, id, &assignment, rejoin);
            }
        }
        GroupEvent::ConsumerHeartbeat { joining, owned, assignment } => {
            member.speak(GroupType::Consumer);
            let owned = owned.map(|owned| named(ingest, &owned));
            let assigned = assignment.as_ref().map(|assignment| named(ingest, assignment));
            if let Some((assigned, member)) =
                assigned.as_ref().zip(ingest.context.member_mut(group, id))
            {
                member.set_unresolved(assignment.filter(|_| !assigned.is_whole()));
                ingest
                    .context
                    .unresolved_mut()
                    .extend((!assigned.is_whole()).then(|| (group.clone(), id.clone())));
            }
            reconciled(ingest, group, id, joining, owned, assigned);
        }
        GroupEvent::StreamsHeartbeat { joining, topology, owned, assignment } => {
            member.speak(GroupType::Streams);
            member.set_topology(topology);
            let [owned, assignment] =
                [owned, assignment].map(|tasks| Some(of_tasks(ingest, group, id, &tasks?)));
            reconciled(ingest, group, id, joining, owned, assignment);
        }
        GroupEvent::Heartbeat => member.speak(GroupType::Classic),
        GroupEvent::Left => {}
    }
}

/// The broker has answered this member as one of the group's.
pub fn heard_from<'a>(
    ingest: &'a mut Ingest<'_>,
    client: &(ConnectionId, Client),
    group: &Name,
    id: &Name,
) -> Option<&'a mut Member> {
    let (connection, now) = (client.0, ingest.now());
    if ingest.context.admit_group(group)?.add_member(id, client, now) {
        ingest.context.clients_mut().add_unassigned(&client.1);
        ingest.tell(group, &GroupChange::MemberMet);
    }
    let member = ingest.context.member_mut(group, id)?;
    if member.hear(client, now) {
        for key in member.partitions().clone() {
            let back = ingest.with(group, &key, |one| {
                one.state.ownership().member().filter(|&owner| owner == id)?;
                one.state.ownership_mut().move_to(client.1.peer);
                one.state.reconnect(connection, one.context.connections(), now);
                Some(!one.state.is_local())
            });
            if back == Some(Some(true)) {
                take_up_as_member(ingest, group, id, &key, Start::Midway);
            }
        }
    }
    ingest.context.member_mut(group, id)
}

pub fn named(ingest: &mut Ingest<'_>, topics: &[PerTopic<Partition>]) -> Assignment {
    let mut assignment = Assignment { partitions: BTreeSet::new(), extent: Extent::Whole };
    for topic in topics {
        match ingest.topics.resolve(&topic.topic) {
            Some(name) => {
                assignment.partitions.extend(topic.partitions.iter().map(|&p| (name.clone(), p)))
            }
            None => assignment.extent = Extent::Partial,
        }
    }
    assignment
}

/// A Streams task is one partition of each topic that its subtopology reads (KIP-1071).
fn of_tasks(ingest: &mut Ingest<'_>, group: &str, id: &str, tasks: &[Tasks]) -> Assignment {
    let topology = ingest.context.member(group, id).map_or(&[][..], Member::topology);
    let mut topics = Vec::new();
    let mut extent = Extent::Whole;
    for task in tasks {
        let subtopology = topology.iter().find(|known| known.id == task.subtopology);
        if subtopology.is_none_or(|subtopology| subtopology.has_patterns) {
            extent = Extent::Partial;
        }
        for name in subtopology.iter().flat_map(|subtopology| &subtopology.topics) {
            // Topics that are merged needn't have the same number of partitions.
            let count = ingest.topics.by_name().get(name).and_then(|topic| topic.partition_count());
            let exists = |p: &Partition| {
                count.is_none_or(|count| usize::try_from(p.0).is_ok_and(|p| p < count))
            };
            let partitions = task.partitions.iter().copied().filter(exists).collect();
            topics.push(PerTopic { topic: Topic::Name(name.clone()), partitions });
        }
    }
    Assignment { extent, ..named(ingest, &topics) }
}

/// A heartbeat of the protocols in which the broker assigns (KIP-848, KIP-1071).
fn reconciled(
    ingest: &mut Ingest<'_>,
    group: &Name,
    id: &Name,
    joining: bool,
    owned: Option<Assignment>,
    assignment: Option<Assignment>,
) {
    let now = ingest.now();
    let Some(member) = ingest.context.member_mut(group, id) else { return };
    member.reconcile(owned.as_ref(), now);
    if joining {
        member.mark_new();
    }
    let done = !member.is_handing_over() || owned.is_some_and(|owned| !owned.is_whole());
    if let Some(known) = ingest.context.group_mut(group).filter(|_| done) {
        known.end_rebalance(id, now);
    }
    let Some(member) = ingest.context.member_mut(group, id) else { return };
    let nothing = || Assignment { partitions: BTreeSet::new(), extent: Extent::Whole };
    let Some(assignment) = assignment.or_else(|| joining.then(nothing)) else { return };
    if member.followed() == Start::Midway && !member.is_assignment_known() {
        // The broker repeats an assignment to a member that reconnects, which has been reading.
        assign(ingest, group, id, &assignment, Start::Midway, Some(Start::Midway));
    } else if joining || *member.partitions() != assignment.partitions || !assignment.is_whole() {
        let rejoin = Rejoin { kept: joining.then_some(Start::Fresh), unbroken: !joining };
        rebalanced(ingest, group, id, &assignment, rejoin);
        let member = ingest.context.member_mut(group, id);
        if let Some(member) =
            member.filter(|it| it.is_handing_over() && assignment.is_whole() && !joining)
        {
            member.ask_to_rejoin(now);
        }
    }
}

fn rebalanced(
    ingest: &mut Ingest<'_>,
    group: &Name,
    id: &Name,
    assignment: &Assignment,
    rejoin: Rejoin,
) {
    let now = ingest.now();
    let Some(known) = ingest.context.group_mut(group) else { return };
    known.count_rebalance(id, now);
    let Some(member) = known.members().get(id) else { return };
    let gained = if member.is_past_known() { Start::Fresh } else { Start::Midway };
    if !rejoin.unbroken {
        for key in member.partitions().clone() {
            ingest.with(group, &key, |one| one.doubt_commit());
        }
    }
    assign(ingest, group, id, assignment, gained, rejoin.kept);
}

/// `kept` is `None` if the member goes on undisturbed with the partitions that it already had.
pub fn assign(
    ingest: &mut Ingest<'_>,
    group: &Name,
    id: &Name,
    assignment: &Assignment,
    gained: Start,
    kept: Option<Start>,
) {
    let now = ingest.now();
    let Some(member) = ingest.context.member_mut(group, id) else { return };
    let (had, client) = (member.assign(assignment, now), member.client().clone());
    // After a hole, it is news that it still has them.
    let kept = kept.or((!had.is_whole()).then_some(Start::Midway));
    for key in had.partitions.difference(&assignment.partitions) {
        let_go(ingest, group, id, key, |one| one.release());
    }
    for key in &assignment.partitions {
        if let Some(start) = if had.partitions.contains(key) { kept } else { Some(gained) } {
            take_up_as_member(ingest, group, id, key, start);
        }
    }
    let reports_at_end = ingest.context.policy().reports_at_end;
    let Some(known) = ingest.context.group_mut(group) else { return };
    known.mark_consuming(now);
    // A consumer that was evicted or resubscribed comes back under another member id.
    if assignment.is_whole() && !reports_at_end {
        let lost = known.left_behind(&client).filter(|key| !assignment.partitions.contains(key));
        for key in Vec::from_iter(lost.cloned()) {
            ingest.with(group, &key, |one| {
                let ownership = one.state.ownership();
                if ownership.was_of(&client) && ownership.departed().is_some() {
                    one.release();
                }
            });
        }
    }
    tell_assignment(ingest, group, id, &assignment.partitions);
}

fn tell_assignment(
    ingest: &mut Ingest<'_>,
    group: &Name,
    id: &Name,
    partitions: &BTreeSet<TopicPartition>,
) {
    if let Some(member) = ingest.context.member(group, id) {
        let change = GroupChange::Assigned { id, member, partitions };
        tell_group(ingest.listener, ingest.context, group, &change);
    }
}

/// Metadata may have brought the names that an assignment lacked.
pub fn resolve_assignments(ingest: &mut Ingest<'_>) {
    for (group, id) in std::mem::take(ingest.context.unresolved_mut()) {
        let Some(topics) = ingest.context.member(&group, &id).and_then(Member::unresolved).cloned()
        else {
            continue;
        };
        let assignment = named(ingest, &topics);
        if let Some(member) =
            ingest.context.member_mut(&group, &id).filter(|_| assignment.is_whole())
        {
            member.set_unresolved(None);
            let gained = member.followed();
            assign(ingest, &group, &id, &assignment, gained, None);
        } else {
            ingest.context.unresolved_mut().insert((group, id));
        }
    }
}

pub fn remove_member(ingest: &mut Ingest<'_>, group: &Name, id: &Name) {
    let Some(member) = ingest.context.member(group, id) else { return };
    let held = member.partitions().clone();
    for key in &held {
        let_go(ingest, group, id, key, |one| one.depart(Departure::Closed));
    }
    if !held.is_empty() {
        tell_assignment(ingest, group, id, &BTreeSet::new());
    }
    if let Some(known) = ingest.context.group_mut(group) {
        known.remove_member(id);
    }
    ingest.context.unresolved_mut().remove(&(group.clone(), id.clone()));
    ingest.tell(group, &GroupChange::MemberRemoved(id));
}
