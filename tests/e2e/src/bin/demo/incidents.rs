//! The scripts.

use std::thread;
use std::time::Duration;

use lagtap_e2e::java::SpringListener;
use lagtap_e2e::{Message, Row};

use crate::part::{Part, Running, Script};

pub const HEALTHY: &str = "shipping";

pub const SCRIPTS: &[Script] = &[
    Script {
        title: "Healthy",
        group: HEALTHY,
        topic: "orders",
        story: "reads and commits as it should.",
        play: healthy,
    },
    Script {
        title: "1. The filter",
        group: "fraud-check",
        topic: "payments",
        story: "keeps up, but drops records without committing them.",
        play: filter,
    },
    Script {
        title: "2. The pause",
        group: "invoicing",
        topic: "invoices",
        story: "pauses, so its client's own lag figure freezes at 0.",
        play: pause,
    },
    Script {
        title: "3. Compaction",
        group: "price-cache",
        topic: "prices",
        story: "is stuck at a record 600 s old, which Kafka compacts away.",
        play: compaction,
    },
    Script {
        title: "4. Retention",
        group: "archive",
        topic: "clicks",
        story: "is so far behind that retention deletes what it hasn't read.",
        play: retention,
    },
    Script {
        title: "5. The slow poll",
        group: "thumbnails",
        topic: "uploads",
        story: "takes longer over each poll than max.poll.interval.ms allows.",
        play: overrun,
    },
];

fn healthy(part: &Part) -> Running {
    part.stage.keep_feeding(part.topic, "order");
    let auto_commit = [("enable.auto.commit", "true"), ("auto.commit.interval.ms", "500")];
    let consumer = part.stage.consumer(part.group, part.topic, &auto_commit);
    consumer.keep_polling();
    part.show(&["committed_offset", "lag_records"], |_| true);
    Box::new(consumer)
}

fn filter(part: &Part) -> Running {
    let &Part { stage, group, topic, .. } = part;
    part.produce_old(10, "suspicious");
    let consumer: Running = if stage.is_kafka() {
        Box::new(SpringListener::start(&stage.lagtap.bootstrap(), group, topic, false))
    } else {
        Box::new(part.consumer_at(10))
    };
    part.await_row(|row| row.int("committed_offset") == Some(10));
    part.produce_old(5000, "drop");
    stage.keep_feeding(topic, "drop");
    let caught_up =
        |row: &Row| row.int("unfetched_offsets") == Some(0) && row.int("lag_offsets") > Some(5000);
    part.say("To an exporter it is far behind. lagtap sees that it has read everything:");
    part.show(&["lag_offsets", "unfetched_offsets", "uncommitted_offsets"], caught_up);
    part.show_finding("commit_gap");

    part.say("Retention deletes the old records. A lag in offsets goes on counting them:");
    let position = part.await_row(caught_up).int("position_offset").unwrap();
    stage.expire(topic, |added| {
        part.await_row(|row| row.int("position_offset") >= Some(position + added));
    });
    part.show(&["lag_offsets", "lag_records"], |row| row.int("deleted_offsets") >= Some(5000));
    part.show_finding("ghost_lag");
    consumer
}

fn pause(part: &Part) -> Running {
    part.produce_old(10, "invoice");
    let consumer = part.consumer_paused_at(10);
    part.stage.keep_feeding(part.topic, "invoice");
    part.say("Records keep coming. lagtap asks the broker, and its figures move:");
    for lag in [5, 20] {
        part.show(&["paused", "lag_records", "lag_seconds"], |row| {
            row.int("lag_records") >= Some(lag)
        });
    }
    part.show_finding("consumer_stall");
    Box::new(consumer)
}

fn compaction(part: &Part) -> Running {
    let &Part { stage, topic, .. } = part;
    if !stage.is_kafka() {
        part.say("Left out, since only Apache Kafka has a log cleaner.");
        return Box::new(());
    }
    part.produce_old(100, "price");
    let consumer = part.consumer_paused_at(100);
    let update = |key, age| stage.produce(topic, &[Message::new("price").key(key).aged(age)]);
    update("apple", 600);
    update("apple", 45);
    update("pear", 0);
    let is_exact = |row: &Row| {
        row.int("lag_seconds_is_lower_bound") == Some(0) && row.int("lag_seconds") >= Some(600)
    };
    part.await_row(|row| is_exact(row) && row.int("lag_offsets") == Some(3));

    stage.compact_away(topic, 100);
    consumer.resume(topic, &[0]);
    part.say(
        "An exporter that reads the record at the commit gets the next one, which is 45 s old. \
         lagtap remembers the true age:",
    );
    part.show(&["compaction_detected", "lag_seconds"], |row| {
        is_exact(row) && row.int("compaction_detected") == Some(1)
    });
    // A stall or a gap, by how long the cleaner took. The closing table shouldn't call it fine.
    part.await_row(|row| row.0["finding_active"].get(0).is_some());
    Box::new(consumer)
}

fn retention(part: &Part) -> Running {
    part.produce_old(50, "click");
    let consumer = part.consumer_paused_at(50);
    part.produce_old(450, "click");
    part.stage.produce(part.topic, &Message::many(100));

    part.stage.expire(part.topic, |_| ());
    part.say("Its client will skip ahead without a word. lagtap names what is lost:");
    part.show(&["lag_offsets", "deleted_offsets", "lag_records"], |row| {
        row.int("deleted_offsets") >= Some(450)
    });
    part.show_finding("retention_loss");
    Box::new(consumer)
}

fn overrun(part: &Part) -> Running {
    if !part.stage.is_kafka() {
        part.say("Left out, since it needs Apache Kafka's group coordinator.");
        return Box::new(());
    }
    part.stage.produce(part.topic, &Message::many(50));
    let limits = [("max.poll.interval.ms", "2000"), ("session.timeout.ms", "2000")];
    let consumer = part.stage.consumer(part.group, part.topic, &limits);
    // The application's slowness is the incident. It ends with the process.
    thread::spawn(move || {
        loop {
            consumer.consume(10);
            thread::sleep(Duration::from_secs(3));
        }
    });
    part.say("To an exporter its commit just stands still. The wire shows why:");
    part.show_group_finding("rebalance_loop");
    Box::new(())
}
