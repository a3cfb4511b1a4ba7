"""Three replicas on PostgreSQL race for each warrant: undisturbed, then with one killed and the database crashed.

The judges are the upstream server's own record and the journal. Exits 1 if a warrant is not accounted for.
"""

import argparse
import asyncio
import random
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from lean_client import LeanClient, NoResult
from support.issuer import Issuer
from support.postgres import Postgres
from support.project import Project
from support.raw_client import PATIENCE, code
from support.replica import RESOURCE, Replica, shared_state

REPLICAS = 3
RACES_AT_ONCE = 16
HOLD_SECONDS = 0.5
SETTLED = {"ok", "warrant_spent"}


class Race:
    """`faults` maps a warrant's number to what goes wrong while it is raced for."""

    def __init__(self, name, count, urls, token, chance):
        self.name, self.urls, self.token, self.faults = name, urls, token, {}
        self.texts = [f"{name}-{number}" for number in range(count)]
        self.orders = [chance.sample(range(REPLICAS), REPLICAS) for _ in self.texts]
        self.warrants, self.answers, self.unanswered = {}, defaultdict(list), dict.fromkeys(urls, 0)

    async def run(self):
        await self._for_each(self._propose)
        await self._for_each(self._race)

    async def _for_each(self, step):
        numbers = iter(range(len(self.texts)))

        async def work():
            clients = [LeanClient(url, self.token) for url in self.urls]
            for number in numbers:
                await step(number, [clients[index] for index in self.orders[number]])
            for client in clients:
                client.close()

        await asyncio.gather(*(work() for _ in range(RACES_AT_ONCE)))

    def _mutation(self, number):
        return {"mutation": {"op": "note", "arguments": {"text": self.texts[number]}}}

    async def _propose(self, number, clients):
        proposal = await clients[-1].call("propose_write", self._mutation(number))
        self.warrants[number] = proposal["structuredContent"]["warrant"]

    async def _race(self, number, clients):
        """Until a replica says that the warrant ran or is spent, as a caller who insists would."""
        answers, deadline = self.answers[self.texts[number]], time.monotonic() + PATIENCE
        fault = [asyncio.to_thread(self.faults[number])] if number in self.faults else []
        await asyncio.gather(*(self._execute(number, client) for client in clients), *fault)
        while SETTLED.isdisjoint(answers) and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
            await asyncio.gather(*(self._execute(number, client) for client in clients))

    async def _execute(self, number, client):
        self.unanswered[client.url] += 1
        try:
            result = await client.call("execute_write", {"warrant": self.warrants[number], **self._mutation(number)})
            answer = code(result) or ("error" if result.get("isError") else "ok")
        except NoResult:
            answer = "no answer"
        self.unanswered[client.url] -= 1
        self.answers[self.texts[number]].append(answer)

    def account(self, dispatches, outcomes):
        """Print what became of the warrants, and return those for which the accounts differ."""
        fates = {text: (tuple(outcomes[text]), dispatches[text], self.answers[text].count("ok")) for text in self.texts}
        sound = SOUND_UNDER_FAULTS if self.faults else SOUND
        print(f"{self.name}: {len(fates):,} warrants, {sum(dispatches[text] for text in fates):,} dispatches")
        print("  answers:", dict(Counter(answer for answers in self.answers.values() for answer in answers)))
        for (journaled, dispatched, heard), count in Counter(fates.values()).most_common():
            print(f"  {count:5,} with outcome {'+'.join(journaled)}: dispatched {dispatched}, told ok {heard}")
        return [text for text, fate in fates.items() if fate not in sound]


# The outcome of each of a warrant's intents, its dispatches, and the callers who were told that it ran.
SOUND = {(("ok",), 1, 1)}
SOUND_UNDER_FAULTS = SOUND | {
    (("ok",), 1, 0),  # killed before the answer left
    (("error",), 0, 0),  # the commit was not confirmed, so nothing was sent
    (("unknown",), 0, 0),
    (("unknown",), 1, 0),
    (("unknown",), 1, 1),  # it ran, and the outcome was lost with the replica or the database
}


def outcomes_by_text(journal):
    ended = {entry["call"]: entry["outcome"] for entry in journal if entry["event"] == "outcome"}
    outcomes = defaultdict(list)
    for entry in journal:
        if entry["event"] == "intent":
            outcomes[entry["arguments"]["text"]].append(ended.get(entry["call"], "missing"))
    return outcomes


class Faults:
    """The server answers only while the file `gate` exists, so a fault can be made to meet calls in flight."""

    def __init__(self, gate, postgres, replicas, race):
        self._gate, self._postgres, self._replicas, self._race = gate, postgres, replicas, race
        self._one_at_a_time = threading.Lock()

    def schedule(self, count, chance):
        faults = (self.crash_database_amid_commits, self.crash_database_amid_calls, self.kill_replica_amid_calls)
        return {count * quarter // 4 - chance.randrange(count // 20): fault for quarter, fault in enumerate(faults, 1)}

    def crash_database_amid_commits(self):
        with self._one_at_a_time:
            self._postgres.stop(crash=True)
            self._postgres.start()

    def crash_database_amid_calls(self):
        with self._one_at_a_time:
            with self._calls_held():
                self._postgres.stop(crash=True)
            self._postgres.start()

    def kill_replica_amid_calls(self):
        with self._one_at_a_time, self._calls_held():
            max(self._replicas, key=lambda replica: self._race.unanswered[replica.url]).process.kill()

    @contextmanager
    def _calls_held(self):
        self._gate.unlink()
        time.sleep(HOLD_SECONDS)
        yield
        self._gate.touch()


def run_races(project, issuer, postgres, count, chance):
    gate, auth = project.scratch / "gate", {"issuer": issuer.url, "resource": RESOURCE}
    gate.touch()
    servers = {"scripted": project.scripted(behaviour={"note": {"until": str(gate)}})}
    project.configure(servers, auth=auth, writes="two-step", warrant_ttl=3600, **shared_state(project, postgres))
    with ExitStack() as running:
        replicas = [running.enter_context(replica) for replica in [Replica(project) for _ in range(REPLICAS)]]
        urls, token = [replica.url for replica in replicas], issuer.token("racer", RESOURCE)
        races = _, disturbed = [Race(name, count, urls, token, chance) for name in ("plain", "faults")]
        disturbed.faults = Faults(gate, postgres, replicas, disturbed).schedule(count, chance)
        for race in races:
            asyncio.run(race.run())
    return races


def settled_outcomes(project):
    """For a while after the database's restart, a dead replica's writes are not yet given an outcome."""
    deadline = time.monotonic() + PATIENCE
    while True:
        outcomes = outcomes_by_text(project.journal())
        if not any("missing" in found for found in outcomes.values()) or time.monotonic() > deadline:
            return outcomes
        time.sleep(5)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--warrants", type=int, default=2000, help="at least 100")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Issuer() as issuer, Postgres() as postgres:
        project = Project(scratch)
        races = run_races(project, issuer, postgres, options.warrants, random.Random(options.seed))
        dispatches = Counter(call["arguments"]["text"] for call in project.received())
        outcomes = settled_outcomes(project)
        verified = project.cli("log", "verify")
    unsound = [text for race in races for text in race.account(dispatches, outcomes)]
    print("journal:", (verified.stdout + verified.stderr).strip())
    print(f"{len(unsound)} warrants not accounted for", *unsound[:10])
    return int(bool(unsound or verified.returncode))


if __name__ == "__main__":
    sys.exit(main())
