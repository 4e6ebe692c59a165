"""Writes to a topic on an old broker, and asks the broker about it: one command a line.

    direct.py BOOTSTRAP PROTOCOL TOPIC GROUP

`write PARTITION FROM TO`, `end PARTITION` and `committed PARTITION` each get a number or `null`.
"""

import json
import sys

from kafka import KafkaConsumer, KafkaProducer, TopicPartition

BOOTSTRAP, PROTOCOL, TOPIC, GROUP = sys.argv[1:]
BROKER = {"bootstrap_servers": BOOTSTRAP, "api_version": tuple(map(int, PROTOCOL.split(".")))}

producers = [
    KafkaProducer(compression_type=codec, linger_ms=20_000, enable_idempotence=False, **BROKER)
    for codec in (None, "gzip")
]


def write(partition: int, start: int, end: int) -> None:
    producer = producers[partition]
    sent = [producer.send(TOPIC, b"%d" % n, partition=partition) for n in range(start, end)]
    producer.flush()
    for record in sent:
        record.get()


# It never subscribes, so it remembers no commit and asks the broker each time.
reader = KafkaConsumer(
    group_id=None if PROTOCOL == "0.8.0" else GROUP, enable_auto_commit=False, **BROKER
)

for line in sys.stdin:
    command, *words = line.split()
    number, *bounds = map(int, words)
    partition = TopicPartition(TOPIC, number)
    answer = None
    if command == "write":
        write(number, *bounds)
    elif command == "end":
        answer = reader.end_offsets([partition])[partition]
    else:
        answer = reader.committed(partition)
    print(json.dumps(answer), flush=True)
