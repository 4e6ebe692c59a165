//! The ways from a client to the broker.

use std::{fs, net::TcpStream, process::Command};

use lagtap_e2e::{Certs, Lagtap, Ports, Process, eventually, scratch_dir};

/// What the chart's limit of 128 MiB gives.
pub const SIDECAR_BUDGET: &[&str] = &["--max-memory", "102MiB"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Way {
    Direct,
    Lagtap,
    Haproxy,
    HaproxyLargeBuffer,
    HaproxySplice,
}

impl Way {
    pub const ALL: [Self; 5] =
        [Self::Direct, Self::Lagtap, Self::Haproxy, Self::HaproxyLargeBuffer, Self::HaproxySplice];
}

/// Every way once, beginning with another in each round, so that none always follows the same.
pub fn interleaved(ways: usize, rounds: usize) -> impl Iterator<Item = usize> {
    (0..rounds).flat_map(move |round| (0..ways).map(move |place| (round + place) % ways))
}

pub enum Route {
    Direct(String),
    Lagtap(Box<Lagtap>),
    Haproxy(Haproxy),
}

impl Route {
    /// With `tls`, the proxy speaks it to the broker.
    pub fn start(way: Way, broker: &str, tls: Option<&Certs>) -> Self {
        match way {
            Way::Direct => Self::Direct(broker.into()),
            Way::Lagtap => {
                let options = tls.map_or(Vec::new(), |certs| vec!["--upstream-ca", &certs.ca]);
                Self::lagtap(broker, &[SIDECAR_BUDGET, &options].concat())
            }
            _ => {
                let tls = tls.map(|certs| format!("ssl verify required ca-file {}", certs.ca));
                let server = format!("{broker} {}", tls.unwrap_or_default());
                Self::Haproxy(Haproxy::start(way, Ports::reserve(1), "", &server))
            }
        }
    }

    pub fn lagtap(broker: &str, options: &[&str]) -> Self {
        Self::Lagtap(Box::new(Lagtap::proxy(broker, options)))
    }

    pub fn bootstrap(&self) -> String {
        match self {
            Self::Direct(address) => address.clone(),
            Self::Lagtap(lagtap) => lagtap.bootstrap(),
            Self::Haproxy(haproxy) => haproxy.address(),
        }
    }

    pub fn pid(&self) -> Option<u32> {
        match self {
            Self::Direct(_) => None,
            Self::Lagtap(lagtap) => Some(lagtap.process().pid()),
            Self::Haproxy(haproxy) => Some(haproxy.process.pid()),
        }
    }

    /// Runs `work`, and gives the proxy's CPU seconds for it too.
    pub fn cost<T>(&self, work: impl FnOnce() -> T) -> (Option<f64>, T) {
        let Some(pid) = self.pid() else { return (None, work()) };
        let (seconds, result) = crate::machine::cpu_seconds(pid, work);
        (Some(seconds), result)
    }

    /// If this is lagtap, it has read everything and raised no warning.
    pub fn checked_lagtap(&self) -> Option<&Lagtap> {
        let Self::Lagtap(lagtap) = self else { return None };
        let scrape = lagtap.get("/metrics");
        let is_trouble = |line: &&str| {
            ["lagtap_observation_errors_total", "lagtap_limits_passed_total"]
                .iter()
                .any(|name| line.starts_with(name) && !line.ends_with(" 0"))
                // Stalled readers get smaller buffers. A frame missed for memory is an error besides.
                && !line.contains("max-memory")
        };
        assert_eq!(scrape.lines().find(is_trouble), None, "lagtap didn't observe everything");
        assert_eq!(lagtap.warnings(), []);
        Some(lagtap)
    }
}

pub struct Haproxy {
    process: Process,
    port: Ports,
}

impl Haproxy {
    /// Takes TLS off in front of the synthetic broker.
    pub fn terminating_tls(port: Ports, broker: &str, certs: &Certs) -> Self {
        let bind = format!("ssl crt {} ciphersuites TLS_AES_256_GCM_SHA384", certs.server_keystore);
        Self::start(Way::HaproxyLargeBuffer, port, &bind, broker)
    }

    fn start(way: Way, port: Ports, bind: &str, server: &str) -> Self {
        let (tuning, options) = match way {
            Way::HaproxyLargeBuffer => ("tune.bufsize 262144", ""),
            Way::HaproxySplice => {
                ("tune.pipesize 1048576", "option splice-request\n option splice-response")
            }
            _ => ("", ""),
        };
        let (file, address) = (scratch_dir().join("haproxy.cfg"), port.address(0));
        let config = format!(
            "global\n nbthread 1\n maxconn 2000\n {tuning}\n\
             listen kafka\n mode tcp\n {options}\n timeout connect 10s\n timeout client 1h\n \
             timeout server 1h\n bind {address} {bind}\n server broker {server}\n"
        );
        fs::write(&file, config).unwrap();
        let process =
            Process::spawn("haproxy", Command::new("haproxy").args(["-db", "-f"]).arg(file));
        eventually("HAProxy to listen", || {
            assert_eq!(process.status(), None, "HAProxy has exited");
            TcpStream::connect(&address).is_ok()
        });
        Self { process, port }
    }

    pub fn address(&self) -> String {
        self.port.address(0)
    }
}
