//! The status page in Chromium.

use std::process::Command;

use lagtap_e2e::java::Consumer;
use lagtap_e2e::{
    At, Cluster, Lagtap, Ports, Process, eventually, eventually_eq, eventually_some, unique,
};
use serde_json::json;

use crate::browser::{BACKSPACE, Browser, DESKTOP, END, ENTER, PHONE, TAB};

const GROUPS: &str = "tr.group .label";
const NONE: [&str; 0] = [];

#[test]
fn the_demo_shows_its_incidents_above_its_healthy_group() {
    let demo = Process::spawn("the demo", &mut Command::new(env!("CARGO_BIN_EXE_demo")));
    // The demo has deadlines of its own, and each step may take as long as one of ours.
    while !demo.log().contains("Metrics   ") {
        assert_eq!(demo.status(), None, "the demo has failed");
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    let log = demo.log();
    let admin = log.split_once("Page      http://").unwrap().1.split('/').next().unwrap();
    let page = Browser::open(admin);

    let kinds = || page.texts("#current .kind");
    eventually_eq("the gravest finding", Some("retention_loss".to_owned()), || {
        kinds().into_iter().next()
    });
    eventually_eq("the groups, and the last", (6, Some("shipping".to_owned())), || {
        let mut groups = page.texts(GROUPS);
        (groups.len(), groups.pop())
    });
    let troubled = page.texts(".trouble strong");
    assert!(troubled.contains(&"thumbnails".into()), "{troubled:?}");
    assert!(!troubled.contains(&"shipping".into()), "{troubled:?}");
    for part in ["deleted", "uncommitted", "unfetched"] {
        assert!(!page.texts(&format!("#table .bar .{part}")).is_empty(), "no bar is {part}");
    }
    eventually("a history", || {
        page.evaluate("document.querySelector('polyline').points.length").as_u64() >= Some(5)
    });

    let backgrounds = ["light", "dark"].map(|scheme| {
        page.prefer(scheme);
        page.screenshot(&format!("demo-{scheme}"), DESKTOP);
        page.evaluate("[document.documentElement, document.body].map(e => getComputedStyle(e).backgroundColor)")
    });
    assert_ne!(backgrounds[0], backgrounds[1]);
    page.screenshot("demo-phone", PHONE);

    page.evaluate("document.querySelector('#more-current').click()");
    for kind in ["commit_gap", "consumer_stall", "ghost_lag", "rebalance_loop"] {
        eventually(kind, || kinds().contains(&kind.into()));
    }

    page.press("/fraud".chars());
    eventually_eq("the filtered groups", vec!["fraud-check".to_owned()], || page.texts(GROUPS));
    eventually("the keyboard to reach a partition", || {
        page.press([TAB]);
        page.evaluate("document.activeElement.matches('#table button')") == true
    });
    page.press([ENTER]);
    eventually("its offsets", || page.texts(".facts dt").contains(&"Committed offset".into()));
    page.screenshot("demo-filtered", DESKTOP);
    page.press("/".chars().chain([END]).chain([BACKSPACE; 5]).chain([TAB]).chain("invoi".chars()));
    eventually_eq("the topic's groups", vec!["invoicing".to_owned()], || page.texts(GROUPS));

    page.evaluate("document.querySelector('.trouble .to-finding').click()");
    eventually_eq("the linked finding", vec!["retention_loss".to_owned()], || {
        page.texts("#linked .kind")
    });

    let origins =
        "[...new Set(performance.getEntriesByType('resource').map(r => new URL(r.name).host))]";
    assert_eq!(page.evaluate(origins), json!([admin]));
    assert_eq!(page.errors(), NONE);
    assert_shows_the_audit(
        &page,
        log.split_once(" is in file://").unwrap().1.lines().next().unwrap(),
    );
}

fn assert_shows_the_audit(page: &Browser, path: &str) {
    page.visit(&format!("file://{path}"));
    let (groups, statuses) = (page.texts("h2 .name"), page.texts("h2 .badge"));
    assert_eq!(
        (groups.len(), &*groups[5], &*statuses[0]),
        (6, "shipping", "critical"),
        "{groups:?}"
    );
    for mark in ["held", "commit"] {
        let drawn = format!("document.querySelector('#group-5 .lane .{mark}').offsetWidth > 0");
        assert_eq!(page.evaluate(&drawn), true, "{mark}");
    }
    for scheme in ["dark", "light"] {
        page.prefer(scheme);
        page.screenshot(&format!("audit-{scheme}"), DESKTOP);
    }
    page.screenshot("audit-phone", PHONE);
    assert_eq!(page.errors(), NONE);
}

#[test]
fn an_empty_page_says_what_to_do_then_shows_markup_as_text_then_an_outage() {
    let kafka = Cluster::shared();
    let lagtap = Lagtap::proxy(&kafka.bootstrap(), &["--stall-after", "1s"]);
    let page = Browser::open(lagtap.admin());
    let advice = eventually_some("the empty state", || page.texts("#empty").pop());
    assert!(advice.contains(&lagtap.bootstrap()), "{advice}");
    page.screenshot("empty", DESKTOP);

    let group = unique(r#""'><img src=x onerror="document.title='run'"><b>&amp;</b>"#);
    let client = "</td><script>document.title='run'</script>";
    let topic = kafka.topic(&"long".repeat(50), 1);
    topic.produce(0, 1500);
    let consumer =
        Consumer::subscribed(&lagtap.bootstrap(), &group, &topic, &[("client.id", client)]);
    consumer.consume(1500);
    consumer.commit_at(&topic, 0, 40);
    consumer.keep_polling();
    eventually_eq("the lag", vec!["1,460".to_owned()], || page.texts("#table .lag"));
    assert_eq!(page.texts(GROUPS), [group.as_str()]);
    assert_eq!(page.texts("#empty"), NONE);
    eventually("the finding", || page.texts("#current .where").concat().contains(&group));
    assert!(page.texts("#current .advice").concat().contains("commit"));
    page.evaluate("document.querySelector('#table button').click()");
    eventually("the client id", || page.texts(".facts dd").contains(&client.into()));
    assert_eq!(
        page.evaluate("document.querySelectorAll('main img, main b, main script').length"),
        0
    );
    assert_ne!(page.evaluate("document.title"), "run");
    page.screenshot("markup", DESKTOP);
    page.screenshot("markup-phone", PHONE);
    assert_eq!(page.errors(), NONE);

    drop(consumer);
    lagtap.process().kill();
    eventually("the outage", || page.texts("#offline").concat().contains("doesn't answer"));
    page.screenshot("outage", DESKTOP);
}

#[test]
fn with_kafka_out_of_reach_the_page_says_so() {
    let unused = Ports::reserve(1);
    let lagtap = Lagtap::watch(&unused.address(0), &[]);
    let page = Browser::open(lagtap.admin());
    eventually("the banner", || !page.texts("#kafka-down").is_empty());
    assert!(page.texts("#cautions").concat().contains(&unused.address(0)));
    page.screenshot("kafka-down", DESKTOP);
}

#[test]
fn of_5000_partitions_few_are_drawn_and_the_worst_come_first() {
    let (kafka, prefix) = (Cluster::shared(), unique("many"));
    let topic = kafka.topic("wide", 50);
    topic.produce(37, 100);
    let groups: Vec<_> = (0..100).map(|number| format!("{prefix}-{number:02}")).collect();
    for (number, group) in groups.iter().enumerate() {
        let behind = if number == 61 { 90 } else { 1 };
        let commit = |at| At::new(&topic, at, if at == 37 { 100 - behind } else { 0 });
        kafka.admin().set_group_offsets(group, &(0..50).map(commit).collect::<Vec<_>>());
    }
    let lagtap =
        Lagtap::watch(&kafka.bootstrap(), &["--groups", &prefix, "--probe-interval", "2s"]);
    let page = Browser::open(lagtap.admin());
    eventually("all partitions", || page.texts("#totals").concat().contains("5,000"));
    eventually_eq("the first group", Some(groups[61].clone()), || {
        page.texts(GROUPS).into_iter().next()
    });
    assert_eq!(page.texts("tr.partition .note")[0], "/37");
    assert!(page.texts("#table tr").len() < 500);
    page.screenshot("many", DESKTOP);
    page.press("/".chars().chain(groups[99].chars()));
    eventually_eq("the filtered groups", groups[99..].to_vec(), || page.texts(GROUPS));
    assert_eq!(page.errors(), NONE);
    kafka.admin().delete_groups(&groups);
}
