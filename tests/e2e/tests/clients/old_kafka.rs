//! Brokers from before KRaft, each with its ZooKeeper, started when first needed.

use std::fs;
use std::net::TcpStream;
use std::sync::OnceLock;

use lagtap_e2e::{Ports, Process, eventually, scratch_dir};

use crate::log::PARTITIONS;
use crate::program::{built, small_jvm};

#[derive(Clone, Copy, PartialEq)]
pub enum Release {
    /// The first with today's framing. It has no groups and stores no offsets.
    V0_8_0,
    /// Stores offsets, but doesn't manage groups.
    V0_8_2,
    /// The last with only magic 0 and 1.
    V0_10_2,
}

struct Servers {
    ports: Ports,
    _processes: [Process; 2],
}

const ZOOKEEPER: u16 = 0;
const BROKER: u16 = 1;

pub fn jars(release: &str) -> String {
    let all_in = |dir: &str| format!("{}/*", built("old-kafka").join(dir).display());
    format!("{}:{}", all_in(release), all_in("common"))
}

impl Release {
    pub fn name(self) -> &'static str {
        match self {
            Self::V0_8_0 => "0.8.0",
            Self::V0_8_2 => "0.8.2.2",
            Self::V0_10_2 => "0.10.2.2",
        }
    }

    pub fn bootstrap(self) -> String {
        static RUNNING: [OnceLock<Servers>; 3] = [const { OnceLock::new() }; 3];
        RUNNING[self as usize].get_or_init(|| self.start()).ports.address(BROKER)
    }

    fn start(self) -> Servers {
        let (ports, scratch) = (Ports::reserve(2), scratch_dir());
        let launch = |main: &str, port: u16, settings: String| {
            let file = scratch.join(main);
            fs::write(&file, settings).unwrap();
            let mut java = small_jvm(&jars(self.name()));
            java.args(["-Dzookeeper.jmx.log4j.disable=true", main]).arg(file);
            let server = Process::spawn(main, &mut java);
            eventually(&format!("{main} {} to listen", self.name()), || {
                assert_eq!(server.status(), None, "{main} has exited");
                TcpStream::connect(ports.address(port)).is_ok()
            });
            server
        };
        let dir = scratch.display();
        let zookeeper = format!(
            "clientPortAddress=127.0.0.1
            clientPort={}
            dataDir={dir}/zookeeper
            forceSync=no
            tickTime=6000",
            ports.port(ZOOKEEPER)
        );
        let broker = format!(
            "broker.id=0
            host.name=127.0.0.1
            port={}
            log.dirs={dir}/broker
            zookeeper.connect={}
            zookeeper.connection.timeout.ms=90000
            zookeeper.session.timeout.ms=90000
            num.partitions={}
            offsets.topic.num.partitions=1
            offsets.topic.replication.factor=1
            log.cleaner.enable=false",
            ports.port(BROKER),
            ports.address(ZOOKEEPER),
            PARTITIONS.len()
        );
        let _processes = [
            launch("org.apache.zookeeper.server.ZooKeeperServerMain", ZOOKEEPER, zookeeper),
            launch("kafka.Kafka", BROKER, broker),
        ];
        Servers { ports, _processes }
    }
}
