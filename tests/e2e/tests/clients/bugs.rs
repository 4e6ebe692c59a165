//! The programs' bugs, and the finding that each must get.

use std::ops::Range;

use lagtap_e2e::{eventually_eq, holds_for, now_ms};

use crate::Client;
use crate::log::Log;
use crate::stage::{GRACE, STALL_AFTER, Stage};

#[derive(Clone, Copy, PartialEq)]
pub enum Bug {
    CommitLast,
    StopCommitting,
    CommitAhead,
    LateCommit,
    Pause,
    Skip,
    Overstay,
}

pub struct Facts {
    behaviour: &'static str,
    pub in_words: &'static str,
    /// What the program prints last about the first twenty records.
    cue: &'static str,
    pub kind: &'static str,
    range: Range<i64>,
    committed: i64,
}

impl Bug {
    pub fn facts(self) -> Facts {
        #[rustfmt::skip]
        let (behaviour, in_words, cue, kind, range, committed) = match self {
            Self::CommitLast => ("commit-last", "commits the offset it read", "commit 0 19", "commit_off_by_one", 19..20, 19),
            Self::StopCommitting => ("stop-committing", "stops committing", "commit 0 20", "commit_gap", 20..40, 20),
            Self::CommitAhead => ("commit-ahead", "commits too far", "commit 0 1020", "commit_past_end", 20..1020, 1020),
            Self::LateCommit => ("late-commit", "commits out of order", "commit 0 10", "commit_rewind", 10..20, 10),
            Self::Pause => ("pause", "never resumes", "paused 0", "consumer_stall", 20..40, 20),
            Self::Skip => ("skip", "seeks past records", "paused 0", "commit_skip", 20..35, 40),
            Self::Overstay => ("overstay", "is evicted at work", "rejected 0 20", "commit_rejected", 19..20, 19),
        };
        Facts { behaviour, in_words, cue, kind, range, committed }
    }

    /// Plays the bug, and requires exactly its finding and the broker's lag.
    pub fn is_found(self, stage: &Stage, client: &Client) {
        let facts = self.facts();
        // It takes two resting places to tell this from a commit that is merely late.
        let partitions: &[i32] = if self == Self::CommitLast { &[0, 1] } else { &[0] };
        let mut log = Log::new(client.broker, facts.behaviour);
        partitions.iter().for_each(|&partition| log.write(partition, 20));
        let consumer = stage.start(client, &log, facts.behaviour);
        consumer.await_line(facts.cue);
        if matches!(self, Self::Pause | Self::Skip) {
            // Or a fetch that is still open would bring the next records.
            stage.await_figures(&log, 0, &[("paused", 1)]);
        }
        let before_writing = now_ms();
        if matches!(self, Self::Pause | Self::Skip | Self::StopCommitting) {
            log.write(0, 20);
        }

        let warnings = || {
            let mut findings = stage.findings(&log);
            findings.retain(|finding| finding.severity != "info");
            findings.sort_by_key(|finding| finding.partition);
            Vec::from_iter(findings.iter().map(|it| (it.partition, it.kind.clone(), it.range())))
        };
        let on = |&partition: &i32| (partition, facts.kind.to_owned(), facts.range.clone());
        let expected = Vec::from_iter(partitions.iter().map(on));
        // What is left behind by a consumer that gave up is a stall as well, in time.
        let warnings = || {
            let mut warnings = warnings();
            warnings.retain(|(_, kind, _)| self != Self::Overstay || kind != "consumer_stall");
            warnings
        };
        eventually_eq("the finding", expected.clone(), warnings);
        holds_for(GRACE, "no other finding", || warnings() == expected);

        eventually_eq("the broker's commit", Some(facts.committed), || log.committed(0));
        // A commit beyond the end has no lag, not a healthy 0.
        let lag = Some(log.end(0) - facts.committed).filter(|&lag| lag >= 0);
        eventually_eq("the commit and the lag", [Some(facts.committed), lag], || {
            let row = stage.lagtap.partition(&log.group, &log.topic, 0);
            [row.int("committed_offset"), row.int("lag_offsets")]
        });

        if matches!(self, Self::Pause | Self::StopCommitting) {
            // Without a record's own time, the moment when lagtap first knew of it stands in.
            let guessed = i64::from(!client.broker.has_timestamps());
            let figures = [("lag_records", 20), ("lag_seconds_is_lower_bound", guessed)];
            let row = stage.lagtap.await_figures(&log.group, &log.topic, 0, &figures);
            let at_most = (now_ms() - before_writing) as f64 / 1000.0;
            let age = row.number("lag_seconds").unwrap();
            assert!((STALL_AFTER.as_secs_f64()..=at_most).contains(&age), "{age} s of {at_most} s");
        }
    }
}
