//! `--intercept-cert`: TLS clients whose properties name the real brokers, and are never edited.

use std::time::Duration;

use lagtap_e2e::java::Consumer;
use lagtap_e2e::{Lagtap, Properties, certificate, eventually, namespace, sasl, unique};

use crate::pod::{self, Pod, sasl_ssl};

/// Has a consumer read from both brokers. Gives how many of its polls failed on the way.
fn failures_until_served(
    pod: &Pod,
    lagtap: &Lagtap,
    bootstrap: &str,
    properties: Properties,
) -> usize {
    let (topic, group) = (pod.kafka.topic("orders", 2), unique("billing"));
    (0..2).for_each(|partition| drop(topic.produce(partition, 5)));
    let consumer = Consumer::subscribed(bootstrap, &group, &topic, properties);
    let mut failures = 0;
    eventually("every record", || {
        failures += usize::from(consumer.try_poll(Duration::from_millis(200)).is_err());
        consumer.received().len() == 10
    });
    assert!(lagtap.metric("lagtap_unobserved_connections", &[]) > 0.0);
    assert!(!lagtap.partition(&group, &topic, 0).exists());
    failures
}

#[test]
fn tls_clients_are_observed_or_passed_through_and_never_locked_out() {
    namespace::enter(|| {
        let (pod, ca) = (Pod::start(), certificate("ca.pem"));
        let client = sasl_ssl(&ca);
        pod::install(&[]);

        let lagtap = pod.intercepting("intercept.pem", "ca.pem", &[]);
        for bootstrap in [pod::BY_SHORT_NAME, pod::BY_ADDRESS, pod::BY_NAME, pod::ROUTED] {
            pod.assert_observed(&lagtap, bootstrap, &client);
        }
        pod.assert_observed(&lagtap, pod::PLAINTEXT, &[]);
        assert_eq!(lagtap.metric("lagtap_observation_errors_total", &[]), 0.0);
        assert_silent_refusals_spare_other_clients(&pod, &lagtap, &client);
        drop(lagtap);

        let untrusted = pod.intercepting("intercept-by-other-ca.pem", "ca.pem", &[]);
        // Java reports one failed handshake until it has connected again.
        assert!(failures_until_served(&pod, &untrusted, pod::BY_NAME, &client) > 0);
        untrusted.await_log("doesn't trust --intercept-cert");
        untrusted.await_metric(
            "lagtap_connection_errors_total",
            &[("reason", "client_handshake")],
            1,
        );
        drop(untrusted);

        // In these two cases lagtap knows in time that it can't take part.
        let distrustful = pod.intercepting("intercept.pem", "other-ca.pem", &[]);
        assert_eq!(failures_until_served(&pod, &distrustful, pod::BY_NAME, &client), 0);
        distrustful.await_log("give --upstream-ca the CA that signed");
        drop(distrustful);
        let misnamed = pod.intercepting("p521.pem", "ca.pem", &[]);
        assert_eq!(failures_until_served(&pod, &misnamed, pod::BY_NAME, &client), 0);
        misnamed.await_log("--intercept-cert isn't for kafka-1.kafka.test");
        drop(misnamed);

        assert_identities_are_kept(&pod, &client);
        assert_a_shared_address_is_refused(&pod);
    });
}

/// Node's clients check a certificate after the handshake, and refuse it by just closing.
fn assert_silent_refusals_spare_other_clients(pod: &Pod, lagtap: &Lagtap, java: Properties) {
    let is_shown_lagtaps = || {
        let said = namespace::run(&format!("openssl s_client -connect {}", pod::BY_NAME));
        said.lines().any(|line| line.starts_with("subject=") && line.ends_with("lagtap"))
    };
    for closes in 1..=3 {
        assert!(is_shown_lagtaps());
        lagtap.await_metric(
            "lagtap_connection_errors_total",
            &[("reason", "client_handshake")],
            closes,
        );
    }
    lagtap.await_log("doesn't trust --intercept-cert");
    assert!(!is_shown_lagtaps());
    pod.assert_observed(lagtap, pod::BY_NAME, java);
}

fn assert_identities_are_kept(pod: &Pod, client: Properties) {
    let keystore = certificate("keystore.p12");
    let identity = [
        ("ssl.keystore.type", "PKCS12"),
        ("ssl.keystore.location", &keystore),
        ("ssl.keystore.password", "store-secret"),
    ];
    let anonymous = [client, &[("security.protocol", "SSL")]].concat();
    let mutual = [&anonymous[..], &identity].concat();

    let keyless = pod.intercepting("intercept.pem", "ca.pem", &[]);
    // A keystore that no broker asks for is no obstacle.
    pod.assert_observed(&keyless, pod::BY_NAME, &[client, &identity].concat());
    assert_eq!(failures_until_served(pod, &keyless, pod::MUTUAL_TLS, &mutual), 0);
    keyless.await_log("shows a certificate whose key lagtap doesn't have");
    drop(keyless);

    let [cert, key] = ["client.pem", "client.key"].map(|name| pod.public(name));
    let own = ["--upstream-cert", &cert, "--upstream-key", &key];
    let lagtap = pod.intercepting("intercept.pem", "ca.pem", &own);
    pod.assert_observed(&lagtap, pod::MUTUAL_TLS, &mutual);

    let topic = pod.kafka.topic("private", 1);
    topic.produce(0, 1);
    let stranger = Consumer::subscribed(pod::MUTUAL_TLS, "stranger", &topic, &anonymous);
    eventually("the broker to refuse a client with no certificate", || {
        let _ = stranger.try_poll(Duration::from_millis(200));
        stranger.metric("connection-close-total") >= 3.0
    });
    assert!(stranger.received().is_empty());
}

/// A plaintext client doesn't say which of the brokers behind an address it means.
fn assert_a_shared_address_is_refused(pod: &Pod) {
    let lagtap =
        pod::start_lagtap(&["--upstream", pod::ROUTED, "--upstream-ca", &pod.public("ca.pem")]);
    let topic = pod.kafka.topic("orders", 2);
    let consumer = Consumer::subscribed(pod::ROUTED, "routed", &topic, sasl::JAVA_PLAIN);
    consumer.keep_polling();
    lagtap.await_log("routed-2.kafka.test share the address 192.0.2.9:9097");
    assert!(lagtap.metric("lagtap_connection_errors_total", &[("reason", "shared_address")]) > 0.0);
}
