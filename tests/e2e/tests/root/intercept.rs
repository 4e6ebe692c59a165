//! Intercept mode: the clients' configuration names the real brokers, and redirect rules do the rest.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::process::Output;
use std::thread;

use lagtap_e2e::java::Consumer;
use lagtap_e2e::load::Clients;
use lagtap_e2e::namespace::{self, run};
use lagtap_e2e::stage::{OPTIONS, Stage};
use lagtap_e2e::usage;
use lagtap_e2e::{
    Cluster, Lagtap, Listener, PATIENCE, eventually, eventually_eq, sasl, scratch_dir,
};
use tempfile::NamedTempFile;

const LAGTAP_UID: u32 = 1337;
const INTERCEPT: &str = "127.0.0.1:19091";

/// Those of the brokers below, and one for a server that isn't Kafka.
const PORTS: &str = "9092-9096,9101,9102";

/// Broker N is at 192.0.2.N and 2001:db8::N, in the ranges that are kept for examples.
const IPV4: &str = "192.0.2.1:9092";
const IPV4_TLS: &str = "192.0.2.1:9093";
const IPV4_SASL: &str = "192.0.2.1:9094";
const IPV6: &str = "[2001:db8::1]:9095";
/// As with a hosted cluster, its certificate has this name and no IP address.
const NAMED_SASL_TLS: &str = "localhost:9101";
const NOT_KAFKA: &str = "192.0.2.1:9096";

#[derive(Clone, Copy)]
enum Tool {
    Nftables,
    /// As on a machine without `nft`.
    Iptables,
}

impl Tool {
    fn intercept(self, arguments: &[&str]) -> Output {
        let mut command = Lagtap::command();
        if let Self::Iptables = self {
            let dir = scratch_dir();
            for program in ["iptables", "ip6tables"] {
                symlink(run(&format!("which {program}")).trim(), dir.join(program)).unwrap();
            }
            command.env("PATH", dir);
        }
        command.arg("intercept").args(arguments).output().unwrap()
    }

    fn install(self) {
        self.install_for(PORTS);
    }

    fn install_for(self, ports: &str) {
        let uid = LAGTAP_UID.to_string();
        let options = ["install", "--intercept-listen", INTERCEPT, "--ports", ports, "--uid", &uid];
        let output = self.intercept(&options);
        let said =
            String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned();
        let name = if let Self::Nftables = self { "nftables" } else { "iptables" };
        assert!(output.status.success() && said.contains(name), "{said}");
        assert!(said.contains("IPv4 and IPv6"), "{said}");
    }

    fn remove(self) {
        let output = self.intercept(&["remove"]);
        assert!(output.status.success(), "{output:?}");
        assert!(!rules().to_lowercase().contains("lagtap"), "{}", rules());
    }
}

fn rules() -> String {
    ["nft --stateless list ruleset", "iptables -t nat -S", "ip6tables -t nat -S"].map(run).concat()
}

fn add_addresses() {
    for id in [1, 2] {
        run(&format!("ip address add 192.0.2.{id}/32 dev lo"));
        run(&format!("ip address add 2001:db8::{id}/128 dev lo nodad"));
    }
}

/// It is told nothing of any cluster.
fn start_lagtap(uid: u32) -> Lagtap {
    start_lagtap_with(uid, &[])
}

fn start_lagtap_with(uid: u32, options: &[&str]) -> Lagtap {
    let mut command = Lagtap::command();
    command.uid(uid).gid(uid).current_dir("/");
    Lagtap::start(
        command,
        "proxy",
        "",
        &[OPTIONS, &["--intercept-listen", INTERCEPT], options].concat(),
    )
}

/// The admin client keeps to the usual plaintext listener, whose ports aren't redirected. Gives the
/// certificate of [`NAMED_SASL_TLS`] too, where lagtap's user can read it.
fn start_brokers() -> (Cluster, NamedTempFile) {
    let named = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let (keystore, certificate) = (scratch_dir().join("keystore"), NamedTempFile::new().unwrap());
    fs::write(&keystore, named.signing_key.serialize_pem() + &named.cert.pem()).unwrap();
    fs::write(&certificate, named.cert.pem()).unwrap();
    fs::set_permissions(&certificate, Permissions::from_mode(0o644)).unwrap();

    let mut kafka = Cluster::builder().secured().start();
    let first = kafka.address(1, Listener::Plaintext);
    kafka.stop_broker(1);
    let protocols = "CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT,plaintext:PLAINTEXT,four:PLAINTEXT,\
                     six:PLAINTEXT,tls:SSL,sasl:SASL_PLAINTEXT,sasltls:SASL_SSL";
    for (id, direct) in [(1, &*first), (2, "127.0.0.1:9002")] {
        let listeners = format!(
            "plaintext://{direct},INTERNAL://127.0.0.1:901{id},four://192.0.2.{id}:9092,\
             tls://192.0.2.{id}:9093,sasl://192.0.2.{id}:9094,six://[2001:db8::{id}]:9095,\
             sasltls://localhost:910{id}"
        );
        let properties = [
            ("listeners", &*listeners),
            ("listener.security.protocol.map", protocols),
            ("listener.name.sasltls.ssl.keystore.location", keystore.to_str().unwrap()),
        ];
        kafka.start_brokers(&[id], &properties);
    }
    (kafka, certificate)
}

