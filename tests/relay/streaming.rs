//! Records stream through at any size, and one connection's trouble is no other's.

use std::thread;

use lagtap_testkit::{
    Launch,
    scripted::{frames::*, *},
};

const CAP: usize = 48 * MIB;

#[test]
fn thousands_of_unacknowledged_requests_do_not_confuse_the_next_answer() {
    let (broker, lagtap, pair) = connected(&[]);
    let unacknowledged = produce(9, 0, 100, None);
    let requests = (0..5000).map(|id| unacknowledged.clone().numbered(id).request);
    pair.request(&requests.collect::<Vec<_>>().concat());
    pair.request(&produce(9, 0, 2 * MIB, None).numbered(5000).request);
    let answer = pair.play(&metadata(9, &[broker.node()]).numbered(5001));
    assert_eq!(brokers(9, &answer)[0].2, lagtap.broker_port(1).port());
}

#[test]
fn a_client_that_sends_far_ahead_of_its_answers_gets_them_all() {
    let (_broker, _lagtap, pair) = connected(&[]);
    let all: Vec<_> = (0..20_000).map(|id| unknown().numbered(id)).collect();
    let requests: Vec<_> = all.iter().flat_map(|exchange| exchange.request.clone()).collect();
    thread::scope(|scope| {
        scope.spawn(|| pair.client.send(&requests));
        scope.spawn(|| {
            for exchange in &all {
                pair.broker.expect(&exchange.request);
                pair.broker.send(&exchange.response);
            }
        });
        all.iter().for_each(|exchange| pair.client.expect(&exchange.response));
    });
}

#[test]
fn a_producers_requests_of_every_size_pass_whole_however_they_are_cut() {
    let (_broker, lagtap, pair) = connected(&[]);
    let mut rng = fastrand::Rng::with_seed(2);
    // Enough for the broker's socket to be given the longer queue.
    let all = Vec::from_iter((0..400).map(|id| {
        let size = rng.usize(..[100, 8 << 10, 128 << 10, 256 << 10][id as usize % 4]);
        produce(9, 1, size, None).numbered(id)
    }));
    for flight in all.chunks(5) {
        let requests = flight.iter().map(|it| &it.request[..]).collect::<Vec<_>>().concat();
        let piece = rng.usize(4096..requests.len().max(4097));
        thread::scope(|scope| {
            scope.spawn(|| requests.chunks(piece).for_each(|piece| pair.client.send(piece)));
            pair.broker.expect(&requests);
        });
        for exchange in flight {
            pair.broker.send(&exchange.response);
            pair.client.expect(&exchange.response);
        }
    }
    assert_eq!(lagtap.metric("lagtap_observation_errors_total", &[]), 0.0);
}

#[test]
fn frames_of_150_mib_pass_under_a_memory_cap() {
    let broker = Broker::start(1);
    let lagtap = Launch::new(&broker).memory_cap(CAP).start();
    let pair = lagtap.connect(&broker);
    pair.play(&metadata(12, &[broker.node()]));
    lagtap.assert_observes(&pair, 10);
    pair.passes(&fetch(16, 10, batches(10, 9600, 16 << 10), None));
    pair.passes(&fetch(11, 96_010, batches(96_010, 2, 75 * MIB), None));
    pair.passes(&produce(9, 1, 150 * MIB, None));
    assert_eq!(lagtap.metric("lagtap_position_offset", &[]), 96_030.0);
    assert_eq!(lagtap.metric("lagtap_observation_errors_total", &[]), 0.0);
}

#[test]
fn no_batch_header_is_missed_among_batches_of_every_size() {
    let (_broker, lagtap, pair) = connected(&[]);
    lagtap.assert_observes(&pair, 10);
    let (mut rng, mut offset) = (fastrand::Rng::with_seed(1), 10);
    for _ in 0..20 {
        let (start, mut records) = (offset, Vec::new());
        for _ in 0..rng.usize(1..12) {
            let size = 61 + rng.usize(..1 << rng.clone().usize(..21));
            let count = rng.usize(1..=(MIB / size).clamp(1, 200)) as i64;
            records.extend(batches(offset, count, size));
            offset += 10 * count;
        }
        // The broker cuts the last batch off.
        records.extend(&batch(offset, 200_000, 0)[..rng.usize(..200_000)]);
        pair.passes(&fetch(11, start, records, None));
        assert_eq!(lagtap.metric("lagtap_position_offset", &[]), offset as f64);
    }
    // A batch that went unseen would count as compacted away.
    assert_eq!(lagtap.metric("lagtap_lag_records", &[]), (LOG_END - 10) as f64);
    assert_eq!(lagtap.metric("lagtap_observation_errors_total", &[]), 0.0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_slow_reader_of_50_mib_costs_under_2_mib_and_holds_up_nobody() {
    let (broker, lagtap, other) = connected(&[]);
    other.passes(&fetch(11, 0, batches(0, 1, 100), None));
    let before = lagtap.peak_memory();
    for size in [16 << 10, 5 * MIB] {
        let slow = lagtap.connect(&broker);
        let large = fetch(11, 0, batches(0, (50 * MIB / size) as i64, size), None);
        slow.request(&large.request);
        let rest = slow.broker.fill(&large.response);
        assert!(!rest.is_empty(), "the broker was never held back");
        other.passes(&unknown());
        thread::scope(|scope| {
            scope.spawn(|| slow.broker.send(rest));
            large.response.chunks(20_000).for_each(|piece| slow.client.expect(piece));
        });
    }
    let growth = lagtap.peak_memory().saturating_sub(before);
    assert!(growth < 2 * MIB, "it grew by {growth} bytes");
}

#[test]
fn many_stalled_readers_each_get_their_own_bytes() {
    let (broker, lagtap, _) = connected(&["--threads", "3"]);
    let stall = |index| {
        let pair = lagtap.connect(&broker);
        // A reader is trusted with a pipe once it has kept up for a while.
        pair.passes(&fetch(11, 0, batches(0, 1, 2 * MIB), None));
        let exchange = fetch(11, 0, batches(0, 3, 3 * MIB + index), None);
        pair.request(&exchange.request);
        (pair, exchange.response)
    };
    // More than may hold a pipe, so the last ones are copied for.
    let stalled: Vec<_> = (0..24).map(stall).collect();
    let everyone = std::sync::Barrier::new(stalled.len());
    thread::scope(|scope| {
        for (pair, response) in &stalled {
            scope.spawn(|| {
                let rest = pair.broker.fill(response);
                everyone.wait();
                scope.spawn(|| pair.broker.send(rest));
                pair.client.expect(response);
            });
        }
    });
}

#[test]
fn sasl_passes_in_both_forms_and_is_never_logged() {
    const TOKEN: &[u8] = b"\0reader\0hunter2";
    let broker = Broker::start(1).demanding_sasl();
    let lagtap = Launch::new(&broker).logging_all().start();

    let old = lagtap.connect(&broker);
    old.passes(&sasl_handshake(0));
    old.passes(&bare_token(TOKEN, b""));
    lagtap.assert_observes(&old, 40);

    let new = lagtap.connect(&broker);
    for offset in [50, 60] {
        new.passes(&sasl_handshake(1));
        new.passes(&sasl_authenticate(TOKEN, 60_000));
        lagtap.assert_observes(&new, offset);
    }
    let log = lagtap.process.log();
    assert!(log.contains("leads to"), "the log is not verbose");
    assert!(!log.contains("hunter2") && !log.contains("104, 117, 110"), "{log}");
}
