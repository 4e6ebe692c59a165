//! Counts about lagtap itself, kept by the relay and the prober and read by a scrape.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

/// Kafka's API keys end below 100. Any other key is counted in the last place.
pub const API_KEYS: usize = 128;

#[derive(Debug)]
pub struct Counters {
    /// Client connections that are open now.
    pub connections: AtomicU64,
    /// Those of them that pass through unread: TLS in intercept mode, or not Kafka at all.
    pub unobserved_connections: AtomicU64,
    pub bytes_to_broker: AtomicU64,
    pub bytes_to_client: AtomicU64,
    /// Client requests by API key.
    pub requests: [AtomicU64; API_KEYS],
    /// Requests that lagtap made for a round of probes, by `[via, api, result]`.
    pub probes: Tally<3>,
    /// By `[reason]`.
    pub observation_errors: Tally<1>,
    /// Connections that lagtap itself refused or closed, by `[reason]`.
    pub connection_errors: Tally<1>,
    /// By the `[option]` that sets the limit. The lag core's own are in the snapshot.
    pub limits_passed: Tally<1>,
}

impl Default for Counters {
    fn default() -> Self {
        Self {
            connections: AtomicU64::default(),
            unobserved_connections: AtomicU64::default(),
            bytes_to_broker: AtomicU64::default(),
            bytes_to_client: AtomicU64::default(),
            requests: std::array::from_fn(|_| AtomicU64::default()),
            probes: Tally::default(),
            observation_errors: Tally::default(),
            connection_errors: Tally::default(),
            limits_passed: Tally::default(),
        }
    }
}

impl Counters {
    pub fn count_request(&self, api_key: i16) {
        let index = usize::try_from(api_key).map_or(API_KEYS - 1, |key| key.min(API_KEYS - 1));
        self.requests[index].fetch_add(1, Relaxed);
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
