//! TLS and mutual TLS on either side of lagtap.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::time::Duration;

use lagtap_e2e::java::Consumer;
use lagtap_e2e::load::Clients;
use lagtap_e2e::stage::{Stage, proxy};
use lagtap_e2e::usage;
use lagtap_e2e::{
    Certs, Cluster, Lagtap, Listener, Process, Properties, eventually, sasl, scratch_dir,
};

fn upstream_identity(certs: &Certs) -> [&str; 4] {
    ["--upstream-cert", &certs.client_cert, "--upstream-key", &certs.client_key]
}

pub fn listen_identity(certs: &Certs) -> [&str; 4] {
    ["--listen-cert", &certs.server_cert, "--listen-key", &certs.server_key]
}

/// Whether a new client with these properties is sent a record of the stage's topic.
fn is_served(stage: &Stage, properties: Properties) -> bool {
    let consumer = Consumer::new(&stage.lagtap.bootstrap(), "", properties);
    consumer.assign(&stage.topic, &[0]);
    let refusals =
        || stage.metric("lagtap_connection_errors_total", &[("reason", "client_handshake")]);
    let (before, mut served) = (refusals(), false);
    eventually("a record or a refusal", || {
        let polled = consumer.try_poll(Duration::from_millis(200));
        served = polled.as_ref().is_ok_and(|records| !records.is_empty());
        served || (polled.is_err() && refusals() > before)
    });
    served
}

#[test]
fn a_plaintext_client_reaches_brokers_that_need_tls_and_sasl() {
    let kafka = Cluster::shared();
    let lagtap =
        proxy(&kafka.bootstrap_on(Listener::SaslTls), &["--upstream-ca", &kafka.certs().ca]);
    let clients = Clients { java: sasl::JAVA_SCRAM_256, librdkafka: Some(sasl::LIBRDKAFKA_PLAIN) };
    Stage::new(kafka, lagtap, clients).finish();
}

#[test]
fn a_tls_client_reaches_plaintext_brokers() {
    let (kafka, certs) = (Cluster::shared(), Certs::generate());
    let lagtap = proxy(&kafka.bootstrap(), &listen_identity(&certs));
    Stage::new(kafka, lagtap, Clients::java(&certs.java_tls()));
}

/// A directory of TLS files that is replaced as Kubernetes does it, by swapping a symbolic link.
struct Mounted(PathBuf);

impl Mounted {
    fn new(certs: &Certs) -> Self {
        let mounted = Self(scratch_dir().join("current"));
        mounted.swap(certs);
        mounted
    }

    fn swap(&self, certs: &Certs) {
        let next = self.0.with_file_name("next");
        symlink(PathBuf::from(&certs.ca).parent().unwrap(), &next).unwrap();
        fs::rename(next, &self.0).unwrap();
    }

    fn path(&self, file: &str) -> String {
        self.0.join(PathBuf::from(file).file_name().unwrap()).display().to_string()
    }
}

#[test]
fn mutual_tls_on_both_sides_and_new_listener_certificates_without_a_restart() {
    let (kafka, old, new) = (Cluster::shared(), Certs::generate(), Certs::generate());
    let mounted = Mounted::new(&old);
    let [cert, key, ca] =
        [&old.server_cert, &old.server_key, &old.ca].map(|file| mounted.path(file));
    let listener = ["--listen-cert", &cert, "--listen-key", &key, "--listen-client-ca", &ca];
    let options =
        [&listener[..], &upstream_identity(kafka.certs()), &["--upstream-ca", &kafka.certs().ca]];
    let lagtap = proxy(&kafka.bootstrap_on(Listener::MutualTls), &options.concat());
    let mut stage = Stage::new(kafka, lagtap, Clients::java(&old.java_mutual_tls()));
    assert!(!is_served(&stage, &old.java_tls()), "a client without a certificate");
    let stranger = [new.java_mutual_tls(), old.java_tls()].concat();
    assert!(!is_served(&stage, &stranger), "a client of another authority");

    // Half-way through a renewal, the key isn't the certificate's.
    fs::copy(&new.server_key, &old.server_key).unwrap();
    assert!(is_served(&stage, &old.java_mutual_tls()), "the last good files stay in use");
    stage.lagtap.await_log("keeping the TLS files loaded before");

    mounted.swap(&new);
    assert!(is_served(&stage, &new.java_mutual_tls()), "a client of the new authority");
    let outdated = [old.java_mutual_tls(), new.java_tls()].concat();
    assert!(!is_served(&stage, &outdated), "a client of the old authority");
    stage.settle("new certificates, which open connections outlive");
}

