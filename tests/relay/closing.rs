//! Each side sees the other's end as it would without a proxy, and a drain loses nothing.

use std::time::Duration;

use lagtap_testkit::{
    Launch, Ports,
    scripted::{frames::*, *},
};
use rustix::{net::sockopt::set_socket_linger, process::Signal};

#[test]
fn a_brokers_close_is_passed_on_after_its_last_answer() {
    let (_broker, lagtap, pair) = connected(&[]);
    let last = fetch(11, 0, batches(0, 1000, 16_000), None);
    pair.request(&last.request);
    let Pair { client, broker } = pair;
    std::thread::scope(|scope| {
        scope.spawn(|| { broker }.send(&last.response));
        client.expect(&last.response);
    });
    client.expect_end();
    // Even if the client never closes its own end.
    lagtap.await_metric("lagtap_connections", &[], 0);
}

#[test]
fn a_commit_before_a_half_close_is_answered_and_counts() {
    let (_broker, lagtap, pair) = connected(&[]);
    lagtap.assert_observes(&pair, 40);
    pair.passes(&fetch(11, 40, batches(40, 1, 100), None));
    let last = commit(50, 1);
    pair.client.send(&last.request);
    pair.client.half_close();
    pair.broker.expect(&last.request);
    pair.broker.expect_end();
    pair.broker.send(&last.response);
    drop(pair.broker);
    pair.client.expect(&last.response);
    pair.client.expect_end();
    lagtap.await_metric("lagtap_commits_total", &[("result", "ok")], 2);
}

#[test]
fn a_cut_in_mid_frame_ends_the_other_side_and_leaves_nothing_for_the_next_connection() {
    let (broker, lagtap, _) = connected(&[]);
    let (fetch, produce) = (fetch(11, 0, batch(0, 8 * MIB, 0), None), produce(7, 1, 8 * MIB, None));
    for client_sends in [true, false] {
        let pair = lagtap.connect(&broker);
        pair.request(&fetch.request);
        let (sender, receiver, frame) = match client_sends {
            true => (pair.client, pair.broker, &produce.request),
            false => (pair.broker, pair.client, &fetch.response),
        };
        std::thread::scope(|scope| {
            scope.spawn(|| std::io::Write::write_all(&mut &sender.0, frame));
            receiver.expect(&frame[..MIB]);
            set_socket_linger(&receiver.0, Some(Duration::ZERO)).unwrap();
            drop(receiver);
        });
        sender.expect_end();

        let next = lagtap.connect(&broker);
        next.passes(&produce);
        next.passes(&fetch);
    }
    lagtap.await_metric("lagtap_connections", &[], 0);
}

#[test]
fn a_client_is_turned_away_while_the_broker_is_down_and_served_once_it_is_back() {
    let port = Ports::reserve(1);
    let lagtap = Launch::towards(&port.address(0)).start();
    for _ in 0..3 {
        Peer::dial(lagtap.bootstrap_address()).expect_end();
    }
    assert_eq!(lagtap.await_log("can't reach the broker"), 1);
    let broker = Broker::start_at(&port.address(0), 1);
    lagtap.assert_observes(&lagtap.connect(&broker), 40);
}

#[test]
fn after_sigterm_a_last_commit_lands_even_on_a_new_connection() {
    let (broker, lagtap, first) = connected(&["--drain", "10m"]);
    lagtap.process.signal(Signal::TERM);
    lagtap.await_log("stopping once");
    let second = lagtap.connect(&broker);
    drop(first);
    lagtap.assert_observes(&second, 40);
    drop(second);
    assert!(lagtap.process.wait().success());
}

#[test]
fn a_client_that_outstays_the_drain_is_cut_off() {
    let (_broker, lagtap, pair) = connected(&["--drain", "200ms"]);
    lagtap.process.signal(Signal::TERM);
    pair.client.expect_end();
    pair.broker.expect_end();
    assert!(lagtap.process.wait().success());
}
