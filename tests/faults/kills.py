"""Kill a gateway at random moments under writes, and check its journal against the server's own record each time.

PYTHONPATH=tests python -m faults.kills --kills 1000 --seed 1
"""

import argparse
import itertools
import random
import subprocess
import tempfile
import threading
from collections import Counter, deque
from contextlib import suppress

from faults.ledger import reconcile
from support.project import Project
from support.raw_client import MODERN, code

IN_FLIGHT = 8
KILLS_PER_STATE = 25
"""Then a new state folder, so that kills also land in its creation, and checking it stays quick."""


def write_until_killed(project, name, in_doubt, dice):
    """Returns the texts of the writes that succeeded."""
    # Most kills land among the first writes; others during the start, or late enough to meet a checkpoint.
    while_starting = dice.random() < 0.1
    delay = dice.uniform(0, 0.7) if while_starting else dice.uniform(0, dice.choice([0.02] * 6 + [0.1] * 3 + [1.2]))
    succeeded, flying = [], deque()
    with project.connect(era=MODERN, stderr=subprocess.DEVNULL) as client:
        killer = threading.Timer(delay, client.process.kill)
        if while_starting:
            killer.start()
        with suppress(EOFError, BrokenPipeError, ValueError):  # a kill can cut a line short
            assert not client.call("note", text=str(name)).get("isError")
            succeeded.append(str(name))
            for text in in_doubt:
                assert code(client.call("note", text=text)) == "approval_required", "a repeat did not ask a person"
            if not while_starting:
                killer.start()
            for text in (f"{name}.{number}" for number in itertools.count()):
                flying.append((text, client.begin("tools/call", {"name": "note", "arguments": {"text": text}})))
                if len(flying) == IN_FLIGHT:
                    oldest, request = flying.popleft()
                    result = client.response(request)["result"]
                    assert not result.get("isError"), result
                    succeeded.append(oldest)
        killer.join()
    assert client.process.returncode == -9, "the gateway ended by itself"
    return succeeded


def kill_repeatedly(project, kills, dice):
    """Counts the outcomes in the journal."""
    project.configure()
    succeeded, outcomes = [], {}
    for kill in range(kills):
        in_doubt = [text for text, outcome in outcomes.items() if outcome == "unknown"]
        succeeded += write_until_killed(project, kill, in_doubt[-1:], dice)
        outcomes = reconcile(project, succeeded)
    return Counter(outcomes.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    dice, total = random.Random(options.seed), Counter()
    for done in range(0, options.kills, KILLS_PER_STATE):
        kills = min(KILLS_PER_STATE, options.kills - done)
        with tempfile.TemporaryDirectory() as scratch:
            total += kill_repeatedly(Project(scratch), kills, dice)
        print(
            f"{done + kills} kills, all accounted for: {total['ok']} writes ok, {total['unknown']} unknown", flush=True
        )


if __name__ == "__main__":
    main()
