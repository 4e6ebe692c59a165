//! Merges the audit logs of any number of lagtaps into one account of each group.
//!
//! Lines may come in any order and more than once. Each is folded into sums, sets of ranges and a
//! bounded sample as it is read, and all that depends on order is worked out at the end.

mod blocks;
mod clients;
mod commits;
mod findings;
mod first_release;
mod gaps;
mod generations;
mod group;
pub mod input;
pub mod line;
mod offsets;
mod partition;
mod rebalances;
mod share;
#[cfg(test)]
mod tests;
mod unwrap;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    hash::BuildHasher,
};

use jiff::Timestamp;
use rangemap::RangeSet;
use serde::Deserialize;

use self::{
    group::Group,
    line::{Line, LineType, Selection, When},
};
use crate::{
    report::{
        audit::{AuditReport, Input, Log, Period},
        conclusion, words,
    },
    types::{finding::SCHEMA, observation::Name},
};

/// The version of the report's JSON.
const REPORT_SCHEMA: u32 = 1;

/// Enough to recognise a name that was misspelt.
const MAX_OTHER_GROUPS: usize = 50;

/// Groups, their partitions and their clients together, each of which takes a few KiB.
const MAX_SIZE: usize = 250_000;

#[derive(Default)]
pub struct Merge {
    selection: Selection,
    groups: BTreeMap<(Name, Name), Group>,
    /// Of all groups.
    partitions_and_clients: usize,
    lagtaps: BTreeMap<Name, Lagtap>,
    /// Hashes of the lines that have no number to be recognised by.
    unnumbered: HashSet<u64>,
    period: Option<Period>,
    input: Input,
    /// The one that is being read.
    file: Option<Name>,
}

/// One lagtap process.
#[derive(Default)]
struct Lagtap {
    /// The numbers of the lines that were read. A whole log is one range.
    read: RangeSet<u64>,
    /// The last number before the period, and the first after it.
    before: Option<u64>,
    after: Option<u64>,
    dropped: u64,
    files: BTreeSet<Name>,
}

impl Lagtap {
    /// The lines of the period that it wrote, or tried to, and that no log has.
    fn missing(&self) -> u64 {
        let last = self.read.last().map_or(0, |range| range.end);
        let period = self.before.unwrap_or(0)..self.after.unwrap_or(last);
        let gaps = (!period.is_empty())
            .then(|| self.read.gaps(&period).map(|gap| gap.end - gap.start).sum());
        self.dropped.max(gaps.unwrap_or(0))
    }
}

/// What a line of any type and any schema has.
#[derive(Deserialize)]
struct Head {
    #[serde(rename = "type")]
    of_type: LineType,
    schema: u32,
    #[serde(rename = "time")]
    _time: Timestamp,
}

impl Merge {
    pub fn new(selection: Selection) -> Self {
        Self { selection, ..Self::default() }
    }

    /// Returns whether `text` begins with an audit line. What follows that is ignored.
    pub fn add(&mut self, text: &[u8]) -> bool {
        self.add_first(text).is_some()
    }

    /// Returns the length of the audit line that `text` begins with, if it does.
    fn add_first(&mut self, text: &[u8]) -> Option<usize> {
        let mut lines = serde_json::Deserializer::from_slice(text).into_iter::<Line>();
        if let Some(Ok(line @ Line { schema: SCHEMA, .. })) = lines.next() {
            self.take(&line);
            return Some(lines.byte_offset());
        }
        let mut heads = serde_json::Deserializer::from_slice(text).into_iter::<Head>();
        match heads.next()?.ok()? {
            head if head.schema > SCHEMA => self.input.newer_lines += 1,
            Head { of_type: LineType::Other, .. } => self.input.other_lines += 1,
            _ => return None,
        }
        Some(heads.byte_offset())
    }

    fn skip(&mut self, is_damaged: bool) {
        match is_damaged {
            true => self.input.damaged_lines += 1,
            false => self.input.other_lines += 1,
        }
    }

    fn begin_file(&mut self, name: Name) {
        self.file = Some(name);
        self.input.files += 1;
    }

    fn unreadable(&mut self, problem: String) {
        self.input.unreadable.push(problem);
    }

    fn size(&self) -> usize {
        self.groups.len() + self.partitions_and_clients
    }

