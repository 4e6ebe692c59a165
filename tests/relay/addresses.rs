//! Every address that a client hears is lagtap's, and leads to the broker that it stands for.

use std::net::{Ipv6Addr, SocketAddr, TcpListener};

use kafka_protocol::messages::{
    FetchResponse, FindCoordinatorRequest, FindCoordinatorResponse, ProduceResponse,
    find_coordinator_response::Coordinator,
};
use lagtap_testkit::{
    Launch,
    scripted::{frames::*, *},
};

fn socket(host: &str, port: i32) -> SocketAddr {
    SocketAddr::new(host.parse().unwrap(), port.try_into().unwrap())
}

#[test]
fn ports_come_from_node_ids_of_any_size() {
    let brokers = [1001, 100_000, i32::MAX].map(Broker::start);
    let lagtap = Launch::new(&brokers[0]).start();
    let ports = lagtap.advertised(&brokers[0], &brokers.each_ref().map(Broker::node));
    assert_eq!(ports, [1, 0, 7].map(|index| lagtap.broker_port(index)));
    for (port, broker) in ports.into_iter().zip(&brokers) {
        Pair::open(port, broker).passes(&unknown());
    }
}

#[test]
fn a_broker_that_gets_a_new_name_keeps_its_port() {
    let (first, old, new) = (Broker::start(1), Broker::start(2), Broker::start(2));
    let lagtap = Launch::new(&first).start();
    let ports = lagtap.advertised(&first, &[first.node(), old.node()]);
    let before = Pair::open(ports[1], &old);

    let renamed = (2, "localhost".into(), new.address.port());
    assert_eq!(lagtap.advertised(&first, &[first.node(), renamed]), ports);
    Pair::open(ports[1], &new).passes(&unknown());
    before.passes(&unknown());
}

#[test]
fn a_port_that_another_program_has_is_passed_over() {
    let (broker, lagtap, _) = connected(&[]);
    let second = Broker::start(2);
    let _taken = TcpListener::bind(lagtap.broker_port(2)).unwrap();
    assert_eq!(lagtap.advertised(&broker, &[second.node()]), [lagtap.broker_port(3)]);
    Pair::open(lagtap.broker_port(3), &second).passes(&unknown());
}

#[test]
fn with_no_port_left_the_client_is_cut_off_rather_than_led_around() {
    let (broker, lagtap, pair) = connected(&[]);
    let nodes: Vec<_> = (0..11).map(|id| (id, "127.0.0.1".into(), broker.address.port())).collect();
    assert_eq!(pair.try_play(&metadata(9, &nodes)), None);
    lagtap.await_log("widen --broker-ports");
}

#[test]
fn a_newer_find_coordinator_is_capped_and_then_rewritten() {
    let (_broker, _lagtap, pair) = connected(&[]);
    let answer = pair.play(&api_versions(3, &[(10, 7), (UNKNOWN_API, 40)]));
    assert_eq!(offered(3, &answer), [(10, 6), (UNKNOWN_API, 40)]);

    let coordinator = Broker::start(4);
    let (id, host, port) = coordinator.node();
    let found = Coordinator::default().with_node_id(id.into()).with_host(text(&host));
    let response =
        FindCoordinatorResponse::default().with_coordinators(vec![found.with_port(port.into())]);
    let answer = pair.play(&Exchange::new(6, FindCoordinatorRequest::default(), response));
    let found = decode::<FindCoordinatorResponse>(6, &answer).coordinators.remove(0);
    assert_ne!(found.port, i32::from(port));
    Pair::open(socket(&found.host, found.port), &coordinator).passes(&unknown());
}

#[test]
fn an_old_brokers_refusal_of_api_versions_is_relayed_intact() {
    let (_broker, lagtap, pair) = connected(&[]);
    let error_35_in_v0 = Exchange::raw(18, 0, b"", &[0, 35, 0, 0, 0, 1, 0, 18, 0, 0, 0, 2]);
    pair.passes(&Exchange { request: api_versions(4, &[]).request, ..error_35_in_v0 });
    assert_eq!(offered(2, &pair.play(&api_versions(2, &[(1, 99)]))), [(1, 18)]);
    assert_eq!(lagtap.metric("lagtap_observation_errors_total", &[]), 0.0);
}

#[test]
fn an_unknown_api_passes_untouched_and_is_counted() {
    let (_broker, lagtap, pair) = connected(&[]);
    pair.passes(&unknown().padded(3 * MIB));
    lagtap.assert_observes(&pair, 40);
    assert_eq!(lagtap.metric("lagtap_requests_total", &[("api", "other"), ("version", "3")]), 1.0);
    assert_eq!(lagtap.metric("lagtap_requests_total", &[("api", "Fetch"), ("version", "11")]), 1.0);
    assert_eq!(lagtap.metric("lagtap_observation_errors_total", &[]), 0.0);
}

#[test]
fn a_leader_hint_after_any_amount_of_records_is_hidden() {
    let (_broker, _lagtap, pair) = connected(&[]);
    let leader = Broker::start(5);
    for (version, count, size) in [(16, 0, 0), (17, 300, 16_000), (18, 3, MIB)] {
        let records = batches(0, count, size);
        let answer = pair.play(&fetch(version, 0, records.clone(), Some(&leader.node())));
        let mut answer = decode::<FetchResponse>(version, &answer);
        assert_eq!(answer.node_endpoints, []);
        assert!(answer.responses.remove(0).partitions.remove(0).records.unwrap() == records);
    }
}

#[test]
fn a_leader_hint_in_produce_leads_through_lagtap_to_a_broker_never_listed() {
    let (_broker, lagtap, pair) = connected(&[]);
    let leader = Broker::start(5);
    let answer = pair.play(&produce(11, -1, 100, Some(&leader.node())));
    let hint = decode::<ProduceResponse>(11, &answer).node_endpoints.remove(0);
    assert_eq!(socket(&hint.host, hint.port), lagtap.broker_port(5));
    Pair::open(lagtap.broker_port(5), &leader).passes(&unknown());
}

#[test]
fn ipv6_works_on_both_sides() {
    let broker = Broker::start_at("[::1]:0", 1);
    let lagtap = Launch::new(&broker).host(Ipv6Addr::LOCALHOST.into()).start();
    let ports = lagtap.advertised(&broker, &[broker.node()]);
    assert!(ports[0].is_ipv6());
    lagtap.assert_observes(&Pair::open(ports[0], &broker), 40);
}

#[test]
fn an_upstream_that_is_lagtap_itself_is_refused() {
    let lagtap = Launch::towards_itself().start();
    let client = Peer::dial(lagtap.bootstrap_address());
    client.expect_end();
    assert_eq!(lagtap.await_log("dialled its own port"), 1);
}
