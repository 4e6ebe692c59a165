"""Counts records in a Faust table. Arguments: bootstrap, topic, group, directory."""

import asyncio
import sys

import faust

bootstrap, topic, group, directory = sys.argv[1:]
app = faust.App(
    group,
    broker=f"kafka://{bootstrap}",
    broker_commit_interval=1,
    datadir=directory,
    topic_partitions=1,
    web_enabled=False,
)
counts = app.Table("counts", default=int)


async def count(values: faust.StreamT[bytes]) -> None:
    async for value in values:
        if value == b"hang":
            await asyncio.Event().wait()
        counts["count"] += 1


if __name__ == "__main__":
    app.agent(app.topic(topic, value_serializer="raw"))(count)
    sys.argv[1:] = ["worker"]
    app.main()
