//! `make demo`: a healthy consumer and the four incidents that lagtap exists for.
//!
//! Each step waits for lagtap to say what it should, and the demo fails if it doesn't.
//! `--once` exits at the end; `--mock` does without Apache Kafka even where it could run.

mod incidents;
mod stage;

use std::thread;

use lagtap_e2e::{Lagtap, java};

use stage::{Brokers, Stage};

fn main() {
    let has = |flag| std::env::args().any(|argument| argument == flag);
    let no_kafka = if has("--mock") { Some("You asked for that.") } else { java::missing_tools() };
    let brokers = if let Some(reason) = no_kafka {
        println!("Using librdkafka's in-process cluster instead of Apache Kafka. {reason}");
        Brokers::mock()
    } else {
        println!("Starting Apache Kafka. The first run fetches its jars, which takes a minute.");
        Brokers::kafka()
    };
    let stage = Stage::new(brokers);
    println!("lagtap is in front of it at {}.", stage.lagtap.bootstrap());

    let _healthy = incidents::healthy(&stage);
    let _filter = incidents::filter(&stage);
    let _pause = incidents::pause(&stage);
    let _compaction = incidents::compaction(&stage);
    let _retention = incidents::retention(&stage);
    incidents::assert_healthy_is_unaccused(&stage);

    let (program, admin) = (Lagtap::command(), stage.lagtap.admin());
    println!("\n$ lagtap status\n{}", stage.lagtap.status(&[]));
    if has("--once") {
        return;
    }
    println!("Page      http://{admin}/");
    println!("Metrics   http://{admin}/metrics");
    println!("Terminal  {} status --follow --admin {admin}", program.get_program().display());
    println!("\nThe consumers keep running until Ctrl-C.");
    loop {
        thread::park();
    }
}
