//! A share group's rows in a snapshot.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    group::{ShareGroup, covers},
    judge::{Judged, Standing, judge},
    members::Presence,
};
use crate::{
    lag::{
        builder::count,
        figures::{finding_counts, log_figures},
        findings::FindingStore,
        model::{cluster::Cluster, context::Context},
        verdict::{
            CLEARS_WITHIN, gravest,
            growth::without_flapping,
            rounded,
            trend::Direction,
            words::{self, Words},
        },
    },
    types::{
        finding::{Finding, Severity, State},
        observation::{GroupType, Moment, Name},
        share::ShareFigures,
        snapshot::{
            ConsumerInfo, ConsumerState, Flag, GroupDelays, GroupRow, PartitionRow, PartitionState,
            Snapshot, TopicRow,
        },
        verdict::{GroupVerdict, Health, MemberRow},
    },
};

/// No broker lets a share group have more. The number of its partitions is no limit.
const MAX_MEMBERS: u64 = 1000;

pub struct Rows<'a> {
    name: &'a Name,
    group: &'a ShareGroup,
    cluster: &'a Cluster,
    context: &'a Context,
    judged: Judged<'a>,
    now: Moment,
}

/// What is suspect comes first, then what has a backlog, and then the order of the states.
fn urgency(it: &&Standing<'_>) -> impl Ord + use<> {
    let records = it.lag.map(|lag| lag.records);
    (
        it.is_suspect,
        it.state == PartitionState::FallingBehind,
        records != Some(0),
        Reverse(it.state),
        records,
    )
}

fn total<'a>(all: impl IntoIterator<Item = &'a Standing<'a>>) -> Option<u64> {
    all.into_iter().filter_map(|it| Some(it.lag?.records)).reduce(u64::saturating_add)
}

impl<'a> Rows<'a> {
    pub fn new(name: &'a Name, group: &'a ShareGroup, cluster: &'a Cluster, now: Moment) -> Self {
        Self {
            name,
            group,
            cluster,
            context: cluster.context(),
            judged: judge(group, cluster, now),
            now,
        }
    }

    /// `findings` are its open and recent ones.
    pub fn add_to(&self, snapshot: &mut Snapshot, store: &FindingStore, findings: &[&Finding]) {
        let verdict = self.verdict(findings);
        for standing in &self.judged.all {
            snapshot.partitions.push(self.partition(standing, verdict.catch_up_seconds));
            self.add_log(standing, &mut snapshot.topics);
        }
        snapshot.groups.push(self.group_row(store));
        if !self.judged.all.is_empty() || !verdict.members.is_empty() || verdict.health.is_trouble()
        {
            snapshot.verdicts.push(verdict);
        }
    }

