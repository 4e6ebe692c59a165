"""Counts records in a Quix Streams state store. Arguments: bootstrap, topic, group, directory."""

import sys
import threading

from quixstreams import Application, State


def count(value: str, state: State[str, int]) -> None:
    if value == "hang":
        threading.Event().wait()
    state.set("count", state.get("count", 0) + 1)


def main() -> None:
    bootstrap, topic, group, directory = sys.argv[1:]
    app = Application(
        bootstrap,
        consumer_group=group,
        auto_offset_reset="earliest",
        commit_interval=1,
        state_dir=directory,
    )
    records = app.dataframe(app.topic(topic, value_deserializer="str"))
    records.update(count, stateful=True)
    app.run()


if __name__ == "__main__":
    main()