#[test]
fn consumers_that_name_the_real_brokers_are_observed() {
    namespace::enter(|| {
        add_addresses();
        let (kafka, certificate) = start_brokers();
        let stage = |bootstrap, clients| {
            let mut stage = Stage::unsettled(&kafka, start_lagtap(LAGTAP_UID), bootstrap, clients);
            stage.settle(&format!("dialling {bootstrap}"));
            stage
        };

        Tool::Nftables.install();
        let mut over_ipv4 = stage(IPV4, Clients::OLD);
        over_ipv4.lagtap.restart();
        over_ipv4.settle("kill -9");
        over_ipv4.finish();
        drop(stage(IPV6, Clients::OLD));
        assert_tls_passes_unobserved(&kafka);
        assert_tls_is_added_by_name(&kafka, certificate.path().to_str().unwrap());
        assert_two_clusters_are_kept_apart(&kafka);
        Tool::Nftables.remove();

        Tool::Iptables.install();
        drop(stage(IPV6, Clients::OLD));
        let clients =
            Clients { java: sasl::JAVA_SCRAM_256, librdkafka: Some(sasl::LIBRDKAFKA_PLAIN) };
        let mut under_sasl = stage(IPV4_SASL, clients);
        under_sasl.lagtap.restart();
        under_sasl.settle("kill -9 under SASL");

        // The way out: with the rules gone, the clients carry on without lagtap.
        Tool::Iptables.remove();
        under_sasl.lagtap.process().kill();
        under_sasl.load.await_flow();
    });
}

fn assert_tls_is_added_by_name(kafka: &Cluster, ca: &str) {
    let nameless = start_lagtap_with(LAGTAP_UID, &["--upstream-ca", ca]);
    let mut socket = connect(NAMED_SASL_TLS);
    socket.write_all(&[0; 8]).unwrap();
    assert_closed(socket);
    nameless.await_log("must list this name");
    drop(nameless);

    // The second broker's name comes from Metadata.
    let lagtap =
        start_lagtap_with(LAGTAP_UID, &["--upstream-ca", ca, "--upstream", NAMED_SASL_TLS]);
    let clients =
        Clients { java: sasl::JAVA_OAUTHBEARER, librdkafka: Some(sasl::LIBRDKAFKA_PLAIN) };
    Stage::unsettled(kafka, lagtap, NAMED_SASL_TLS, clients).settle("adding TLS for the clients");
}

/// The group, the topic, the client id and the node id are the same in both.
fn assert_two_clusters_are_kept_apart(kafka: &Cluster) {
    let other = Cluster::builder().start();
    let others_bootstrap = other.bootstrap();
    let clusters = [(kafka, IPV4, 10), (&other, &others_bootstrap, 25)];
    for (cluster, _, count) in clusters {
        cluster.topic_named("orders", &[]).produce(0, count);
    }
    let lagtap = start_lagtap(LAGTAP_UID);
    let others_port = others_bootstrap.rsplit(':').next().unwrap();
    Tool::Nftables.install_for(&format!("{PORTS},{others_port}"));

    let _consumers = clusters.map(|(_, bootstrap, count)| {
        let consumer = Consumer::subscribed(bootstrap, "billing", "orders", &[("client.id", "a")]);
        consumer.consume(count);
        consumer.commit();
        consumer.keep_polling();
        consumer
    });
    let expected = clusters.map(|(cluster, _, end)| (cluster.id().into(), [Some(end as i64); 2]));
    eventually_eq("each cluster's offsets", BTreeMap::<String, _>::from(expected), || {
        let rows = lagtap.partitions().into_iter().filter(|row| row.key().0 == "billing");
        rows.map(|row| {
            let offsets = ["committed_offset", "position_offset"].map(|name| row.int(name));
            (row.0["kafka_cluster"].as_str().unwrap().into(), offsets)
        })
        .collect()
    });
    assert_eq!(lagtap.findings(), []);
}

fn assert_tls_passes_unobserved(kafka: &Cluster) {
    let any_name = vec![("ssl.endpoint.identification.algorithm", "")];
    let tls = [kafka.certs().java_tls(), any_name].concat();
    let stage = Stage::unsettled(kafka, start_lagtap(LAGTAP_UID), IPV4_TLS, Clients::java(&tls));
    stage.load.await_flow();
    stage.lagtap.await_log("passes through unobserved: it is TLS");
    assert!(stage.metric("lagtap_unobserved_connections", &[]) > 0.0);
    let status = stage.lagtap.status(&[]);
    assert!(status.contains("Unobserved: "), "{status}");
    assert!(stage.lagtap.partitions().is_empty() && stage.lagtap.findings().is_empty());
}

