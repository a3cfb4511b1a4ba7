"""The rows for sandbox.py."""

from benchmarks import sandbox
from benchmarks.figures import Figure

_MEASURES = {
    "added_start_ms": "Added to a server's start",
    "added_call_ms": "Added to a call",
    "new_secret_ms": "Added to the call after a secret file appears",
}


def large_project(sizes):
    for name, value in sandbox.measure(sizes.files, sizes.rounds, sizes.calls).items():
        yield Figure(_MEASURES[name], f"{sizes.files:,} files", value, "ms", sandbox.TARGETS_MS.get(name))
