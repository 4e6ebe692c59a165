//! `[[override]]` and `--ignore`, on consumers that have the same bug.

use lagtap_e2e::{Cluster, Lagtap, scratch_dir, unique};

use super::app::{App, Client};
use super::verdict::{QUICK, assert_exactly};

/// A member of a new group that reads a topic's ten records, and commits nothing.
fn non_committer(lagtap: &Lagtap, group: &str, topic: &str) -> (String, App) {
    let group = unique(group);
    let app =
        Client::librdkafka().join_at(&lagtap.bootstrap(), &group, topic, &[("client.id", &group)]);
    app.poll_through(10);
    lagtap.await_figures(&group, topic, 0, &[("uncommitted_offsets", 10)]);
    (group, app)
}

/// Group `archiver` is spared on topic `clicks` alone. It starts first, so it would be found first.
fn assert_only_the_archiver_of_clicks_is_spared(options: &[&str]) {
    let kafka = Cluster::shared();
    let (clicks, orders) = (kafka.topic("clicks", 1), kafka.topic("orders", 1));
    clicks.produce(0, 10);
    orders.produce(0, 10);
    let lagtap = Lagtap::proxy(&kafka.bootstrap(), &[QUICK, options].concat());
    let _spared = non_committer(&lagtap, "archiver", &clicks);
    let other_topic = non_committer(&lagtap, "archiver", &orders);
    let other_group = non_committer(&lagtap, "billing", &clicks);

    let findings = assert_exactly(&lagtap, &[("commit_gap", 0..10), ("commit_gap", 0..10)]);
    let mut groups: Vec<_> = findings.iter().map(|finding| &finding.group).collect();
    groups.sort();
    assert_eq!(groups, [&other_topic.0, &other_group.0]);
    assert_eq!(lagtap.metrics().sum("lagtap_findings_total", &[]), 2.0);
}

#[test]
fn an_override_gives_one_sink_more_time() {
    let config = scratch_dir().join("lagtap.toml");
    let table = "[[override]]\ngroup = '^archiver-'\ntopic = '^clicks-'\nstall-after = '1h'\n";
    std::fs::write(&config, table).unwrap();
    assert_only_the_archiver_of_clicks_is_spared(&["--config", config.to_str().unwrap()]);
}

#[test]
fn ignore_silences_one_kind_for_one_group_and_topic() {
    let ignores = ["--ignore", "commit_gap:^archiver-:^clicks-", "--ignore", "commit_rewind"];
    assert_only_the_archiver_of_clicks_is_spared(&ignores);
}
