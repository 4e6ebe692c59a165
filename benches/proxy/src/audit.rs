//! How fast `lagtap report` reads, and in how much memory.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::Path,
    thread,
    time::{Duration, Instant},
};

use lagtap_e2e::{Lagtap, Process, scratch_dir};

const PARTITIONS: u64 = 50;

/// The `delivery` line of a healthy consumer's `round`th five minutes in one partition.
fn line(seq: u64) -> String {
    let (round, partition) = (seq / PARTITIONS, seq % PARTITIONS);
    // Months of 25 days are enough for the order to be right.
    let time = |round: u64| {
        let (day, minute) = (round / 288, round % 288 * 5);
        format!(
            "2026-{:02}-{:02}T{:02}:{:02}:00.000Z",
            day / 25 + 1,
            day % 25 + 1,
            minute / 60,
            minute % 60
        )
    };
    let (from, to) = (round * 6000, round * 6000 + 6000);
    let samples = (1..=6).map(|n| format!("[{},{}]", n * 49_000, from + n * 1000));
    let fields = [
        format!(r#""type":"delivery","schema":1,"time":"{}","kafka_cluster":"MkU3OEVBNTcwNTJENDM2Qk""#, time(round + 1)),
        format!(r#""group":"billing","topic":"orders","partition":{partition},"client_id":"consumer-billing-1""#),
        r#""member":"consumer-billing-1-6f0c2a4e-8d1b-4c57-9a3e-5b7d9e1f2c48","host":"127.0.0.1""#.into(),
        format!(r#""assigned":"{}","topic_id":"{:032x}","topic_partitions":{PARTITIONS}"#, time(0), 7),
        format!(r#""library":"apache-kafka-java","version":"4.4.0","since":"{}","ended":null"#, time(round)),
        format!(r#""start_offset":0,"committed_offset":{to},"delivered":[[{from},{to}]],"passed":[[{from},{to}]]"#),
        format!(r#""fetches":600,"commits":60,"commit_samples":[{}]"#, Vec::from_iter(samples).join(",")),
        r#""pattern":{"advancing":60,"spanning":60,"compared":60,"on_beat":60},"peak_uncommitted":110"#.into(),
        r#""client_peak_uncommitted":5500,"blind":false,"commit_interval_seconds":5.0"#.into(),
        format!(r#""client_mean_uncommitted":2500,"instance":"billing-7d9f8b6c5-x2x4k/0123456789ab","seq":{seq}"#),
    ];
    format!("{{{}}}\n", fields.join(","))
}

pub fn write_log(path: &Path, lines: u64) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    (0..lines).for_each(|seq| file.write_all(line(seq).as_bytes()).unwrap());
    file.into_inner().unwrap().sync_all().unwrap();
}

pub fn measure() {
    println!(
        "\n| `delivery` lines of {PARTITIONS} partitions | Seconds | Peak resident MiB |\n|--:|--:|--:|"
    );
    for lines in [100_000, 1_000_000] {
        // From a pipe, making the lines would take one of the cores.
        let log = scratch_dir().join("audit.jsonl");
        write_log(&log, lines);
        let mut command = Lagtap::command_line("report");
        let (report, _input, output) = Process::piped("lagtap", command.arg(&log));
        let (started, mut peak) = (Instant::now(), 0);
        while report.status().is_none() {
            let status =
                fs::read_to_string(format!("/proc/{}/status", report.pid())).unwrap_or_default();
            let kib = status
                .split_once("VmHWM:")
                .and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
            peak = kib.unwrap_or(peak);
            thread::sleep(Duration::from_millis(2));
        }
        let (seconds, text) =
            (started.elapsed().as_secs_f64(), std::io::read_to_string(output).unwrap());
        assert!(text.contains(&format!("{} offsets, 0 of them repeats", lines * 6000)), "{text}");
        fs::remove_file(log).unwrap();
        println!("| {lines} | {seconds:.2} | {:.1} |", f64::from(peak) / 1024.0);
    }
}
