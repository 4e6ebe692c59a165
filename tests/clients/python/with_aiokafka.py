"""A consumer on aiokafka."""

import asyncio

from aiokafka import AIOKafkaConsumer, __version__

from contract import BOOTSTRAP, GROUP, HEALTHY, TOPIC, TRIGGER, begin, say, stopping


async def main() -> None:
    async with AIOKafkaConsumer(
        TOPIC,
        bootstrap_servers=BOOTSTRAP,
        group_id=GROUP,
        auto_offset_reset="earliest",
        enable_auto_commit=HEALTHY,
    ) as consumer:
        while not stopping.is_set():
            for partition, records in (await consumer.getmany(timeout_ms=200)).items():
                for record in records:
                    say("record", record.partition, record.offset, record.value)
                    if not HEALTHY and record.value == TRIGGER:
                        await consumer.commit({partition: record.offset + 1})
                        say("commit", record.partition, record.offset + 1)
                        consumer.pause(partition)
                        say("paused", record.partition)


begin(__version__, "pause")
asyncio.run(main())