fn connect(address: &str) -> TcpStream {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
}

#[track_caller]
fn assert_closed(mut socket: TcpStream) {
    let read = socket.read(&mut [0]).map_err(|error| error.kind());
    assert!(matches!(read, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)), "{read:?}");
}

/// Greets first, as SSH and MySQL do, and then sends back whatever it gets.
fn start_echo() {
    let server = TcpListener::bind(NOT_KAFKA).unwrap();
    thread::spawn(move || {
        for mut socket in server.incoming().flatten() {
            let _ = socket.write_all(b"hello\n");
            let _ = std::io::copy(&mut &socket, &mut &socket);
        }
    });
}

#[track_caller]
fn assert_echoes(socket: &mut TcpStream) {
    let mut greeting = [0; 6];
    socket.read_exact(&mut greeting).unwrap();
    assert_eq!(&greeting, b"hello\n");
    let sent: Vec<_> =
        b"GET / ".iter().copied().chain((0..20_000).map(|_| fastrand::u8(..))).collect();
    socket.write_all(&sent).unwrap();
    let mut echoed = vec![0; sent.len()];
    socket.read_exact(&mut echoed).unwrap();
    assert!(echoed == sent, "the bytes differ");
}

#[test]
fn other_traffic_passes_unobserved_and_lagtap_never_dials_itself() {
    namespace::enter(|| {
        add_addresses();
        start_echo();
        Tool::Nftables.install();
        let lagtap = start_lagtap(LAGTAP_UID);
        let gauge = |name| lagtap.metrics().sum(name, &[]);
        let mut socket = connect(NOT_KAFKA);
        assert_echoes(&mut socket);
        assert_eq!(gauge("lagtap_unobserved_connections"), 1.0);
        lagtap.await_log("passes through unobserved");
        drop(socket);

        for direct in [INTERCEPT, "[::1]:19091"] {
            assert_closed(connect(direct));
        }
        lagtap.await_log("dialled --intercept-listen directly");
        // No broker listens here.
        assert_closed(connect(IPV4));
        eventually_eq("connections", 0.0, || gauge("lagtap_connections"));
        assert_eq!(gauge("lagtap_unobserved_connections"), 0.0);
        drop(lagtap);

        let not_exempt = start_lagtap(LAGTAP_UID + 1);
        let descriptors = usage::descriptors(&not_exempt);
        assert_closed(connect(NOT_KAFKA));
        not_exempt.await_log("own connections are redirected back to it");
        eventually("the loop to have ended", || usage::descriptors(&not_exempt) <= descriptors);
    });
}

#[test]
fn installing_leaves_open_connections_alone() {
    namespace::enter(|| {
        add_addresses();
        start_echo();
        for tool in [Tool::Nftables, Tool::Iptables] {
            // Nothing tracks connections yet, so the kernel takes this one's next packet for a
            // first. With its greeting in, that packet is the client's.
            let mut open = connect(NOT_KAFKA);
            open.peek(&mut [0]).unwrap();
            tool.install();
            assert_echoes(&mut open);
            tool.remove();
        }
    });
}

#[test]
fn installing_and_removing_can_be_repeated_and_leave_other_rules_alone() {
    namespace::enter(|| {
        add_addresses();
        start_echo();
        run("iptables -t nat -A OUTPUT -p tcp --dport 80 -j REDIRECT --to-ports 8080");
        run("ip6tables -t nat -A OUTPUT -p tcp --dport 80 -j REDIRECT --to-ports 8080");
        let before = rules();
        for tool in [Tool::Nftables, Tool::Iptables] {
            tool.install();
            let installed = rules();
            tool.install();
            assert_eq!(rules(), installed);
            // Until lagtap runs, a redirected connection is refused.
            assert!(TcpStream::connect(NOT_KAFKA).is_err());
            tool.remove();
            tool.remove();
            assert_eq!(rules(), before);
            assert_echoes(&mut connect(NOT_KAFKA));
        }

        // The other rules have the kernel track connections, so each keeps the way that it took.
        let lagtap = start_lagtap(LAGTAP_UID);
        let mut direct = connect(NOT_KAFKA);
        Tool::Nftables.install();
        assert_echoes(&mut direct);
        assert_eq!(lagtap.metrics().sum("lagtap_connections", &[]), 0.0);
        drop(direct);
        let mut redirected = connect(NOT_KAFKA);
        Tool::Nftables.remove();
        assert_echoes(&mut redirected);
        assert_eq!(lagtap.metrics().sum("lagtap_connections", &[]), 1.0);

        let mut unprivileged = Lagtap::command();
        unprivileged.uid(LAGTAP_UID).current_dir("/");
        unprivileged.args(["intercept", "install", "--intercept-listen", INTERCEPT]);
        let output = unprivileged.args(["--ports", PORTS, "--uid", "1337"]).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains("NET_ADMIN"), "{output:?}");
        assert_eq!(rules(), before);
    });
}
