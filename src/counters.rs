//! Counts about lagtap itself, kept by the relay and the prober and read by a scrape.

use std::{
    array::from_fn,
    collections::BTreeMap,
    sync::{
        Mutex, OnceLock, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

/// Kafka's API keys end below 100, and its versions below 20. Any other is counted as "other".
const API_KEYS: usize = 128;
const API_VERSIONS: usize = 32;

#[derive(Debug, Default)]
pub struct Counters {
    /// Client connections that are open now.
    pub connections: AtomicU64,
    /// Those of them that pass through unread: TLS in intercept mode, or not Kafka at all.
    pub unobserved_connections: AtomicU64,
    pub bytes_to_broker: AtomicU64,
    pub bytes_to_client: AtomicU64,
    pub requests: Requests,
    /// Requests that lagtap made for a round of probes, by `[via, api, result]`.
    pub probes: Tally<3>,
    /// By `[reason]`.
    pub observation_errors: Tally<1>,
    /// Connections that lagtap itself refused or closed, by `[reason]`.
    pub connection_errors: Tally<1>,
    /// By the `[option]` that sets the limit. The lag core's own are in the snapshot.
    pub limits_passed: Tally<1>,
}

/// Client requests by API key and version. A key's row is made when the key is first seen.
#[derive(Debug)]
pub struct Requests([OnceLock<Box<[AtomicU64; API_VERSIONS + 1]>>; API_KEYS + 1]);

/// `None` stands for every key or version that is out of range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestCount {
    pub key: Option<i16>,
    pub version: Option<i16>,
    pub count: u64,
}

impl Default for Requests {
    fn default() -> Self {
        Self(from_fn(|_| OnceLock::new()))
    }
}

impl Requests {
    pub fn count(&self, key: i16, version: i16) {
        let place = |value: i16, other: usize| usize::try_from(value).unwrap_or(other).min(other);
        let row = self.0[place(key, API_KEYS)].get_or_init(|| from_fn(|_| 0.into()).into());
        row[place(version, API_VERSIONS)].fetch_add(1, Relaxed);
    }

    /// The counts above zero, in order of key and version.
    pub fn read(&self) -> Vec<RequestCount> {
        let label = |place: usize, other: usize| (place < other).then_some(place as i16);
        let rows = self.0.iter().enumerate().filter_map(|(key, row)| Some((key, row.get()?)));
        let counts = rows.flat_map(|(key, row)| {
            row.iter().enumerate().map(move |(version, count)| RequestCount {
                key: label(key, API_KEYS),
                version: label(version, API_VERSIONS),
                count: count.load(Relaxed),
            })
        });
        counts.filter(|found| found.count > 0).collect()
    }
}

/// Counts of rare events. The labels are static, so traffic can't make it grow.
#[derive(Debug, Default)]
pub struct Tally<const LABELS: usize>(Mutex<BTreeMap<[&'static str; LABELS], u64>>);

impl<const LABELS: usize> Tally<LABELS> {
    /// Returns whether this was the first, which is the one worth a line in the log.
    pub fn count(&self, labels: [&'static str; LABELS]) -> bool {
        let mut counts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let count = counts.entry(labels).or_default();
        *count += 1;
        *count == 1
    }

    pub fn read(&self) -> BTreeMap<[&'static str; LABELS], u64> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_out_of_range_share_a_count_and_unused_counts_are_left_out() {
        let requests = Requests::default();
        for (key, version) in [(1, 31), (1, 4), (1, 4), (1, 32), (1, -1), (128, 0), (-5, 0)] {
            requests.count(key, version);
        }
        let found: Vec<_> = requests.read().iter().map(|r| (r.key, r.version, r.count)).collect();
        let fetch = Some(1);
        assert_eq!(
            found,
            [(fetch, Some(4), 2), (fetch, Some(31), 1), (fetch, None, 2), (None, Some(0), 2)]
        );
    }
}
