//! What goes into each node's `server.properties`.

use super::sasl::{PASSWORD, USER};
use super::{Layout, Servers};
use crate::Properties;

pub const CONTROLLER: i32 = 0;

/// One for each [`Listener`], and one for traffic between brokers.
pub const PORTS_PER_BROKER: u16 = Listener::ALL.len() as u16 + 1;

/// A broker's listeners. Those with SASL take PLAIN, SCRAM and unsecured OAUTHBEARER.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listener {
    Plaintext,
    Sasl,
    /// Like `Sasl`, with sessions that last [`Listener::REAUTH_MS`].
    SaslReauth,
    Tls,
    /// Requires a client certificate.
    MutualTls,
    SaslTls,
}

impl Listener {
    pub const REAUTH_MS: u64 = 3000;

    const ALL: [Self; 6] =
        [Self::Plaintext, Self::Sasl, Self::SaslReauth, Self::Tls, Self::MutualTls, Self::SaslTls];

    /// As in `listener.name.NAME.…` properties.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn protocol(self) -> &'static str {
        match self {
            Self::Plaintext => "PLAINTEXT",
            Self::Sasl | Self::SaslReauth => "SASL_PLAINTEXT",
            Self::Tls | Self::MutualTls => "SSL",
            Self::SaslTls => "SASL_SSL",
        }
    }

    pub(super) fn address(self, first_port: u16) -> String {
        format!("127.0.0.1:{}", first_port + self as u16)
    }
}

/// For a cluster whose brokers never stop.
pub const UNREPLICATED: Properties = &[
    ("offsets.topic.replication.factor", "1"),
    ("transaction.state.log.replication.factor", "1"),
    ("share.coordinator.state.topic.replication.factor", "1"),
];

/// Kafka's timers shortened from minutes to moments, and its pools cut to suit a few cores.
const QUICK_AND_SMALL: &str = "
log.initial.task.delay.ms=0
log.retention.check.interval.ms=500
log.segment.delete.delay.ms=1000
log.cleaner.backoff.ms=300
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
group.consumer.min.session.timeout.ms=1000
group.consumer.min.heartbeat.interval.ms=200
group.consumer.heartbeat.interval.ms=500
group.share.min.heartbeat.interval.ms=200
group.share.heartbeat.interval.ms=500
group.streams.min.session.timeout.ms=1000
group.streams.min.heartbeat.interval.ms=200
group.streams.heartbeat.interval.ms=500
group.streams.initial.rebalance.delay.ms=0
transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
server.max.startup.time.ms=150000
initial.broker.registration.timeout.ms=150000

num.network.threads=1
num.io.threads=4
background.threads=2
group.coordinator.threads=1
log.cleaner.dedupe.buffer.size=8388608
log.index.size.max.bytes=65536
offsets.topic.num.partitions=3
transaction.state.log.num.partitions=1
transaction.state.log.min.isr=1
share.coordinator.state.topic.num.partitions=1
share.coordinator.state.topic.min.isr=1

replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector
controller.listener.names=CONTROLLER
inter.broker.listener.name=INTERNAL
";

/// Sixteen random bytes in base64, whose last digit holds only two bits.
pub fn cluster_id() -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(21).chain(['A']).collect()
}

/// The options of `kafka-storage format`.
pub fn format_options(layout: &Layout) -> Vec<String> {
    let scram = |bits| format!("--add-scram=SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]");
    vec![format!("--cluster-id={}", layout.id), scram(256), scram(512)]
}

pub fn server_properties(servers: &Servers, layout: &Layout, id: i32, extra: Properties) -> String {
    let controller = servers.controller_port.address(0);
    let protocols =
        Listener::ALL.map(|listener| format!("{}:{}", listener.name(), listener.protocol()));
    let mut lines = vec![
        QUICK_AND_SMALL.into(),
        format!("node.id={id}"),
        format!("log.dirs={}/{id}", servers.dir.display()),
        format!("controller.quorum.voters={CONTROLLER}@{controller}"),
        format!(
            "listener.security.protocol.map=CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT,{}",
            protocols.join(",")
        ),
    ];
    let replicas = servers.options.ids.len().min(3);
    lines.extend(UNREPLICATED.iter().map(|(key, _)| format!("{key}={replicas}")));

    if id == CONTROLLER {
        lines.push("process.roles=controller".into());
        lines.push(format!("listeners=CONTROLLER://{controller}"));
    } else {
        let ports = &servers.broker_ports[&id];
        let open =
            if servers.options.secured { &Listener::ALL[..] } else { &[Listener::Plaintext] };
        let listen = |listener: &Listener| {
            format!("{}://{}", listener.name(), listener.address(ports.port(0)))
        };
        let listeners: Vec<_> = open.iter().map(listen).collect();
        let internal = ports.address(PORTS_PER_BROKER - 1);
        lines.push("process.roles=broker".into());
        lines.push(format!("broker.rack=rack-{id}"));
        lines.push(format!("listeners={},INTERNAL://{internal}", listeners.join(",")));
        if servers.options.secured {
            lines.extend(security(layout));
        }
    }
    lines.extend(servers.options.properties.iter().map(|(key, value)| format!("{key}={value}")));
    lines.extend(extra.iter().map(|(key, value)| format!("{key}={value}")));
    lines.join("\n")
}

fn security(layout: &Layout) -> Vec<String> {
    let mut lines = vec![
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER".into(),
        format!("listener.name.saslreauth.connections.max.reauth.ms={}", Listener::REAUTH_MS),
        "listener.name.mutualtls.ssl.client.auth=required".into(),
        "ssl.keystore.type=PEM".into(),
        format!("ssl.keystore.location={}", layout.certs.server_keystore),
        "ssl.truststore.type=PEM".into(),
        format!("ssl.truststore.location={}", layout.certs.ca),
    ];
    let plain = format!(r#"plain.PlainLoginModule required user_{USER}="{PASSWORD}""#);
    let modules = [
        ("plain", plain.as_str()),
        ("scram-sha-256", "scram.ScramLoginModule required"),
        ("scram-sha-512", "scram.ScramLoginModule required"),
        (
            "oauthbearer",
            r#"oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker""#,
        ),
    ];
    for listener in [Listener::Sasl, Listener::SaslReauth, Listener::SaslTls] {
        let name = listener.name();
        lines.extend(modules.map(|(mechanism, module)| {
            format!("listener.name.{name}.{mechanism}.sasl.jaas.config=org.apache.kafka.common.security.{module};")
        }));
    }
    lines
}
