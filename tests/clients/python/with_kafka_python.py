"""A consumer on kafka-python. With `api_version=0.8.1` or the like it speaks as a client of then."""

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition, __version__

from contract import (
    BEHAVIOUR,
    BOOTSTRAP,
    GROUP,
    HEALTHY,
    SETTINGS,
    TOPIC,
    TRIGGER,
    begin,
    say,
    stopping,
)

begin(__version__, "late-commit", "stop-committing", "pause")
settings: dict[str, object] = dict(SETTINGS)
if pinned := SETTINGS.get("api_version"):
    settings["api_version"] = tuple(map(int, pinned.split(".")))
consumer = KafkaConsumer(
    bootstrap_servers=BOOTSTRAP,
    group_id=GROUP or None,
    auto_offset_reset="earliest",
    enable_auto_commit=HEALTHY and bool(GROUP),
    **settings,
)
if GROUP and consumer.config["api_version"] >= (0, 9):
    consumer.subscribe([TOPIC])
    # Metadata that first comes after it has joined makes it join again. If a poll times out during
    # that join, version 3.0 never finishes it, and neither heartbeats nor commits from then on.
    consumer.topics()
else:
    # Brokers manage groups only from 0.9 on.
    consumer.assign([TopicPartition(TOPIC, n) for n in consumer.partitions_for_topic(TOPIC)])


def commit(partition: TopicPartition, offset: int) -> None:
    consumer.commit({partition: OffsetAndMetadata(offset, "", -1)})
    say("commit", partition.partition, offset)


def misbehave(partition: TopicPartition, offset: int, value: bytes) -> None:
    if BEHAVIOUR == "stop-committing" and int(value) > int(TRIGGER):
        return
    if BEHAVIOUR == "late-commit" and value == b"9":
        return
    commit(partition, offset + 1)
    if BEHAVIOUR == "late-commit" and value == TRIGGER:
        commit(partition, offset - 9)
    if BEHAVIOUR == "pause" and value == TRIGGER:
        consumer.pause(partition)
        say("paused", partition.partition)


while not stopping.is_set():
    for partition, records in consumer.poll(200).items():
        for record in records:
            say("record", record.partition, record.offset, record.value)
            if not HEALTHY:
                misbehave(partition, record.offset, record.value)
consumer.close(autocommit=HEALTHY)
