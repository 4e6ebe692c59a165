"""The command line and the output that all client programs share: see ../README.md."""

import sys
import threading

BOOTSTRAP, TOPIC, GROUP, BEHAVIOUR = sys.argv[1:5]
SETTINGS = dict(setting.split("=", 1) for setting in sys.argv[5:])
HEALTHY = BEHAVIOUR == "healthy"
TRIGGER = b"19"

stopping = threading.Event()


def say(*words: object) -> None:
    print(*(word.decode() if isinstance(word, bytes) else word for word in words), flush=True)


def begin(version: str, *bugs: str) -> None:
    if not HEALTHY and BEHAVIOUR not in bugs:
        sys.exit(f"unknown behaviour {BEHAVIOUR}")
    say("version", version)
    threading.Thread(target=_stop_at_end_of_input, daemon=True).start()


def _stop_at_end_of_input() -> None:
    sys.stdin.read()
    stopping.set()
