//! The script. Each part gives back its consumer, which runs for as long as it is kept.

use std::any::Any;

use lagtap_e2e::java::SpringListener;
use lagtap_e2e::librdkafka::Consumer;
use lagtap_e2e::{Message, Row, eventually_some};

use crate::stage::Stage;

const HEALTHY: &str = "shipping";
const TWO_HOURS: i64 = 7200;

/// One group on the only partition of its topic.
struct Part<'a> {
    stage: &'a Stage,
    group: &'static str,
    topic: &'static str,
}

impl<'a> Part<'a> {
    fn begin(
        stage: &'a Stage,
        title: &str,
        group: &'static str,
        topic: &'static str,
        story: &str,
    ) -> Self {
        println!("\n{title}: `{group}` {story}");
        stage.create(topic);
        Self { stage, group, topic }
    }

    fn produce_old(&self, count: usize, value: &str) {
        self.stage.produce(self.topic, &vec![Message::new(value).aged(TWO_HOURS); count]);
    }

    /// A consumer that has committed the first `count` records.
    fn consumer_at(&self, count: usize) -> Consumer {
        let consumer = self.stage.consumer(self.group, self.topic, &[]);
        consumer.consume(count);
        consumer.commit();
        consumer.keep_polling();
        consumer
    }

    /// One that has then paused, once lagtap has noticed.
    fn consumer_paused_at(&self, count: usize) -> Consumer {
        let consumer = self.consumer_at(count);
        consumer.pause(self.topic, &[0]);
        self.await_row(|row| row.int("paused") == Some(1));
        consumer
    }

    #[track_caller]
    fn await_row(&self, is_ready: impl Fn(&Row) -> bool) -> Row {
        let row = || self.stage.lagtap.partition(self.group, self.topic, 0);
        eventually_some(&format!("the figures of {}", self.group), || Some(row()).filter(&is_ready))
    }

    /// Prints these figures as lagtap has them when `is_ready`.
    #[track_caller]
    fn show(&self, names: &[&str], is_ready: impl Fn(&Row) -> bool) {
        let row =
            self.await_row(|row| is_ready(row) && names.iter().all(|name| row.int(name).is_some()));
        let figure = |name: &&str| format!("{name} {:.0}", row.number(name).unwrap());
        println!("  lagtap: {}", names.iter().map(figure).collect::<Vec<_>>().join(", "));
    }

    #[track_caller]
    fn show_finding(&self, kind: &str) {
        println!("  lagtap: {kind}: {}", self.stage.lagtap.await_finding(self.group, kind).summary);
    }
}

pub fn healthy(stage: &Stage) -> Consumer {
    let part = Part::begin(stage, "Healthy", HEALTHY, "orders", "reads and commits as it should.");
    stage.keep_feeding(part.topic, "order");
    let auto_commit = [("enable.auto.commit", "true"), ("auto.commit.interval.ms", "500")];
    let consumer = stage.consumer(part.group, part.topic, &auto_commit);
    consumer.keep_polling();
    part.show(&["committed_offset", "lag_records"], |_| true);
    consumer
}

pub fn assert_healthy_is_unaccused(stage: &Stage) {
    let mut warnings = stage.lagtap.warnings();
    warnings.retain(|finding| finding.group == HEALTHY);
    assert_eq!(warnings, [], "lagtap warned about a healthy consumer");
}

pub fn filter(stage: &Stage) -> Box<dyn Any> {
    let story = "keeps up, but drops every record without committing it.";
    let part = Part::begin(stage, "The filter", "fraud-check", "payments", story);
    part.produce_old(10, "suspicious");
    let consumer: Box<dyn Any> = if stage.is_kafka() {
        Box::new(SpringListener::start(&stage.lagtap.bootstrap(), part.group, part.topic, false))
    } else {
        Box::new(part.consumer_at(10))
    };
    part.await_row(|row| row.int("committed_offset") == Some(10));
    part.produce_old(5000, "drop");
    stage.keep_feeding(part.topic, "drop");
    let caught_up =
        |row: &Row| row.int("unfetched_offsets") == Some(0) && row.int("lag_offsets") > Some(5000);
    part.show(&["lag_offsets", "unfetched_offsets", "uncommitted_offsets"], caught_up);
    part.show_finding("commit_gap");

    println!("  Retention deletes the old records. Other tools go on counting them.");
    stage.expire(part.topic, || drop(part.await_row(caught_up)));
    part.show(&["lag_offsets", "lag_records"], |row| row.int("deleted_offsets") >= Some(5000));
    part.show_finding("ghost_lag");
    consumer
}

pub fn pause(stage: &Stage) -> Consumer {
    let story = "pauses its partition, so the client's own lag figure freezes at 0.";
    let part = Part::begin(stage, "The pause", "invoicing", "invoices", story);
    part.produce_old(10, "invoice");
    let consumer = part.consumer_paused_at(10);
    stage.keep_feeding(part.topic, "invoice");
    for lag in [5, 20] {
        part.show(&["paused", "lag_records", "lag_seconds"], |row| {
            row.int("lag_records") >= Some(lag)
        });
    }
    part.show_finding("consumer_stall");
    consumer
}

pub fn compaction(stage: &Stage) -> Option<Consumer> {
    if !stage.is_kafka() {
        println!("\nCompaction: left out, since this cluster has no log cleaner.");
        return None;
    }
    let story = "is stuck at a record that is 10 minutes old, and Kafka compacts it away.";
    let part = Part::begin(stage, "Compaction", "price-cache", "prices", story);
    part.produce_old(100, "price");
    let consumer = part.consumer_paused_at(100);
    let update = |key, age| stage.produce(part.topic, &[Message::new("price").key(key).aged(age)]);
    update("apple", 600);
    update("apple", 45);
    update("pear", 0);
    let is_exact = |row: &Row| {
        row.int("lag_seconds_is_lower_bound") == Some(0) && row.int("lag_seconds") >= Some(600)
    };
    part.await_row(|row| is_exact(row) && row.int("lag_offsets") == Some(3));

    stage.compact_away(part.topic, 100);
    consumer.resume(part.topic, &[0]);
    println!(
        "  The next record is only 45 s old, and that is the lag that other tools would give."
    );
    part.show(&["compaction_detected", "lag_seconds"], |row| {
        is_exact(row) && row.int("compaction_detected") == Some(1)
    });
    Some(consumer)
}

pub fn retention(stage: &Stage) -> Consumer {
    let story = "falls so far behind that retention deletes what it hasn't read.";
    let part = Part::begin(stage, "Retention", "archive", "clicks", story);
    part.produce_old(50, "click");
    let consumer = part.consumer_paused_at(50);
    part.produce_old(450, "click");
    stage.produce(part.topic, &Message::many(100));

    stage.expire(part.topic, || ());
    part.show(&["lag_offsets", "deleted_offsets", "lag_records"], |row| {
        row.int("deleted_offsets") >= Some(450)
    });
    part.show_finding("retention_loss");
    consumer
}
