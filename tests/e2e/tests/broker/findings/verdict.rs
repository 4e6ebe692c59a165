//! Compares what lagtap found with what the application logged.

use std::ops::Range;
use std::time::Duration;

use lagtap_e2e::{Finding, Lagtap, Record, eventually_eq, holds_for};

/// A lasting finding waits for the commit to be read again, so these probe often.
pub const QUICK: &[&str] = &["--stall-after", "4s", "--probe-interval", "300ms"];

/// For a story whose healthy steps must not count as a stall, even on a loaded machine.
pub const PATIENT: &[&str] = &["--stall-after", "10s", "--probe-interval", "300ms"];

/// For a story in which the consumer stops fetching.
pub const NOTICE_PAUSES: &[&str] = &["--pause-age", "1s"];

/// Several rounds of probes, in which a second finding would follow the first.
const AFTERMATH: Duration = Duration::from_secs(2);

/// Waits until these are all the findings, of any severity, and stay so. Gives them, sorted by kind.
#[track_caller]
pub fn assert_exactly(lagtap: &Lagtap, expected: &[(&str, Range<i64>)]) -> Vec<Finding> {
    settle(expected, || lagtap.findings())
}

/// Waits until the open findings about groups are of this kind, with these values of `evidence`.
#[track_caller]
pub fn await_for_group(lagtap: &Lagtap, kind: &str, evidence: &str, values: &[&str]) {
    let expected = Vec::from_iter(values.iter().map(|&value| (kind.to_owned(), value.into())));
    eventually_eq("the findings about groups", expected, || lagtap.group_findings(evidence));
}

/// The same, leaving out what is only `info`.
#[track_caller]
pub fn assert_warnings(lagtap: &Lagtap, expected: &[(&str, Range<i64>)]) -> Vec<Finding> {
    settle(expected, || lagtap.warnings())
}

#[track_caller]
fn settle(expected: &[(&str, Range<i64>)], read: impl Fn() -> Vec<Finding>) -> Vec<Finding> {
    let expected: Vec<_> =
        expected.iter().map(|(kind, range)| (kind.to_string(), range.clone())).collect();
    let sorted = || {
        let mut findings = read();
        findings.sort_by_key(|finding| (finding.kind.clone(), finding.partition));
        findings
    };
    let outline = || -> Vec<_> { sorted().iter().map(|f| (f.kind.clone(), f.range())).collect() };
    eventually_eq("the findings", expected.clone(), outline);
    holds_for(AFTERMATH, &format!("only {expected:?}"), || outline() == expected);
    sorted()
}

/// There is no finding so far, of any severity, unless it is of this kind.
#[track_caller]
pub fn assert_nothing_but(lagtap: &Lagtap, kind: &str) {
    let mut findings = lagtap.findings();
    findings.retain(|finding| finding.kind != kind);
    assert_eq!(findings, []);
    assert_eq!(lagtap.json("/api/v1/findings")["group_findings"], serde_json::json!([]));
}

/// Waits until no finding is open.
#[track_caller]
pub fn await_resolved(lagtap: &Lagtap) {
    eventually_eq("the open findings", Vec::new(), || {
        lagtap.findings().into_iter().filter(|finding| finding.state == "open").collect()
    });
}

/// From the first of these records to just past the last.
pub fn span(records: &[Record]) -> Range<i64> {
    records[0].offset..records[records.len() - 1].offset + 1
}

/// The one stretch of offsets that is missing from a log.
#[track_caller]
pub fn missing(log: &[Record]) -> Range<i64> {
    let between = log.windows(2).map(|pair| pair[0].offset + 1..pair[1].offset);
    let holes: Vec<_> = between.filter(|hole| !hole.is_empty()).collect();
    assert_eq!(holes.len(), 1, "{holes:?}");
    holes[0].clone()
}
