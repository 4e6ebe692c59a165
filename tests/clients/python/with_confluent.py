"""A consumer on the newest librdkafka, through its makers' Python binding."""

import json

from confluent_kafka import Consumer, TopicPartition, libversion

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


def say_replicas(statistics: str) -> None:
    for topic in json.loads(statistics)["topics"].values():
        for number, partition in topic["partitions"].items():
            say("replica", number, partition["broker"])


begin(libversion()[0], "skip", "commit-last")
consumer = Consumer(
    {
        "bootstrap.servers": BOOTSTRAP,
        "group.id": GROUP,
        "auto.offset.reset": "earliest",
        "enable.auto.commit": HEALTHY,
        "stats_cb": say_replicas,
        **SETTINGS,
    }
)
consumer.subscribe([TOPIC])
paused_at: dict[int, int] = {}


def skip_to_the_head() -> None:
    for partition, position in list(paused_at.items()):
        _, end = consumer.get_watermark_offsets(TopicPartition(TOPIC, partition))
        if end > position:
            head = TopicPartition(TOPIC, partition, end - 5)
            consumer.seek(head)
            consumer.resume([head])
            del paused_at[partition]


while not stopping.is_set():
    skip_to_the_head()
    record = consumer.poll(0.2)
    if record is None:
        continue
    partition, offset = record.partition(), record.offset()
    if record.error() or partition is None or offset is None:
        raise RuntimeError(record.error())
    say("record", partition, offset, record.value())
    if HEALTHY:
        continue
    done = TopicPartition(TOPIC, partition, offset if BEHAVIOUR == "commit-last" else offset + 1)
    consumer.commit(offsets=[done], asynchronous=False)
    say("commit", partition, done.offset)
    if BEHAVIOUR == "skip" and record.value() == TRIGGER:
        consumer.pause([done])
        paused_at[partition] = done.offset
        say("paused", partition)
consumer.close()
