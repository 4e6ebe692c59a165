//! Every client in `tests/clients`, through lagtap, on the newest Kafka and on the oldest.

mod bugs;
mod captured;
mod features;
mod fixtures;
mod healthy;
mod log;
mod old_kafka;
mod program;
mod stage;
mod table;
mod versions;

use bugs::Bug::{self, *};
use log::Broker::{self, Newest, Old};
use old_kafka::Release::{V0_8_2, V0_9, V0_10_0, V0_10_2};
use program::Program::{self, *};

/// One row of the manual's table.
struct Client {
    name: &'static str,
    program: Program,
    settings: &'static [&'static str],
    broker: Broker,
    bug: Bug,
}

/// The healthy consumer and the buggy one share a lagtap, an address and, by default, a client id.
fn tells_healthy_from_buggy(client: &Client) {
    let stage = stage::Stage::new(client.broker, stage::STALL_AFTER);
    let listeners = stage.listen(client.broker, stage::STALL_AFTER);
    let version = std::thread::scope(|scope| {
        scope.spawn(|| client.bug.is_found(&stage, client));
        healthy::has_the_right_lag_and_no_finding(&stage, client)
    });
    stage.assert_all_was_read();
    listeners.into_iter().for_each(|listeners| listeners.assert_agree_with(&stage.lagtap, client));
    table::check_row(client, &version, &stage.lagtap.metrics());
}

macro_rules! clients {
    ($($id:ident: $name:literal, $program:expr, $settings:expr, $broker:expr, $bug:expr;)*) => {
        const CLIENTS: &[Client] = &[$($id::CLIENT),*];
        $(mod $id {
            use super::*;

            pub const CLIENT: Client = Client {
                name: $name, program: $program, settings: &$settings, broker: $broker, bug: $bug,
            };

            #[test]
            fn healthy_is_told_from_buggy() {
                tells_healthy_from_buggy(&CLIENT);
            }

            #[test]
            fn rebalances_and_restarts_are_no_finding() {
                healthy::goes_through_rebalances_and_a_restart(&CLIENT);
            }
        })*
    };
}

const KIP_848: &str = "group.protocol=consumer";

clients! {
    java: "Java", Java("Consume"), [], Newest, CommitLast;
    java_848: "Java, KIP-848", Java("Consume"), [KIP_848], Newest, CommitAhead;
    java_0_10: "Java 0.10", OldJava("0.10.2.2"), [], Old(V0_10_2, "0.10.2"), CommitLast;
    java_0_9: "Java 0.9", OldJava("0.9.0.0"), [], Old(V0_9, "0.9"), StopCommitting;
    spring: "Spring Kafka", Java("Spring"), [], Newest, StopCommitting;
    librdkafka: "librdkafka", Python("confluent"), [], Newest, Skip;
    librdkafka_848: "librdkafka, KIP-848", Python("confluent"), [KIP_848], Newest, CommitLast;
    librdkafka_0_11: "librdkafka 0.11", Built("consume-c"), [], Old(V0_10_2, "0.10.2"), CommitAhead;
    librdkafka_0_11_as_0_9: "librdkafka 0.11 as 0.9", Built("consume-c"),
        ["api.version.request=false", "broker.version.fallback=0.9.0"],
        Old(V0_10_2, "0.10.2"), CommitAhead;
    kafka_python: "kafka-python", Python("kafka_python"), [], Newest, LateCommit;
    kafka_python_0_10: "kafka-python as 0.10.0", Python("kafka_python"), ["api_version=0.10.0"],
        Old(V0_10_0, "0.10.0"), StopCommitting;
    kafka_python_0_8_2: "kafka-python as 0.8.2", Python("kafka_python"), ["api_version=0.8.2"],
        Old(V0_8_2, "0.8.2"), StopCommitting;
    kafka_python_0_8_1: "kafka-python as 0.8.1", Python("kafka_python"), ["api_version=0.8.1"],
        Old(V0_8_2, "0.8.1"), LateCommit;
    kafka_python_0_8_1_probed: "kafka-python as 0.8.1, newer broker", Python("kafka_python"),
        ["api_version=0.8.1"], Old(V0_10_2, "0.8.1"), Pause;
    aiokafka: "aiokafka", Python("aiokafka"), [], Newest, Pause;
    franz_go: "franz-go", Built("go/franz"), [], Newest, LateCommit;
    franz_go_848: "franz-go, KIP-848", Built("go/franz"), [KIP_848], Newest, LateCommit;
    sarama: "Sarama", Built("go/sarama"), [], Newest, CommitLast;
    kafka_go: "kafka-go", Built("go/kafkago"), [], Newest, StopCommitting;
    kafkajs: "KafkaJS", Node, [], Newest, Overstay;
}

#[test]
fn the_manual_lists_these_clients_and_no_others() {
    let tested: Vec<_> = CLIENTS.iter().map(|client| client.name).collect();
    assert_eq!(table::names("Client"), tested);
}
