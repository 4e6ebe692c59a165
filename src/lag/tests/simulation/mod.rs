//! Seeded random histories of a consumer group: silence when it is correct, and the right finding
//! when it has a bug. `HISTORIES` sets how many, and `SEED` the first.

mod application;
mod bugs;
mod bystanders;
mod history;
mod record;
mod truth;

use std::ops::Range;

use self::{history::History, record::Record};
use crate::types::finding::Kind;

/// The histories among the first 10,000 whose bug isn't named. docs/accuracy.md says why.
const KNOWN_MISSES: [u64; 3] = [3161, 5345, 9921];

/// The kinds that have a simulated bug. A further one would give every seed another history.
const BUGS: [Kind; 22] = {
    use Kind::*;
    [
        CommitGap,
        ConsumerStall,
        GhostLag,
        RetentionLoss,
        CommitSkip,
        CommitPastEnd,
        CommitRewind,
        CommitOffByOne,
        CommitRejected,
        CommitNotOwner,
        OffsetExpired,
        UncommittedAtExit,
        StartMismatch,
        ExternalCommit,
        RequestRefused,
        TransactionStall,
        StartSkip,
        LogTruncated,
        DuplicateConsumer,
        JoinRefused,
        RebalanceStuck,
        RebalanceLoop,
    ]
};

fn number(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |n| n.parse().expect(name))
}

fn seeds() -> Range<u64> {
    let first = number("SEED", 0);
    first..first + number("HISTORIES", 140)
}

#[test]
fn correct_consumers_get_no_false_finding() {
    let (mut misjudged, mut commits, mut disturbances, mut figures) = (Vec::new(), 0, 0, 0);
    let mut record = Record::create("correct");
    // An aborted batch that was sampled before the isolation level was known, a late reading of a
    // commit that was made out of sight, and a first fetch that came before its assignment was known.
    // Then a commit past aborted records after a restart, the same in a response that is still
    // passing, a backlog that grew while lagtap was frozen, and one that had begun to shrink.
    let rare = [535, 4544, 6959, 2396, 29899, 9139, 6308];
    let rare = rare.into_iter().filter(|seed| !seeds().contains(seed));
    for seed in seeds().chain(rare) {
        let history = History::play(seed, None);
        record.add(seed, &history);
        let History { truth, world, .. } = &history;
        let of_partitions = history.findings().filter(|found| !truth.allows(found, world));
        let of_groups = history.group_findings().filter(|it| !truth.allows_of_group(it, world));
        if let Some(found) = of_partitions.chain(of_groups).next() {
            println!("SEED={seed} {:?}: {found:?}", history.style);
            misjudged.push(seed);
        }
        commits += history.commits;
        disturbances += history.disturbances;
        figures += history.truth.checked;
    }
    println!(
        "a false finding in {} of {} histories, with {commits} commits, {disturbances} \
         disturbances and {figures} time lags checked",
        misjudged.len(),
        seeds().count()
    );
    assert_eq!(misjudged, [0; 0]);
    assert!(disturbances > seeds().count() as u64 && commits > disturbances && figures > 0);
}

#[test]
fn an_injected_bug_is_found() {
    let mut missed = Vec::new();
    let mut record = Record::create("buggy");
    for seed in seeds() {
        let bug = BUGS[seed as usize % BUGS.len()];
        let history = History::play(seed, Some(bug));
        record.add(seed, &history);
        // A gap that comes due during a pause opens as a stall, and stays one.
        let names_it = |kind| kind == bug || (bug, kind) == (Kind::CommitGap, Kind::ConsumerStall);
        let of_groups = history.group_findings().map(|found| found.kind);
        let found = Vec::from_iter(history.findings().map(|found| found.kind).chain(of_groups));
        if !found.iter().copied().any(names_it) {
            println!("SEED={seed} {:?}: no {bug} among {found:?}", history.style);
            missed.push(seed);
        }
    }
    println!(
        "the bug was found in {} of {} histories",
        seeds().count() - missed.len(),
        seeds().count()
    );
    assert_eq!(missed, Vec::from_iter(seeds().filter(|seed| KNOWN_MISSES.contains(seed))));
}
