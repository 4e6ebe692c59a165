//! A lagtap in front of a scripted broker.

use std::net::SocketAddr;

use super::{Broker, Consumer, Pair, frames};
use crate::{Lagtap, Launch};

/// One broker, lagtap with these options in front of it, and a connection through both.
pub fn connected(options: &[&str]) -> (Broker, Lagtap, Pair) {
    let broker = Broker::start(1);
    let lagtap = Launch::new(&broker).options(options).start();
    let pair = lagtap.connect(&broker);
    (broker, lagtap, pair)
}

impl Launch {
    pub fn new(broker: &Broker) -> Self {
        Self::towards(&broker.address.to_string())
    }
}

impl Lagtap {
    /// `lagtap proxy` with these further options, which are split at spaces.
    #[track_caller]
    pub fn before(broker: &Broker, options: &str) -> Self {
        Self::serve(&mut Self::command_line(&format!("proxy {} {options}", broker.options())))
    }

    pub fn consumer<'a>(&self, broker: &'a Broker, group: &'a str) -> Consumer<'a> {
        Consumer::connect(&self.bootstrap(), broker, group)
    }

    #[track_caller]
    pub fn connect(&self, broker: &Broker) -> Pair {
        Pair::open(self.bootstrap_address(), broker)
    }

    /// The addresses that a client is given when `broker` lists `nodes`.
    #[track_caller]
    pub fn advertised(&self, broker: &Broker, nodes: &[frames::Node]) -> Vec<SocketAddr> {
        let answer = self.connect(broker).play(&frames::metadata(12, nodes));
        let socket = |(_, host, port): frames::Node| SocketAddr::new(host.parse().unwrap(), port);
        frames::brokers(12, &answer).into_iter().map(socket).collect()
    }

    /// Commits through `pair`, and sees that lagtap has read it.
    #[track_caller]
    pub fn assert_observes(&self, pair: &Pair, offset: i64) {
        pair.passes(&frames::stored(5, offset - 10, 1));
        pair.passes(&frames::fetch(11, offset - 10, frames::batches(offset - 10, 1, 100), None));
        pair.passes(&frames::commit(offset, 1));
        self.await_metric("lagtap_committed_offset", &[("partition", "0")], offset as usize);
    }

    #[track_caller]
    pub fn assert_no_findings(&self) {
        let found = self.metrics_named("lagtap_findings_total");
        assert!(found.0.iter().all(|sample| sample.labels["severity"] == "info"), "{found:?}");
    }

    /// The most that was ever resident, in bytes.
    #[cfg(target_os = "linux")]
    pub fn peak_memory(&self) -> usize {
        crate::usage::memory(self, "VmHWM") as usize * 1024
    }
}
