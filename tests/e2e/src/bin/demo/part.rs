//! Plays the scripts all at once, and tells them one after the other.

use std::panic::resume_unwind;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;

use lagtap_e2e::librdkafka::Consumer;
use lagtap_e2e::{Message, Row, eventually_some};

use crate::stage::Stage;

const TWO_HOURS: i64 = 7200;

/// More than any script says, so that none is held up until its turn to be told.
const MAX_LINES: usize = 32;

const WIDTH: usize = 80;

/// The margins of what the demo says, and of what lagtap does.
const NARRATION: &str = "  ";
const LAGTAP_SAYS: &str = "    > ";

/// A script's consumer, which runs for as long as this is kept.
pub type Running = Box<dyn Send>;

/// What happens to one group, on the only partition of its topic.
pub struct Script {
    pub title: &'static str,
    pub group: &'static str,
    pub topic: &'static str,
    /// Completes a sentence that starts with the group's name.
    pub story: &'static str,
    pub play: fn(&Part) -> Running,
}

pub fn play_all(stage: &Stage, scripts: &[Script]) -> Vec<Running> {
    thread::scope(|scope| {
        let mut playing = Vec::new();
        for script in scripts {
            let (lines, said) = sync_channel(MAX_LINES);
            let part = Part { stage, group: script.group, topic: script.topic, lines };
            playing.push((script, said, scope.spawn(move || (script.play)(&part))));
        }
        let mut running = Vec::new();
        for (script, said, player) in playing {
            println!("\n{}", script.title);
            println!(
                "{}",
                wrapped(NARRATION, &format!("Group `{}` {}", script.group, script.story))
            );
            said.iter().for_each(|line| println!("{line}"));
            running.push(player.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        running
    })
}

fn wrapped(margin: &str, text: &str) -> String {
    let options = textwrap::Options::new(WIDTH).initial_indent(margin).subsequent_indent(margin);
    textwrap::fill(text, options)
}

/// A script while it plays.
pub struct Part<'a> {
    pub stage: &'a Stage,
    pub group: &'static str,
    pub topic: &'static str,
    lines: SyncSender<String>,
}

impl Part<'_> {
    pub fn say(&self, text: &str) {
        self.tell(NARRATION, text);
    }

    fn tell(&self, margin: &str, text: &str) {
        // Nobody listens once another script has failed.
        let _ = self.lines.send(wrapped(margin, text));
    }

    pub fn produce_old(&self, count: usize, value: &str) {
        self.stage.produce(self.topic, &vec![Message::new(value).aged(TWO_HOURS); count]);
    }

    /// A consumer that has committed the first `count` records.
    pub fn consumer_at(&self, count: usize) -> Consumer {
        let consumer = self.stage.consumer(self.group, self.topic, &[]);
        consumer.consume(count);
        consumer.commit();
        consumer.keep_polling();
        consumer
    }

    /// One that has then paused, once lagtap has noticed.
    pub fn consumer_paused_at(&self, count: usize) -> Consumer {
        let consumer = self.consumer_at(count);
        consumer.pause(self.topic, &[0]);
        self.await_row(|row| row.int("paused") == Some(1));
        consumer
    }

    #[track_caller]
    pub fn await_row(&self, is_ready: impl Fn(&Row) -> bool) -> Row {
        let row = || self.stage.lagtap.partition(self.group, self.topic, 0);
        eventually_some(&format!("the figures of {}", self.group), || Some(row()).filter(&is_ready))
    }

    /// Tells these figures as lagtap has them when `is_ready`.
    #[track_caller]
    pub fn show(&self, names: &[&str], is_ready: impl Fn(&Row) -> bool) {
        let row =
            self.await_row(|row| is_ready(row) && names.iter().all(|name| row.int(name).is_some()));
        let figure = |name: &&str| format!("{name} {:.0}", row.number(name).unwrap());
        self.tell(LAGTAP_SAYS, &names.iter().map(figure).collect::<Vec<_>>().join(", "));
    }

    #[track_caller]
    pub fn show_group_finding(&self, kind: &str) {
        let summary = eventually_some(kind, || {
            let all = self.stage.lagtap.json("/api/v1/findings");
            let mut all = all["group_findings"].as_array()?.iter();
            let found = all.find(|found| found["group"] == self.group && found["kind"] == kind)?;
            Some(found["summary"].as_str()?.to_owned())
        });
        self.tell(LAGTAP_SAYS, &format!("warning {kind}: {summary}"));
    }

    #[track_caller]
    pub fn show_finding(&self, kind: &str) {
        let finding = self.stage.lagtap.await_finding(self.group, kind);
        self.tell(LAGTAP_SAYS, &format!("{} {kind}: {}", finding.severity, finding.summary));
    }
}
