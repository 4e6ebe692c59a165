//! SASL passes through, and lagtap goes on reading the traffic after it.

use std::fs;
use std::io::Write;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine as _};
use lagtap_e2e::java::Consumer;
use lagtap_e2e::load::Clients;
use lagtap_e2e::raw::{Body, Connection, FETCH, METADATA};
use lagtap_e2e::sasl::{self, PASSWORD, USER};
use lagtap_e2e::stage::{Stage, proxy};
use lagtap_e2e::{
    Cluster, Listener, Properties, eventually, eventually_some, now_ms, scratch_dir, unique,
};
use ring::{digest, hmac, pbkdf2};

use crate::cable::read_frame;

const SASL_HANDSHAKE: i16 = 17;

/// The options that give lagtap the account, with its password saved as an editor would.
pub fn credentials(mechanism: &str) -> [String; 6] {
    let file = scratch_dir().join("password");
    fs::write(&file, format!("{PASSWORD}\n")).unwrap();
    let file = file.to_str().unwrap();
    ["--sasl-mechanism", mechanism, "--sasl-username", USER, "--sasl-password-file", file]
        .map(String::from)
}

/// The broker ends each session after three seconds, so every connection authenticates again and
/// again in mid-stream.
fn assert_reauthenticates(java: Properties, librdkafka: Option<Properties>) {
    let kafka = Cluster::shared();
    let lagtap = proxy(&kafka.bootstrap_on(Listener::SaslReauth), &[]);
    let mut stage = Stage::new(kafka, lagtap, Clients { java, librdkafka });
    let witness = Consumer::new(&stage.lagtap.bootstrap(), "", java);
    witness.assign(&stage.topic, &[0]);
    witness.keep_polling();
    eventually("two more sessions", || witness.metric("successful-reauthentication-total") >= 2.0);
    assert_eq!(witness.metric("failed-reauthentication-total"), 0.0);
    stage.settle("re-authentication");
    assert_eq!(stage.metric("lagtap_observation_errors_total", &[]), 0.0);
    assert_eq!(stage.metric("lagtap_connection_errors_total", &[]), 0.0);
}

#[test]
fn plain_passes_through_and_reauthenticates() {
    assert_reauthenticates(sasl::JAVA_PLAIN, Some(sasl::LIBRDKAFKA_PLAIN));
}

#[test]
fn scram_passes_through_and_reauthenticates() {
    assert_reauthenticates(sasl::JAVA_SCRAM_512, None);
}

#[test]
fn oauthbearer_passes_through_and_reauthenticates() {
    assert_reauthenticates(sasl::JAVA_OAUTHBEARER, None);
}

pub const WRONG_PASSWORD: &str = "mistyped-test-password";

/// Logs in with [`WRONG_PASSWORD`], and gives what the client then says.
pub fn be_refused(bootstrap: &str, settings: Properties) -> String {
    let jaas = sasl::JAVA_PLAIN[2].1.replace(PASSWORD, WRONG_PASSWORD);
    let properties = [sasl::JAVA_PLAIN, &[("sasl.jaas.config", &jaas)], settings].concat();
    let consumer = Consumer::subscribed(bootstrap, &unique("refused"), "any", &properties);
    eventually_some("a refusal", || consumer.try_poll(Duration::from_millis(200)).err())
}

#[test]
fn a_wrong_password_gets_the_brokers_own_refusal_although_lagtap_has_the_right_one() {
    let options = credentials("PLAIN");
    let upstream = Cluster::shared().bootstrap_on(Listener::Sasl);
    let lagtap = proxy(&upstream, &options.each_ref().map(|option| &**option));
    assert_eq!(be_refused(&lagtap.bootstrap(), &[]), be_refused(&upstream, &[]));
}

/// Sends a token as clients do after SaslHandshake v0, with no header, and gives the broker's.
fn exchange(connection: &mut Connection, token: &str) -> String {
    let framed = Body::default().sized(&Body(token.into()));
    connection.socket.write_all(&framed.0).unwrap();
    String::from_utf8(read_frame(&connection.socket).expect("a token").split_off(4)).unwrap()
}

