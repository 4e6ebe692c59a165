//! The tables in `docs/clients.md` must say what this run saw. `make clients-table` rewrites them.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

use lagtap_e2e::{Metrics, checkout, java};

use crate::Client;
use crate::log::Broker;

const APIS: [&str; 5] = ["ApiVersions", "Fetch", "ListOffsets", "OffsetCommit", "OffsetFetch"];

/// Held while the page is read or written.
static PAGE: Mutex<()> = Mutex::new(());

fn page() -> PathBuf {
    checkout().join("docs/clients.md")
}

/// Of the table whose first column has this heading.
fn rows<'a>(text: &'a str, heading: &str) -> impl Iterator<Item = &'a str> {
    let start = format!("| {heading} |");
    let body = text.lines().skip_while(move |line| !line.starts_with(&start)).skip(2);
    body.take_while(|line| line.starts_with('|'))
}

fn name_in(row: &str) -> &str {
    row.split('|').nth(1).unwrap().trim()
}

pub fn names(heading: &str) -> Vec<String> {
    let _page = PAGE.lock();
    rows(&fs::read_to_string(page()).unwrap(), heading).map(|row| name_in(row).into()).collect()
}

/// The versions of an API that clients sent.
pub fn versions_used(metrics: &Metrics, api: &str) -> BTreeSet<u16> {
    let series = metrics.series("lagtap_requests_total", &[("api", api)]);
    series.iter().map(|sample| sample.labels["version"].parse().unwrap()).collect()
}

/// The newest of them.
pub fn version_used(metrics: &Metrics, api: &str) -> Option<u16> {
    versions_used(metrics, api).pop_last()
}

fn newest_kafka() -> String {
    let jars = java::classpath().split_once("/*").unwrap().0;
    let release = |jar: fs::DirEntry| {
        let name = jar.file_name().into_string().ok()?;
        Some(name.strip_prefix("kafka_2.13-")?.strip_suffix(".jar")?.to_owned())
    };
    fs::read_dir(jars).unwrap().flatten().find_map(release).expect("the broker's jar")
}

pub fn check_row(client: &Client, version: &str, metrics: &Metrics) {
    let broker = match client.broker {
        Broker::Newest => newest_kafka(),
        Broker::Old(release, _) => release.name().into(),
    };
    let used =
        APIS.map(|api| version_used(metrics, api).map_or("none".into(), |v| format!("v{v}")));
    let bug = client.bug.facts();
    let cells = [client.name, version, &broker, &used.join(" | "), bug.in_words];
    check("Client", &format!("| {} | `{}` |", cells.join(" | "), bug.kind));
}

pub fn check(heading: &str, seen: &str) {
    let _page = PAGE.lock();
    let text = fs::read_to_string(page()).unwrap();
    let written = rows(&text, heading).find(|row| name_in(row) == name_in(seen));
    let written = written.unwrap_or_else(|| panic!("docs/clients.md lacks the row\n{seen}"));
    if std::env::var_os("UPDATE_CLIENTS_TABLE").is_some() {
        fs::write(page(), text.replacen(&format!("\n{written}\n"), &format!("\n{seen}\n"), 1))
            .unwrap();
    } else {
        assert_eq!(written, seen, "docs/clients.md is out of date: run `make clients-table`");
    }
}
