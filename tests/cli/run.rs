//! `lagtap run`.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::Path,
};

use lagtap_testkit::{
    Ports, Process, scratch_dir,
    scripted::{Broker, Consumer, frames},
};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    manual,
    names::{HOSTILE, assert_inert},
    stage::{lagtap, outcome},
};

/// Runs a command that lasts as long as `act`, and then ends with `status`. Gives lagtap's exit
/// status and its standard error.
fn trial(options: &str, group: &str, status: u8, act: fn(&mut Consumer)) -> (i32, String) {
    let broker = Broker::answering();
    let mut command = lagtap(&format!("run {} {options} -- sh -c", broker.options()));
    command.arg(r#"echo "$LAGTAP_BOOTSTRAP"; read -r status; exit "$status""#);
    let (run, mut input, output) = Process::piped("lagtap", &mut command);
    let bootstrap = BufReader::new(output).lines().next().unwrap().unwrap();
    act(&mut Consumer::connect(&bootstrap, &broker, group));
    writeln!(input, "{status}").unwrap();
    (run.wait().code().unwrap(), run.log())
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[test]
fn a_healthy_consumer_passes_with_its_figures() {
    let path = scratch_dir().join("new/report.json");
    let options = format!("--report {}", path.display());
    let (status, text) = trial(&options, "billing", 0, |consumer| consumer.read_and_commit());
    assert_eq!(status, 0, "{text}");
    assert!(text.contains("Group billing: 20 records delivered, 1 commit accepted"), "{text}");
    assert!(text.ends_with("PASSED: no findings.\n"), "{text}");
    let report = read_json(&path);
    assert_eq!((&report["verdict"], &report["findings"]), (&json!("passed"), &json!([])));
    assert_eq!(report["groups"][0]["partitions"][0]["committed_offset"], 120);
    manual::assert_has_fields("run", &[&report, &report["groups"][0]]);
}

#[test]
fn a_finding_exits_3_unless_it_is_allowed_or_the_command_failed() {
    for (options, command_status, expected) in [
        ("", 0, 3),
        ("--fail-on critical", 0, 0),
        ("--fail-on critical,commit_rewind", 0, 3),
        ("--ignore commit_rewind:^bill", 0, 0),
        ("--ignore commit_rewind:^other", 0, 3),
        ("", 42, 42),
    ] {
        let (status, text) =
            trial(options, "billing", command_status, |consumer| consumer.rewind());
        assert_eq!(status, expected, "{options}: {text}");
    }
}

#[test]
fn the_junit_report_is_xml_whatever_the_group_is_called() {
    let path = scratch_dir().join("report.xml");
    let options = format!("--report {}", path.display());
    let (status, text) = trial(&options, HOSTILE, 0, |consumer| consumer.rewind());
    assert_eq!(status, 3);
    assert_inert(&text);
    let xml = fs::read_to_string(path).unwrap();
    let xml = roxmltree::Document::parse(&xml).unwrap();
    let failure = xml.descendants().find(|node| node.has_tag_name("failure")).unwrap();
    assert_eq!(failure.attribute("type"), Some("commit_rewind"));
    let text = failure.text().unwrap();
    assert!(text.contains("orders/0") && text.matches("110..120").count() == 1, "{text}");
}

#[test]
fn the_report_can_be_the_audits_page() {
    let path = scratch_dir().join("report.html");
    let options = format!("--report {}", path.display());
    assert_eq!(trial(&options, "billing", 0, |consumer| consumer.rewind()).0, 3);
    let page = fs::read_to_string(path).unwrap();
    for words in ["FAILED: 1 finding", "commit_rewind", "20 offsets, 0 of them repeats"] {
        assert!(page.contains(words), "{words}: {page}");
    }
}

#[test]
fn the_command_is_told_where_lagtap_is_and_without_traffic_the_run_fails() {
    let mut command = lagtap(&format!("run --upstream {} -- sh -c", Broker::answering().address));
    command.arg(r#"echo "$0 $LAGTAP_BOOTSTRAP $LAGTAP_URL"; echo its own error >&2"#);
    let (status, out, error) = outcome(command.arg("-Da={bootstrap},{bootstrap}"));
    let [argument, bootstrap, url] = out.split_whitespace().collect::<Vec<_>>()[..] else {
        panic!("only the command writes to standard output: {out}")
    };
    assert_eq!(argument, format!("-Da={bootstrap},{bootstrap}"));
    assert!(bootstrap.starts_with("127.0.0.1:") && !bootstrap.ends_with(":19092"), "{bootstrap}");
    assert!(error.contains(&format!("{url}/")) && error.contains("its own error\n"), "{error}");
    assert!(status == 1 && error.contains("No Kafka traffic passed through"), "{error}");
}

#[test]
fn a_client_that_gets_nowhere_fails_the_run_with_its_cause() {
    let nobody = Ports::reserve(1);
    let tls_hello = b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03".repeat(8);
    for (upstream, bytes, cause) in [
        (Broker::answering().address.to_string(), tls_hello, "disagree about TLS"),
        (nobody.address(0), frames::commit(100, 1).request, "no broker answers"),
    ] {
        let mut command = lagtap(&format!("run --upstream {upstream} -- sh -c"));
        command.arg(r#"echo "$LAGTAP_BOOTSTRAP"; read -r line"#);
        let (run, mut input, output) = Process::piped("lagtap", &mut command);
        let bootstrap = BufReader::new(output).lines().next().unwrap().unwrap();
        let mut socket = TcpStream::connect(bootstrap).unwrap();
        let _until_closed = socket.write_all(&bytes).and_then(|()| socket.read(&mut [0]));
        writeln!(input).unwrap();
        assert_eq!(run.wait().code(), Some(1));
        assert!(run.log().contains(&format!("{cause}, so nothing was checked")), "{}", run.log());
    }
}

#[test]
fn a_report_is_written_though_the_command_deleted_its_directory() {
    let (dir, nobody) = (scratch_dir(), Ports::reserve(1));
    let words = format!("run --upstream {} --report out/r.json -- rm -r out", nobody.address(0));
    assert_eq!(outcome(lagtap(&words).current_dir(&dir)).0, 1);
    assert_eq!(read_json(&dir.join("out/r.json"))["verdict"], "no_traffic");
}

#[test]
fn signals_reach_the_command_and_its_end_by_one_is_passed_on() {
    let mut command = lagtap(&format!("run {} -- sh -c", Broker::answering().options()));
    command.arg("trap 'echo usr1' USR1; trap 'echo int' INT; echo up; while :; do sleep 0.1; done");
    let (run, _input, output) = Process::piped("lagtap", &mut command);
    let mut lines = BufReader::new(output).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "up");
    for (signal, line) in [(Signal::USR1, "usr1"), (Signal::INT, "int")] {
        run.signal(signal);
        assert_eq!(lines.next().unwrap(), line);
    }
    run.signal(Signal::TERM);
    assert_eq!(run.wait().code(), Some(143));
    assert!(run.log().contains("lagtap report"));
}

#[test]
fn a_command_that_cannot_start_is_named_without_its_arguments() {
    for command in [&["no-such-program", "--password=hunter2"][..], &["no-such-program hunter2"]] {
        let words = format!("run {} --", Broker::answering().options());
        let (status, _, error) = outcome(lagtap(&words).args(command).env("RUST_LOG", "trace"));
        assert!(status == 1 && error.contains("can't run \"no-such-program"), "{error}");
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[cfg(feature = "failpoints")]
#[test]
fn a_fault_in_lagtaps_own_engine_never_passes() {
    for cue in ["engine-panic", "finish-panic"] {
        let (broker, cues) = (Broker::answering(), scratch_dir());
        let path = cues.join("report.json");
        let mut command =
            lagtap(&format!("run {} --report {} -- sh -c", broker.options(), path.display()));
        command.arg(r#"echo "$LAGTAP_BOOTSTRAP"; read -r _"#).env("FAILPOINTS_DIR", &cues);
        let (run, mut input, output) = Process::piped("lagtap", &mut command);
        let bootstrap = BufReader::new(output).lines().next().unwrap().unwrap();
        fs::write(cues.join(cue), "").unwrap();
        Consumer::connect(&bootstrap, &broker, "billing").read_and_commit();
        writeln!(input).unwrap();
        assert_eq!(run.wait().code(), Some(1), "{cue}: {}", run.log());
        assert_eq!(read_json(&path)["verdict"], "lagtap_failed");
    }
}