/// RFC 5802.
fn scram_sha_256(connection: &mut Connection) {
    let first = format!("n={USER},r={}", unique("nonce"));
    let challenge = exchange(connection, &format!("n,,{first}"));
    let field = |name| challenge.split(',').find_map(|field| field.strip_prefix(name)).unwrap();
    let (salt, rounds) =
        (BASE64_STANDARD.decode(field("s=")).unwrap(), field("i=").parse().unwrap());
    let mut salted = [0; 32];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, rounds, &salt, PASSWORD.as_bytes(), &mut salted);
    let sign = |key: &[u8], text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes()).as_ref().to_vec()
    };
    let last = format!("c=biws,r={}", field("r="));
    let (key, talk) = (sign(&salted, "Client Key"), format!("{first},{challenge},{last}"));
    let signature = sign(digest::digest(&digest::SHA256, &key).as_ref(), &talk);
    let proof: Vec<_> = key.iter().zip(signature).map(|(a, b)| a ^ b).collect();
    let verdict = exchange(connection, &format!("{last},p={}", BASE64_STANDARD.encode(proof)));
    let expected = BASE64_STANDARD.encode(sign(&sign(&salted, "Server Key"), &talk));
    assert_eq!(verdict, format!("v={expected}"));
}

pub const MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "OAUTHBEARER"];

/// No client that Kafka 4 still serves begins with SaslHandshake v0, so this does it by hand.
pub fn log_in_with_bare_tokens(address: &str, mechanism: &str) -> Connection {
    let mut connection = Connection::open(address);
    let answer = connection.ask(SASL_HANDSHAKE, 0, &Body::default().string(mechanism));
    assert_eq!(answer[..2], [0, 0], "the error code");
    match mechanism {
        "PLAIN" => assert_eq!(exchange(&mut connection, &format!("\0{USER}\0{PASSWORD}")), ""),
        "OAUTHBEARER" => {
            let claims = format!(r#"{{"sub":"{USER}","exp":{}}}"#, now_ms() / 1000 + 3600);
            let [header, claims] =
                [r#"{"alg":"none"}"#, &claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
            let token = format!("n,,\x01auth=Bearer {header}.{claims}.\x01\x01");
            assert_eq!(exchange(&mut connection, &token), "");
        }
        _ => scram_sha_256(&mut connection),
    }
    connection
}

#[test]
fn after_handshake_v0_and_bare_tokens_rewriting_and_observing_resume() {
    let kafka = Cluster::shared();
    let broker = kafka.address(kafka.broker_ids()[0], Listener::Sasl);
    let lagtap = proxy(&broker, &["--probe", "off"]);
    let real_port: i32 = broker.rsplit(':').next().unwrap().parse().unwrap();
    let real_address = Body::default().string("127.0.0.1").i32(real_port).0;
    let names_the_broker = |connection: &mut Connection| {
        let brokers = connection.ask(METADATA, 1, &Body::default().i32(0));
        brokers.windows(real_address.len()).any(|bytes| bytes == real_address)
    };
    assert!(names_the_broker(&mut log_in_with_bare_tokens(&broker, "PLAIN")));

    for mechanism in MECHANISMS {
        let topic = kafka.topic("orders", 1);
        topic.produce(0, 7);
        let mut connection = log_in_with_bare_tokens(&lagtap.bootstrap(), mechanism);
        assert!(!names_the_broker(&mut connection), "{mechanism}: Metadata wasn't rewritten");
        let fetch_v4 = Body::default().i32(-1).i32(0).i32(1).i32(1 << 20).bytes(&[0]);
        connection.ask(FETCH, 4, &fetch_v4.partition(&topic, 0).i64(0).i32(1 << 20));
        lagtap.await_figures("", &topic, 0, &[("position_offset", 7)]);
    }
    assert_eq!(lagtap.metrics().sum("lagtap_observation_errors_total", &[]), 0.0);
}
