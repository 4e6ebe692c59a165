//! Clusters that are large, whose node ids churn, or that answer each client in its own way.

use std::net::TcpStream;

use lagtap_testkit::{
    Lagtap, Launch, eventually,
    scripted::{Broker, Pair, Peer, frames::*},
};

fn fleet(broker: &Broker, ids: std::ops::Range<i32>) -> Vec<Node> {
    ids.map(|id| (id, "127.0.0.1".into(), broker.address.port())).collect()
}

#[test]
fn node_ids_that_churn_take_over_the_ports_of_those_that_have_gone() {
    let broker = Broker::start(1);
    let lagtap = Launch::new(&broker).start();
    for generation in 0..6 {
        let newest = Broker::start(100 * generation + 6);
        let mut nodes = fleet(&broker, 100 * generation..100 * generation + 6);
        nodes.push(newest.node());
        let ports = lagtap.advertised(&broker, &nodes);
        assert_eq!(ports.iter().collect::<std::collections::BTreeSet<_>>().len(), 7);
        Pair::open(ports[6], &newest).passes(&unknown());
    }
    assert_eq!(lagtap.metric("lagtap_connection_errors_total", &[]), 0.0);
}

#[test]
fn more_than_a_hundred_brokers_need_no_option() {
    let (broker, last) = (Broker::start(0), Broker::start(149));
    let ports = lagtap_testkit::Ports::reserve(160);
    let words = format!("proxy {} --listen {}", broker.options(), ports.address(0));
    let lagtap = Lagtap::serve(&mut Lagtap::command_line(&words));
    let mut nodes = fleet(&broker, 0..149);
    nodes.push(last.node());
    let given = lagtap.advertised(&broker, &nodes);
    assert!(given.iter().map(|at| at.port()).eq((1..=150).map(|index| ports.port(index))));
    Pair::open(given[149], &last).passes(&unknown());
}

/// WarpStream picks the agent behind a node id by the zone in the client id.
#[test]
fn the_address_that_a_client_was_given_stands_until_it_fails() {
    let (bootstrap, near, far) = (Broker::start(1), Broker::start(2), Broker::start(2));
    let lagtap = Launch::new(&bootstrap).start();
    let gone = lagtap_testkit::Ports::reserve(1);
    let unreachable = (3, "127.0.0.1".into(), gone.port(0));
    let ports = lagtap.advertised(&bootstrap, &[near.node(), unreachable]);

    // The failure makes lagtap ask for itself, and it is told something else.
    let moved = Broker::start(3);
    bootstrap.list(&[far.node(), moved.node(), (4, "127.0.0.1".into(), far.address.port())]);
    Peer::dial(ports[1]).expect_end();
    eventually("lagtap's own request", || TcpStream::connect(lagtap.broker_port(4)).is_ok());

    Pair::open(ports[0], &near).passes(&unknown());
    Pair::open(ports[1], &moved).passes(&unknown());
}

#[test]
fn lagtaps_own_requests_carry_its_client_id() {
    // The scripted broker hands over every connection whose client id isn't lagtap's usual one.
    let broker = Broker::start(1);
    let _lagtap = Launch::new(&broker).options(&["--client-id", "ws_az=eu-1a"]).start();
    assert!(broker.accept().frame().ends_with(b"\0\x0bws_az=eu-1a"));
}
