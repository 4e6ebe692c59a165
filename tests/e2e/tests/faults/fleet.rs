//! A cluster of the test's own, and what can befall its brokers.

use std::time::Duration;

use lagtap_e2e::load::{Clients, NEVER_BOOTSTRAP_AGAIN, PARTITIONS};
use lagtap_e2e::stage::Stage;
use lagtap_e2e::{Cluster, Ports, eventually, holds_for};

use crate::cable::{Cable, Frame};

/// The broker that changes its address. From the first time on, it is behind a [`Cable`].
pub const WANDERER: i32 = 2;
pub const BROKERS: [i32; 3] = [WANDERER, 1001, 100_000];

/// The broker that is added. It listens on IPv6.
pub const NEWCOMER: i32 = i32::MAX;

/// Its partitions' leaders are the coordinators.
const OFFSETS: &str = "__consumer_offsets";

/// They give up on a silent broker sooner than the usual 30 s and 60 s.
pub const IMPATIENT: Clients = Clients {
    java: &[NEVER_BOOTSTRAP_AGAIN, ("request.timeout.ms", "6000")],
    librdkafka: Some(&[NEVER_BOOTSTRAP_AGAIN, ("socket.timeout.ms", "6000")]),
};

const PAST_IMPATIENCE: Duration = Duration::from_secs(8);

pub struct Fleet {
    pub kafka: Cluster,
    /// Those of the loads.
    topics: Vec<String>,
    /// Once it has moved: where it is advertised, and its ports.
    wanderer: Option<(&'static str, Ports)>,
    cable: Cable,
    newcomer: Ports,
}

/// A broker's listeners: bound on `host`, with the plaintext one advertised as `advertised`.
fn listeners(host: &str, ports: &Ports, advertised: &str) -> [(&'static str, String); 2] {
    let others = format!("sasl://{},INTERNAL://{}", ports.address(1), ports.address(2));
    [
        ("listeners", format!("plaintext://{host}:{},{others}", ports.port(0))),
        ("advertised.listeners", format!("plaintext://{advertised},{others}")),
    ]
}

impl Fleet {
    pub fn start() -> Self {
        let properties = [("fetch.max.bytes", "209715200")];
        let kafka = Cluster::builder().brokers(&BROKERS).secured().properties(&properties).start();
        let (topics, cable) = (Vec::new(), Cable::default());
        Self { kafka, topics, wanderer: None, cable, newcomer: Ports::reserve(3) }
    }

    pub fn carry(&mut self, stage: &Stage) {
        self.topics.push(stage.topic.to_string());
    }

    /// Starts a broker, and waits until it has caught up.
    fn start_broker(&mut self, id: i32) {
        let listeners = match (id, &self.wanderer) {
            (WANDERER, Some((host, ports))) => {
                listeners("127.0.0.1", ports, &format!("{host}:{}", ports.port(3))).to_vec()
            }
            (NEWCOMER, _) => {
                let advertised = format!("[::1]:{}", self.newcomer.port(0));
                listeners("[::1]", &self.newcomer, &advertised).to_vec()
            }
            _ => Vec::new(),
        };
        let properties: Vec<_> = listeners.iter().map(|(key, value)| (*key, &**value)).collect();
        self.kafka.start_brokers(&[id], &properties);
        for topic in self.topics.iter().map(String::as_str).chain([OFFSETS]) {
            eventually("the replicas to be in sync", || {
                let placements =
                    (0..PARTITIONS as i32).map(|p| self.kafka.admin().placement(topic, p));
                placements.into_iter().all(|placed| placed.isr.len() == placed.replicas.len())
            });
        }
    }

    /// A controlled shutdown and a start, with `meanwhile` between them.
    pub fn restart(&mut self, id: i32, meanwhile: impl FnOnce()) {
        self.kafka.stop_broker(id);
        meanwhile();
        self.start_broker(id);
    }

    /// Restarts the wanderer under another host name and port, and lets it lead again.
    pub fn change_address(&mut self) {
        self.kafka.stop_broker(WANDERER);
        let was_local = matches!(self.wanderer, Some(("localhost", _)));
        let (host, ip) =
            if was_local { ("127.0.0.3", "127.0.0.3") } else { ("localhost", "127.0.0.1") };
        let ports = Ports::reserve(4);
        self.cable = Cable::default();
        self.cable.lay(&format!("{ip}:{}", ports.port(3)), ports.address(0));
        self.wanderer = Some((host, ports));
        self.start_broker(WANDERER);
        self.move_leaders([WANDERER, BROKERS[1], BROKERS[2]]);
    }

    /// Has a new broker lead a partition during `meanwhile`, and retires it.
    pub fn add_broker(&mut self, meanwhile: impl FnOnce()) {
        self.start_broker(NEWCOMER);
        self.move_leaders([NEWCOMER, BROKERS[1], BROKERS[2]]);
        meanwhile();
        self.move_leaders(BROKERS);
        self.kafka.stop_broker(NEWCOMER);
    }

    pub fn move_leaders(&self, leaders: [i32; PARTITIONS]) {
        self.topics.iter().for_each(|topic| self.lead(topic, leaders));
    }

    pub fn move_coordinators(&self, to: i32) {
        self.lead(OFFSETS, [to; PARTITIONS]);
    }

    fn lead(&self, topic: &str, leaders: [i32; PARTITIONS]) {
        for (partition, leader) in (0..).zip(leaders) {
            let followers = BROKERS.into_iter().filter(|&id| id != leader);
            let replicas: Vec<_> = [leader].into_iter().chain(followers).collect();
            self.kafka.admin().reassign(topic, partition, &replicas);
        }
    }

    /// The wanderer falls silent, while it leads partition 0. The other partitions must flow.
    pub fn black_hole(&self, stage: &Stage) {
        self.move_leaders(BROKERS);
        self.move_coordinators(BROKERS[1]);
        stage.load.await_flow();
        self.cable.black_hole(|| {
            holds_for(PAST_IMPATIENCE, "lagtap is ready", || {
                stage.load.await_flow_on(&[1, 2]);
                stage.lagtap.try_get("/readyz").is_ok()
            });
        });
    }

    /// Cuts connections between lagtap and the wanderer, each in the middle of a frame.
    pub fn cut(&self, frames: &[Frame]) {
        self.move_leaders(BROKERS);
        self.move_coordinators(WANDERER);
        frames.iter().for_each(|&frame| self.cable.cut(frame));
    }
}
