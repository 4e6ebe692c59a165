//! Brokers from before KRaft, started when first needed. They share one ZooKeeper.

use std::fs;
use std::net::TcpStream;
use std::sync::{LazyLock, OnceLock};

use lagtap_e2e::{Ports, Process, eventually, scratch_dir};

use crate::log::PARTITIONS;
use crate::program::{built, small_jvm};

#[derive(Clone, Copy, PartialEq)]
pub enum Release {
    /// The first with today's framing. It has no groups and stores no offsets.
    V0_8_0,
    /// Stores offsets, but doesn't manage groups.
    V0_8_2,
    /// Manages groups, and never answers ApiVersions.
    V0_9,
    /// The first with ApiVersions and magic 1. It has no cluster id.
    V0_10_0,
    /// The last with only magic 0 and 1.
    V0_10_2,
}

struct Server {
    port: Ports,
    _process: Process,
}

impl Server {
    /// `settings` is given the port and a directory for data.
    fn start(release: Release, main: &str, settings: impl FnOnce(u16, &str) -> String) -> Self {
        let (port, scratch) = (Ports::reserve(1), scratch_dir());
        let file = scratch.join("settings");
        fs::write(&file, settings(port.port(0), &format!("{}/data", scratch.display()))).unwrap();
        let mut java = small_jvm(&jars(release.name()));
        java.args(["-Dzookeeper.jmx.log4j.disable=true", main]).arg(file);
        let process = Process::spawn(main, &mut java);
        eventually(&format!("{main} {} to listen", release.name()), || {
            assert_eq!(process.status(), None, "{main} has exited");
            TcpStream::connect(port.address(0)).is_ok()
        });
        Self { port, _process: process }
    }
}

static ZOOKEEPER: LazyLock<Server> = LazyLock::new(|| {
    let main = "org.apache.zookeeper.server.ZooKeeperServerMain";
    Server::start(Release::V0_10_2, main, |port, dir| {
        format!(
            "clientPortAddress=127.0.0.1
            clientPort={port}
            dataDir={dir}
            forceSync=no
            tickTime=6000"
        )
    })
});

pub fn jars(release: &str) -> String {
    let all_in = |dir: &str| format!("{}/*", built("old-kafka").join(dir).display());
    format!("{}:{}", all_in(release), all_in("common"))
}

impl Release {
    pub fn name(self) -> &'static str {
        match self {
            Self::V0_8_0 => "0.8.0",
            Self::V0_8_2 => "0.8.2.2",
            Self::V0_9 => "0.9.0.0",
            Self::V0_10_0 => "0.10.0.1",
            Self::V0_10_2 => "0.10.2.2",
        }
    }

    pub fn bootstrap(self) -> String {
        static RUNNING: [OnceLock<Server>; 5] = [const { OnceLock::new() }; 5];
        RUNNING[self as usize].get_or_init(|| self.start()).port.address(0)
    }

    fn start(self) -> Server {
        // 0.8.0 can't create a root of its own, so it gets ZooKeeper's.
        let root = if self == Self::V0_8_0 { String::new() } else { format!("/{}", self.name()) };
        let (zookeeper, partitions) = (ZOOKEEPER.port.address(0), PARTITIONS.len());
        Server::start(self, "kafka.Kafka", |port, dir| {
            format!(
                "broker.id=0
                host.name=127.0.0.1
                port={port}
                log.dirs={dir}
                zookeeper.connect={zookeeper}{root}
                zookeeper.connection.timeout.ms=90000
                zookeeper.session.timeout.ms=90000
                num.partitions={partitions}
                offsets.topic.num.partitions=1
                offsets.topic.replication.factor=1
                log.cleaner.enable=false"
            )
        })
    }
}
