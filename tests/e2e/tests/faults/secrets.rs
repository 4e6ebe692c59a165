//! No secret and no record byte reaches any output, even at the most talkative log level.

use std::fs;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine as _};
use lagtap_e2e::java::Consumer;
use lagtap_e2e::load::{Clients, MARK};
use lagtap_e2e::sasl::{self, PASSWORD};
use lagtap_e2e::stage::{OPTIONS, Stage};
use lagtap_e2e::{
    Certs, Cluster, Lagtap, Listener, Ports, Process, Signal, eventually, scratch_dir,
};

use crate::sasl::{MECHANISMS, WRONG_PASSWORD, be_refused, credentials, log_in_with_bare_tokens};

/// How every unsecured OAUTHBEARER token and the last SCRAM token begin.
const TOKENS: [&str; 2] = ["eyJhbGciOiJub25lIn0", "c=biws,r="];

/// As text, and as `{:?}`, `{:x?}`, a hex dump and base64 show bytes.
fn spellings(secret: &str) -> Vec<String> {
    let bytes = secret.as_bytes();
    let listed = |list: String| list.trim_matches(['[', ']']).to_owned();
    let hex: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let mut all = vec![secret.into(), listed(format!("{bytes:?}")), listed(format!("{bytes:x?}"))];
    all.extend([hex.concat(), hex.join(" "), hex.concat().to_uppercase()]);
    all.extend((0..3).map(|skip| {
        let whole_groups = (bytes.len() - skip) / 3 * 3;
        BASE64_STANDARD_NO_PAD.encode(&bytes[skip..skip + whole_groups])
    }));
    all
}

fn leak<'a>(output: &'a str, secret: &str) -> Option<&'a str> {
    let found = spellings(secret).iter().find_map(|spelling| output.find(spelling))?;
    output[output[..found].rfind('\n').map_or(0, |end| end + 1)..].lines().next()
}

#[test]
fn the_search_finds_a_secret_however_it_is_printed() {
    let token = format!("\0reader\0{PASSWORD}");
    let bytes = token.as_bytes();
    let base64 = BASE64_STANDARD_NO_PAD.encode(bytes);
    for line in [format!("{token:?}"), format!("{bytes:?}"), format!("{bytes:02x?}"), base64] {
        assert_eq!(leak(&format!("before\n{line}\nafter"), PASSWORD), Some(&*line));
    }
}

fn assert_discreet(log_format: &str, probe: &str, mechanism: &str) {
    let (kafka, dir) = (Cluster::shared(), scratch_dir());
    let certs = kafka.certs();
    let [audit, state] = ["audit", "state"].map(|name| dir.join(name).display().to_string());
    let credentials = credentials(mechanism);
    let options = [
        OPTIONS,
        &credentials.each_ref().map(|option| &**option),
        &["--log-format", log_format, "--probe", probe, "--state-dir", &state, "--drain", "0s"],
        &["--audit-log", &audit, "--audit-commits", "--compat", "kafka-lag-exporter"],
        &["--upstream-ca", &certs.ca, "--upstream-cert", &certs.client_cert],
        &["--upstream-key", &certs.client_key],
    ];
    let mut command = Lagtap::command();
    command.env("RUST_LOG", "trace").env("RUST_BACKTRACE", "full").env("FAILPOINTS_DIR", &dir);
    let upstream = kafka.bootstrap_on(Listener::SaslTls);
    let lagtap = Lagtap::start(command, "proxy", &upstream, &options.concat());
    let clients =
        Clients { java: sasl::JAVA_OAUTHBEARER, librdkafka: Some(sasl::LIBRDKAFKA_PLAIN) };
    let stage = Stage::new(kafka, lagtap, clients);
    let (lagtap, bootstrap) = (&stage.lagtap, stage.lagtap.bootstrap());

    be_refused(&bootstrap, &[]);
    for mechanism in MECHANISMS {
        log_in_with_bare_tokens(&bootstrap, mechanism);
    }
    fs::write(dir.join("tap-panic"), "").unwrap();
    // A consumer that stops behind makes lagtap fetch for itself, and report findings.
    let group = lagtap_e2e::unique("idle");
    let idle = Consumer::subscribed(&bootstrap, &group, &stage.topic, sasl::JAVA_SCRAM_256);
    idle.consume(1);
    idle.pause_fully(&stage.topic);
    eventually("a finding", || lagtap.findings().iter().any(|finding| finding.group == group));

    let routes = ["/", "/metrics", "/api/v1/partitions", "/api/v1/findings", "/api/v1/status"];
    let mut outputs: Vec<_> = routes.iter().map(|route| lagtap.get(route)).collect();
    outputs.extend([lagtap.status(&[]), lagtap.status(&["--json"])]);
    let Stage { load, lagtap, topic, .. } = stage;
    drop((idle, load));
    lagtap.process().signal(Signal::TERM);
    assert_eq!(lagtap.process().wait().code(), Some(0));
    let (log, audit) = (lagtap.process().log(), fs::read_to_string(audit).unwrap());
    assert!(log.contains("DEBUG") && log.contains(&*topic) && audit.contains(&*topic));
    outputs.extend([log, audit, fs::read_to_string(format!("{state}/brokers.json")).unwrap()]);

    let key = fs::read_to_string(&certs.client_key).unwrap();
    let key_line = key.lines().nth(2).unwrap();
    let outputs = outputs.join("\n");
    for secret in [PASSWORD, WRONG_PASSWORD, MARK, key_line].into_iter().chain(TOKENS) {
        assert_eq!(leak(&outputs, secret), None, "{secret} was given away");
    }
}

#[test]
fn nothing_leaks_with_a_text_log_and_lagtaps_own_probes() {
    assert_discreet("text", "own", "PLAIN");
}

#[test]
fn nothing_leaks_with_a_json_log_and_borrowed_connections() {
    assert_discreet("json", "borrow", "SCRAM-SHA-256");
}

/// An easy slip where a Kubernetes secret can fill either a file or a variable.
#[test]
fn a_secret_given_in_place_of_its_file_is_not_repeated() {
    let (certs, nobody) = (Certs::generate(), Ports::reserve(1));
    let key = fs::read_to_string(&certs.client_key).unwrap();
    let keystore = fs::read_to_string(&certs.client_keystore).unwrap();
    let slips = [
        ("upstream-key", &*key, &["--upstream-cert", &certs.client_cert][..]),
        ("upstream-cert", &keystore, &["--upstream-key", &certs.client_key]),
        ("listen-key", &key.replace('\n', " "), &["--listen-cert", &certs.client_cert]),
        ("sasl-password-file", PASSWORD, &["--sasl-mechanism", "PLAIN", "--sasl-username", "a"]),
    ];
    for (option, secret, others) in slips {
        let mut command = Lagtap::command();
        command.args(["proxy", "--upstream", &nobody.address(0)]).args(others);
        let variable = format!("LAGTAP_{}", option.replace('-', "_").to_uppercase());
        command.env(&variable, secret).env("RUST_LOG", "trace");
        let refused = Process::spawn("lagtap", &mut command);
        assert_eq!(refused.wait().code(), Some(2), "{option}");
        let log = refused.log();
        assert!(log.contains(option) || log.contains(&variable), "{log}");
        for secret in [PASSWORD, key.lines().nth(2).unwrap()] {
            assert_eq!(leak(&log, secret), None, "{option}");
        }
    }
}