#[test]
fn a_refused_upstream_certificate_is_explained_and_a_new_one_needs_no_restart() {
    let (kafka, wrong) = (Cluster::shared(), Certs::generate());
    let options = [&upstream_identity(&wrong)[..], &["--upstream-ca", &wrong.ca]].concat();
    let lagtap = proxy(&kafka.bootstrap_on(Listener::MutualTls), &options);
    let bootstrap = lagtap.bootstrap();
    let mut stage = Stage::unsettled(kafka, lagtap, &bootstrap, Clients::both(&[]));
    stage.lagtap.await_log("give --upstream-ca the CA that signed its certificate");

    fs::copy(&kafka.certs().ca, &wrong.ca).unwrap();
    stage.lagtap.await_log("TLS files changed");
    assert_eq!(kafka.admin().log_end(&stage.topic, 0), 0, "the broker took the wrong certificate");
    fs::copy(&kafka.certs().client_cert, &wrong.client_cert).unwrap();
    fs::copy(&kafka.certs().client_key, &wrong.client_key).unwrap();
    stage.settle("new certificates");
}

#[test]
fn an_identity_is_lent_beyond_loopback_only_on_request_and_to_known_clients() {
    let (kafka, ports) = (Cluster::shared(), lagtap_e2e::Ports::reserve(1));
    let (certs, upstream) = (kafka.certs(), kafka.bootstrap_on(Listener::MutualTls));
    let wildcard = format!("0.0.0.0:{}", ports.port(0));
    let exposed =
        ["--listen", &wildcard, "--advertise-host", "localhost", "--upstream-ca", &certs.ca];
    let exposed = [&exposed[..], &upstream_identity(certs), &listen_identity(certs)].concat();
    let (shared, checked) = (["--share-identity"], ["--listen-client-ca", &certs.ca]);
    for too_little in [&[][..], &shared, &checked] {
        let mut command = Lagtap::command();
        command.args(["proxy", "--upstream", &upstream]).args(&exposed).args(too_little);
        let refused = Process::spawn("lagtap", &mut command);
        assert_eq!(refused.wait().code(), Some(2), "with {too_little:?}");
        assert!(refused.log().contains("both --share-identity and --listen-client-ca"));
    }
    let lagtap = proxy(&upstream, &[&exposed[..], &shared, &checked].concat());
    let clients = certs.java_mutual_tls();
    Stage::unsettled(kafka, lagtap, &ports.address(0), Clients::java(&clients)).settle("the start");
}

/// Has a client try its luck until the log gives `advice`. Then nothing may be left of the tries.
fn assert_explained(lagtap: &Lagtap, client: Properties, advice: &str) {
    let peak_before = usage::memory(lagtap, "VmHWM");
    let consumer = Consumer::subscribed(&lagtap.bootstrap(), "confused", "any", client);
    eventually(&format!("{advice:?} in the log"), || {
        let _ = consumer.try_poll(Duration::from_millis(200));
        lagtap.process().log().contains(advice)
    });
    drop(consumer);
    eventually("no connection", || lagtap.metrics().sum("lagtap_connections", &[]) == 0.0);
    // Read as a Kafka length, the start of a TLS record asks for over 300 MiB.
    let growth_kib = usage::peak_growth(lagtap, peak_before);
    assert!(growth_kib < 32 << 10, "{growth_kib} KiB were allocated");
}

#[test]
fn tls_on_one_end_and_plaintext_on_the_other_is_explained() {
    let kafka = Cluster::shared();
    let (certs, plaintext, tls) =
        (kafka.certs(), kafka.bootstrap(), kafka.bootstrap_on(Listener::Tls));
    assert_explained(&proxy(&plaintext, &[]), &certs.java_tls(), "TLS to a plaintext listener");
    assert_explained(
        &proxy(&plaintext, &listen_identity(certs)),
        &[],
        "plaintext to a TLS listener",
    );
    assert_explained(&proxy(&tls, &[]), &[], "add --upstream-tls");
    let trusting = ["--upstream-ca", &certs.ca];
    assert_explained(&proxy(&plaintext, &trusting), &[], "leave out --upstream-tls");
    let mutual = kafka.bootstrap_on(Listener::MutualTls);
    assert_explained(&proxy(&mutual, &trusting), &[], "give --upstream-cert and --upstream-key");
}

#[test]
fn a_broker_is_verified_against_its_own_name() {
    let (kafka, ports) = (Cluster::shared(), lagtap_e2e::Ports::reserve(1));
    // The certificate is for localhost and 127.0.0.1. Another lagtap serves it at another address.
    let elsewhere = format!("127.0.0.4:{}", ports.port(0));
    let options = [&listen_identity(kafka.certs())[..], &["--listen", &elsewhere]].concat();
    let _misnamed = proxy(&kafka.bootstrap(), &options);
    let lagtap = proxy(&elsewhere, &["--upstream-ca", &kafka.certs().ca]);
    assert_explained(&lagtap, &[], "must list this name");
}
