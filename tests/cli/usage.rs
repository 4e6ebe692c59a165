//! Help, and one message for each mistake.

use std::{fs, net::TcpListener};

use lagtap_testkit::{Lagtap, Ports, scratch_dir, scripted::Broker};

use crate::stage::{lagtap, outcome};

#[test]
fn each_command_has_help_whose_examples_use_real_options() {
    let help = |command: &str| outcome(&mut lagtap(&format!("{command} --help"))).1;
    let commands =
        ",proxy,run,watch,status,intercept,intercept install,intercept remove,completions";
    assert!(help("intercept remove").contains("Open connections may be reset"));
    for command in commands.split(',') {
        let text = help(command);
        let (_, examples) = text.split_once("Examples:\n").expect(command);
        for example in examples.lines().filter_map(|line| line.strip_prefix("  lagtap ")) {
            let own = example.split(" -- ").next().unwrap();
            let is_name = |word: &&str| word.starts_with(|c: char| c.is_ascii_lowercase());
            let shown = help(&own.split(' ').take_while(is_name).collect::<Vec<_>>().join(" "));
            assert!(shown.contains("Usage:"), "{example}");
            for flag in own.split(' ').filter(|word| word.starts_with("--")) {
                assert!(shown.contains(&format!(" {flag}")), "{flag} in {example}");
            }
        }
    }
}

#[test]
fn completions_know_the_options() {
    for shell in ["bash", "zsh", "fish"] {
        let (status, script, _) = outcome(&mut lagtap(&format!("completions {shell}")));
        assert!(status == 0 && script.contains("stall-after"), "{shell}");
    }
}

#[test]
fn wrong_usage_exits_2_with_one_message_that_has_the_fix() {
    let dir = scratch_dir();
    fs::write(dir.join("big.toml"), "#".repeat((1 << 20) + 1)).unwrap();
    fs::write(dir.join("empty.pem"), "").unwrap();
    let start = "--upstream 127.0.0.1:1 --admin 0";
    for (words, fix) in [
        ("proxy".into(), "--upstream kafka:9092"),
        ("proxy --upstream kafka".into(), "write it as kafka:9092"),
        ("proxy --upstrem kafka:9092".into(), "'--upstream'"),
        ("proxy --bootstrap-server kafka:9092".into(), "the bootstrap servers are --upstream"),
        ("proxy kafka:9092".into(), "an address needs its option"),
        (format!("proxy {start} --upstream-tls false"), "takes =false"),
        (format!("proxy {start} --stall-after 300"), "\"300s\""),
        (format!("proxy {start} --config absent.toml"), "check --config"),
        (format!("proxy {start} --config big.toml"), "raise --max-config-size"),
        (format!("proxy {start} --audit-log absent/audit"), "a directory that exists"),
        (format!("proxy {start} --listen 0 --upstream-ca empty.pem"), "empty.pem"),
        (format!("watch {start} --listen 0"), "unexpected argument '--listen'"),
        (format!("watch {start} --probe off"), "use --probe auto"),
        (format!("run {start}"), "<CMD>"),
        (format!("run {start} --report empty.pem/report.xml -- echo ran"), "--report"),
        ("intercept install --intercept-listen 19091".into(), "--uid"),
    ] {
        let (status, out, error) = outcome(lagtap(&words).current_dir(&dir));
        assert_eq!(
            (status, &*out, error.matches("error:").count()),
            (2, "", 1),
            "{words}: {error}"
        );
        assert!(error.contains(fix), "{words}: {error}");
    }
}

#[test]
fn a_wrong_variable_is_named() {
    let (status, _, error) = outcome(lagtap("proxy").env("LAGTAP_PAUSE_AGE", "10"));
    assert!(status == 2 && error.contains("LAGTAP_PAUSE_AGE") && error.contains("10s"), "{error}");
}

#[test]
fn a_port_in_use_exits_1_and_names_its_option() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    for option in ["--listen", "--admin", "--metrics-listen"] {
        let words = format!("proxy {} {option} {address}", Broker::answering().options());
        let (status, _, error) = outcome(&mut lagtap(&words));
        assert_eq!((status, error.lines().count()), (1, 1), "{error}");
        assert!(error.contains(&format!("{address} ({option})")), "{error}");
        assert!(error.contains("choose another"), "{error}");
    }
}

#[test]
fn one_file_serves_the_proxy_and_status() {
    let (broker, file) = (Broker::answering(), scratch_dir().join("lagtap.toml"));
    let ports = Ports::reserve(1);
    let text = format!("upstream = \"{}\"\nlisten = 0\nadmin = {}", broker.address, ports.port(0));
    fs::write(&file, text).unwrap();
    let _proxy = Lagtap::serve(lagtap("proxy").env("LAGTAP_CONFIG", &file));
    let (status, out, error) = outcome(lagtap("status --config").arg(&file));
    assert!(status == 0 && out.contains(&broker.address.to_string()), "{out}{error}");
}