    /// Those that the verdict rests on. A partition in which nothing has happened has no lag for
    /// good, and mustn't make its whole group unknown.
    fn counted(&self) -> Vec<&Standing<'a>> {
        let is_any_known = total(&self.judged.all).is_some();
        let counts =
            |it: &&Standing<'_>| !is_any_known || it.is_stale || !it.backlog.is_untouched();
        self.judged.all.iter().filter(counts).collect()
    }

    fn verdict(&self, findings: &[&Finding]) -> GroupVerdict {
        let Self { name, group, context, now, .. } = *self;
        let Judged { all, direction, troubles } = &self.judged;
        let counted = self.counted();
        let state = counted
            .iter()
            .copied()
            .max_by_key(urgency)
            .map_or(PartitionState::Unknown, |it| it.state);
        let (backlog, is_stale) = (total(all), all.iter().any(|it| it.is_stale));
        let oldest = backlog
            .map(|records| (all.iter().map(Standing::age).fold(0.0, f64::max), records == 0));
        let rates = group.course.meter.rates().filter(|_| backlog.is_some() && !is_stale);
        let is_unknown = counted.is_empty()
            || counted.iter().any(|it| {
                matches!(it.state, PartitionState::Unknown | PartitionState::Unreachable)
                    || (direction.is_none() && it.backlog.may_be_behind())
            });
        let catch_up = match direction {
            _ if is_unknown || all.iter().any(|it| it.is_suspect) => None,
            Some(Direction::Shrinking(end)) => end.map(|end| end.since(now).as_secs_f64().round()),
            _ => None,
        };
        let usual = all.iter().filter_map(|it| it.backlog.rhythm.usual()).max();

        let (gravest, current) = gravest(findings, context.wall_at(now));
        let health = match gravest.map(|it| it.severity) {
            Some(Severity::Critical) => Health::Critical,
            Some(_) => Health::Warning,
            None if !troubles.is_empty() => Health::Suspect,
            None if is_unknown || group.outcomes.doubt(context).is_some() => Health::Unknown,
            None => Health::Ok,
        };
        let told = troubles
            .iter()
            .find(|it| gravest.is_none_or(|f| f.state == State::Open && f.kind == it.subject.0));
        let Words { predicate, next_step, culprit } = match (told, gravest) {
            (Some(trouble), _) => trouble.words.clone(),
            (None, Some(finding)) => words::finding(finding, current),
            (None, None) => words::calm(state, (backlog, oldest), catch_up, usual, false),
        };

        let partial = context.policy().sees_traffic
            && (group.members.described.is_none()
                || group.members.present().any(|(_, it)| !it.is_here()));
        let (notes, members) = (self.notes(partial), self.members());
        let since = group.course.trouble.filter(|it| it.0 == health.is_trouble());
        let since =
            since.map(|it| context.wall_at(it.1)).into_iter().chain(gravest.map(|it| it.since));
        let needed = self.needed_consumers(members.len() as u64).filter(|_| !partial && !is_stale);
        GroupVerdict {
            kafka_cluster: context.cluster().clone(),
            group: name.clone(),
            r#type: Some(GroupType::Share),
            health,
            state,
            sentence: notes
                .iter()
                .fold(format!("{name} {predicate}"), |all, note| all + " " + note),
            next_step,
            since_seconds: since.min().unwrap_or(context.wall_at(now)).as_seconds(),
            finding_id: gravest.map(|it| it.id.clone()),
            culprit,
            backlog,
            lag_seconds: oldest.map(|it| it.0),
            lag_seconds_is_lower_bound: oldest.map(|it| Flag(!it.1)),
            produce_rate: rates.map(|rates| rounded(rates.produce)),
            commit_rate: rates.map(|rates| rounded(rates.commit)),
            catch_up_seconds: catch_up,
            usual_interval_seconds: usual.map(|usual| usual.as_secs_f64()),
            needed_consumers: needed,
            partition_count: all.len() as u64,
            partial,
            notes,
            members,
        }
    }

    fn notes(&self, partial: bool) -> Vec<String> {
        let (all, sees_traffic) = (&self.judged.all, self.context.policy().sees_traffic);
        let withheld = all.iter().filter(|it| it.backlog.is_withheld).count() as u64;
        let is_unread = !all.is_empty() && withheld == 0 && total(all).is_none();
        let is_limit_unknown = sees_traffic && self.group.outcomes.limit(self.context).is_none();
        let notes = [
            (withheld > 0).then(|| {
                format!(
                    "The broker gives no lag for {}, as before the first acknowledgement there, and before Kafka 4.2.",
                    count(withheld, "partition")
                )
            }),
            (is_unread && sees_traffic).then(|| "Only a probe on lagtap's own connection can read a share group's lag.".into()),
            self.group.outcomes.doubt(self.context).or_else(|| {
                is_limit_unknown.then(|| "Its delivery limit isn't known, so records that reach it go unnoticed.".into())
            }),
            partial.then(|| "This covers only the members that this lagtap sees.".into()),
        ];
        notes.into_iter().flatten().collect()
    }

    fn needed_consumers(&self, present: u64) -> Option<u64> {
        let (all, course) = (&self.judged.all, &self.group.course);
        let backlog = total(all)?;
        let is_stuck = all.iter().any(|it| it.is_suspect && !it.holders.is_empty());
        match (course.meter.rates().map(|rates| rates.produce), course.pace) {
            (Some(0.0), _) if backlog == 0 => Some(0),
            (None, _) if backlog == 0 || present > 0 => None,
            (Some(produce), Some(pace)) if !is_stuck => {
                let within = all
                    .iter()
                    .filter_map(|it| it.backlog.lag_target)
                    .min()
                    .unwrap_or(CLEARS_WITHIN);
                let owed = total(all.iter().filter(|it| it.backlog.may_be_behind())).unwrap_or(0);
                let load = produce + owed as f64 / within.as_secs_f64();
                let members_for = |load: f64| ((load / pace).ceil() as u64).clamp(1, MAX_MEMBERS);
                Some(without_flapping(present, load, members_for))
            }
            _ => Some(present.max(1)),
        }
    }

    /// Members that share a partition each have an even part of its backlog.
    fn members(&self) -> Vec<MemberRow> {
        let mut held = BTreeMap::<&Name, Vec<(&Standing<'_>, Option<u64>)>>::new();
        for standing in self.counted() {
            for (index, (id, _)) in (0..).zip(&standing.holders) {
                let part = |records: u64| {
                    records.saturating_sub(index).div_ceil(standing.holders.len() as u64)
                };
                held.entry(id)
                    .or_default()
                    .push((standing, standing.lag.map(|it| part(it.records))));
            }
        }
        let members = self.group.members.present().filter(|(_, it)| covers(it, self.context));
        let mut rows = Vec::from_iter(members.map(|(id, member)| {
            let held = held.remove(id).unwrap_or_default();
            let worst = held.iter().map(|it| it.0).max_by_key(urgency);
            MemberRow {
                client_id: member.client_id.clone(),
                member_id: Some(id.clone()),
                host: member.host.clone(),
                partitions: member.partitions.len() as u64,
                backlog: worst.map_or(Some(0), |_| {
                    held.iter().filter_map(|it| it.1).reduce(u64::saturating_add)
                }),
                commit_rate: None,
                state: worst.map_or(PartitionState::CaughtUp, |it| it.state),
            }
        }));
        rows.sort_by(|a, b| a.client_id.cmp(&b.client_id));
        rows
    }

    fn partition(&self, it: &Standing<'_>, catch_up: Option<f64>) -> PartitionRow {
        let (backlog, holder, context) = (it.backlog, it.holder(), self.context);
        let rates = backlog.meter.rates().filter(|_| it.lag.is_some() && !it.is_stale);
        let since = if backlog.state.0 == it.state { backlog.state.1 } else { self.now };
        let open = self.group.open.keys().filter(|(_, key)| key.as_ref() == Some(it.key));
        PartitionRow {
            kafka_cluster: context.cluster().clone(),
            group: self.name.clone(),
            topic: it.key.0.clone(),
            partition: it.key.1,
            client_id: holder.map(|(_, member)| member.client_id.clone()),
            member_id: holder.map(|(id, _)| id.clone()),
            member_host: holder.map(|(_, member)| member.host.clone()),
            consumer: match it.holders.iter().any(|(_, member)| member.is_here()) {
                true => ConsumerState::Present,
                false if it.holders.is_empty() => ConsumerState::Gone,
                false => ConsumerState::Elsewhere,
            },
            state: it.state,
            state_since_seconds: context.wall_at(since).as_seconds(),
            lag_records: it.lag.map(|lag| lag.records),
            lag_seconds: it.lag.map(|lag| (lag.age * 1000.0).floor() / 1000.0),
            lag_seconds_is_lower_bound: it.lag.map(|lag| Flag(lag.records > 0)),
            stale: Flag(it.is_stale),
            produce_rate: rates.map(|rates| rounded(rates.produce)),
            commit_rate: rates.map(|rates| rounded(rates.commit)),
            catch_up_seconds: catch_up.filter(|_| it.state == PartitionState::CatchingUp),
            assigned_timestamp_seconds: Some(backlog.assigned.map_or(0.0, |at| at.as_seconds())),
            log: log_figures(&backlog.log, self.now),
            finding_active: open.map(|&(kind, _)| kind).collect(),
            // These need a commit or a position.
            committed_offset: None,
            position_offset: None,
            lag_offsets: None,
            unfetched_offsets: None,
            uncommitted_offsets: None,
            deleted_offsets: None,
            lag_bytes: None,
            unfetched_seconds: None,
            unfetched_seconds_is_lower_bound: None,
            held_offsets: None,
            compaction_detected: None,
            retention_detected: None,
            retention_headroom_seconds: None,
            paused: None,
            last_commit_timestamp_seconds: None,
        }
    }

    /// Unless another group has shown it already.
    fn add_log(&self, it: &Standing<'_>, topics: &mut Vec<TopicRow>) {
        let (cluster, (topic, partition)) = (self.context.cluster(), it.key);
        let found =
            topics.binary_search_by_key(&(cluster, topic), |row| (&row.kafka_cluster, &row.topic));
        let index = found.unwrap_or_else(|index| {
            let count =
                self.cluster.topics().by_name().get(topic).and_then(|it| it.partition_count());
            let (kafka_cluster, topic, partition_count) =
                (cluster.clone(), topic.clone(), count.map(|it| it as u64));
            topics.insert(
                index,
                TopicRow { kafka_cluster, topic, partition_count, logs: Vec::new() },
            );
            index
        });
        let logs = &mut topics[index].logs;
        if let Err(index) = logs.binary_search_by_key(partition, |log| log.0) {
            logs.insert(index, (*partition, log_figures(&it.backlog.log, self.now)));
        }
    }

    fn group_row(&self, store: &FindingStore) -> GroupRow {
        let consumers = self.group.members.present().filter_map(|(_, member)| {
            let Presence::Here { connection, .. } = member.presence else { return None };
            let (software, version) =
                self.context.connections().software(connection).cloned().unwrap_or_default();
            Some(ConsumerInfo {
                client_id: member.client_id.clone(),
                protocol: GroupType::Share.name(),
                software,
                version,
            })
        });
        let outcomes = &self.group.outcomes;
        let doubt = outcomes.doubt(self.context).or(outcomes.unfollowed.map(String::from));
        GroupRow {
            kafka_cluster: self.context.cluster().clone(),
            group: self.name.clone(),
            state: None,
            members: None,
            rebalances: None,
            commits: Vec::new(),
            consumers: Vec::from_iter(BTreeSet::from_iter(consumers)),
            topics: Vec::new(),
            findings: finding_counts(store, self.name),
            delays: GroupDelays::default(),
            share: Some(ShareFigures { topics: outcomes.totals.clone(), doubt }),
        }
    }
}
