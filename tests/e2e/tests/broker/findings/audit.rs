//! The audit log of a real consumer's life.

use lagtap_e2e::{Finding, eventually_eq, scratch_dir};
use serde_json::{Value, json};

use super::app::{Client, start_group_at};
use super::verdict::PATIENT;
use crate::scene::Scene;

/// What a line says, in few words.
fn gist(line: &Value) -> String {
    let text = |key: &str| line[key].as_str().unwrap_or_else(|| panic!("no {key} in {line}"));
    match text("type") {
        "assignment" => format!("holds {}", line["partitions"]),
        "commit" => format!("{} to {}: {}", line["old_offset"], line["new_offset"], text("result")),
        _ => {
            let (from, to) = (&line["from_offset"], &line["to_offset"]);
            format!("{} {from}..{to} {}", text("kind"), text("state"))
        }
    }
}

on_clients!(the_audit_log_tells_a_consumers_life_in_order: java, librdkafka_848);
fn the_audit_log_tells_a_consumers_life_in_order(client: Client) {
    let file = scratch_dir().join("audit.jsonl");
    let scene = Scene::new(&[PATIENT, &["--audit-log", file.to_str().unwrap(), "--audit-commits"]]);
    scene.topic.produce(0, 20);
    start_group_at(&scene, 2);
    let app = client.join(&scene, &[("client.id", "till")]);
    app.poll_through(18);
    app.commit(11);
    app.commit(6);
    scene.await_finding("commit_gap", "open", 6..20);
    app.commit(20);
    scene.await_finding("commit_gap", "resolved", 6..20);
    drop(app);

    let read = || -> Vec<Value> {
        let text = std::fs::read_to_string(&file).unwrap();
        let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let lines = whole.map(|line| serde_json::from_str::<Value>(line).unwrap());
        // The tests of `lagtap report` cover these.
        let for_reports = ["holding", "delivery", "membership"];
        lines.filter(|line| !for_reports.iter().any(|name| line["type"] == *name)).collect()
    };
    let holds = format!("holds {}", json!({&*scene.topic: [0]}));
    let story = [
        &holds,
        "2 to 11: ok",
        "11 to 6: ok",
        "commit_rewind 6..11 event",
        "commit_gap 6..20 open",
        "6 to 20: ok",
        "commit_gap 6..20 resolved",
        "holds {}",
    ];
    // Under KIP-848 a member may first be given nothing.
    let told = || read().iter().map(gist).skip_while(|gist| gist == "holds {}").collect();
    eventually_eq("the audit log", story.map(String::from).to_vec(), told);

    let lines = read();
    for line in &lines {
        assert_eq!((&line["schema"], &line["group"]), (&json!(1), &json!(scene.group)), "{line}");
        assert_eq!(line["client_id"], "till", "{line}");
        assert_eq!(line["kafka_cluster"], scene.kafka.id(), "{line}");
    }
    let of_type = |name: &'static str| lines.iter().filter(move |line| line["type"] == name);
    let member = &of_type("assignment").next().unwrap()["member"];
    for commit in of_type("commit") {
        assert_eq!(&commit["member"], member);
        assert!(commit["generation"].as_i64() > Some(0), "{commit}");
    }
    let rewind: Finding =
        serde_json::from_value(of_type("finding").next().unwrap().clone()).unwrap();
    assert_eq!(rewind, scene.lagtap.await_finding(&scene.group, "commit_rewind"));
}
