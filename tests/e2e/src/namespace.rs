//! Runs a test in a network namespace of its own, which has only a loopback device and ends with it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::thread;

use crate::{Lagtap, Process, java};

/// Holds the namespace that the test came from.
const OUTSIDE: &str = "FAULTS_OUTER_NAMESPACE";

const NEEDS: &str = "this test needs a network namespace with two users. Run it as root with the \
    SYS_ADMIN and NET_ADMIN capabilities, or as a user who has a range in /etc/subuid, with uidmap \
    and util-linux 2.38 installed";

/// Debian keeps `ip`, `nft` and `iptables` off an ordinary user's path.
fn path() -> String {
    format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or_default())
}

fn unshare() -> Command {
    let mut unshare = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        unshare.args(["--map-root-user", "--map-auto"]);
    }
    // Mounts are its own too, so that a test can replace /etc/hosts.
    unshare.args(["--net", "--mount"]).env("PATH", path());
    unshare
}

/// Runs the calling test again in a new namespace, where this calls `test`.
pub fn enter(test: impl FnOnce()) {
    let here = fs::read_link("/proc/self/ns/net").unwrap();
    if let Some(outside) = std::env::var_os(OUTSIDE) {
        assert_ne!(here, outside, "firewall rules are set only in the test's own namespace");
        run("ip link set lo up");
        return test();
    }

    let tried = unshare().args(["ip", "link", "set", "lo", "up"]).output();
    assert!(tried.as_ref().is_ok_and(|tried| tried.status.success()), "{NEEDS}: {tried:?}");
    // Maven can't be reached from inside.
    java::classpath();
    // Another user runs it, who may not be let into the checkout.
    let public = tempfile::tempdir().unwrap();
    fs::set_permissions(&public, Permissions::from_mode(0o755)).unwrap();
    let binary = public.path().join("lagtap");
    fs::copy(Lagtap::command().get_program(), &binary).unwrap();

    let mut again = unshare();
    again.arg(std::env::current_exe().unwrap());
    again.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
    again.env(OUTSIDE, here).env("LAGTAP_BIN", binary).env_remove("LAGTAP_TEST_CLUSTER");
    let inside = Process::spawn("the test in its namespace", &mut again);
    // It has deadlines of its own.
    while inside.status().is_none() {
        thread::sleep(std::time::Duration::from_millis(100));
    }
    let log = inside.log();
    eprintln!("{log}");
    assert!(log.contains("test result: ok. 1 passed"), "it failed in its namespace");
}

/// Runs a command whose words are separated by spaces, and gives its output.
#[track_caller]
pub fn run(line: &str) -> String {
    let mut words = line.split(' ');
    let output = Command::new(words.next().unwrap()).args(words).output();
    let output = output.expect("install iproute2, nftables and iptables");
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}