    fn take(&mut self, line: &Line) {
        let when = match self.selection {
            Selection { since: Some(since), .. } if line.time < since => When::Before,
            Selection { until: Some(until), .. } if line.time >= until => When::After,
            _ => When::Within,
        };
        self.input.audit_lines += 1;
        if !self.is_new(line, when) {
            self.input.duplicate_lines += 1;
            return;
        }
        match line.instance {
            Some(_) => self.distribute(line, when),
            None => first_release::convert(line.clone())
                .iter()
                .for_each(|line| self.distribute(line, when)),
        }
    }

    fn distribute(&mut self, line: &Line, when: When) {
        if when == When::Within {
            let began = line.since.filter(|_| line.of_type == LineType::Delivery);
            Period::extend(&mut self.period, began.unwrap_or(line.time), line.time);
        }
        if line.of_type == LineType::Dropped && when == When::Within {
            let lines = line.lines.unwrap_or(1);
            self.input.dropped_lines = self.input.dropped_lines.saturating_add(lines);
            let lagtap = self.lagtaps.entry(line.instance.clone().unwrap_or_default()).or_default();
            lagtap.dropped = lagtap.dropped.saturating_add(lines);
        }
        let Some(name) = &line.group else { return };
        if self.selection.groups.as_ref().is_none_or(|it| it.is_match(name)) {
            let group = self.groups.entry((line.kafka_cluster.clone(), name.clone())).or_default();
            let before = group.size();
            group.add(line, when, &self.selection);
            self.partitions_and_clients += group.size() - before;
        } else if self.input.other_groups.len() < MAX_OTHER_GROUPS {
            self.input.other_groups.insert(name.clone());
        }
    }

    fn is_new(&mut self, line: &Line, when: When) -> bool {
        let Some((instance, seq)) = line.instance.clone().zip(line.seq.filter(|&it| it < u64::MAX))
        else {
            let hash = self.unnumbered.hasher().hash_one(format!("{line:?}"));
            return self.unnumbered.insert(hash);
        };
        let lagtap = self.lagtaps.entry(instance).or_default();
        match when {
            When::Before => lagtap.before = lagtap.before.max(Some(seq)),
            When::After => lagtap.after = Some(lagtap.after.map_or(seq, |it| it.min(seq))),
            When::Within => {}
        }
        lagtap.files.extend(self.file.clone());
        let is_new = !lagtap.read.contains(&seq);
        lagtap.read.insert(seq..seq + 1);
        is_new
    }

    pub fn finish(mut self) -> AuditReport {
        let Selection { since, until, .. } = self.selection;
        let period = self.period.map(|seen| Period {
            since: since.unwrap_or(seen.since),
            until: until.unwrap_or(seen.until),
        });
        let missing = |instance: &str| self.lagtaps.get(instance).map_or(0, Lagtap::missing);
        self.input.lagtaps = self.lagtaps.keys().filter(|name| !name.is_empty()).count();
        self.input.missing_lines =
            self.lagtaps.values().map(Lagtap::missing).fold(0, u64::saturating_add);
        let no_match = (self.selection.groups.is_some() && self.groups.is_empty())
            .then_some(&self.selection.groups_option);
        let reports = self
            .groups
            .into_iter()
            .filter_map(|(names, group)| group.report(names, period, &missing));
        let mut groups: Vec<_> = reports.collect();
        groups.iter_mut().for_each(|group| conclusion::conclude(group, &self.selection.fail_on));
        groups.sort_by_cached_key(|group| std::cmp::Reverse(group.gravity()));

        let logs = self.lagtaps.into_iter().filter(|(_, it)| !it.files.is_empty());
        self.input.logs = logs.map(|(instance, it)| Log { instance, files: it.files }).collect();
        let no_group = groups.is_empty().then(|| match no_match {
            Some(pattern) => format!(
                "No group in the logs matches --groups {pattern}. {}",
                words::groups_there_are(&self.input)
            ),
            None if since.or(until).is_some() => {
                "No line about a group lies between --since and --until.".into()
            }
            None => "No consumer group is in these logs.".into(),
        });
        let (verdict, exit_status) =
            conclusion::verdict(&groups, &self.input, no_group, &self.selection.fail_on);
        AuditReport {
            schema: REPORT_SCHEMA,
            verdict,
            exit_status,
            period,
            input: self.input,
            groups,
        }
    }
}
