"""A call and `log verify` on a long journal, and on one ten times as long."""

import asyncio
import subprocess
import time
from dataclasses import replace
from functools import partial

from benchmarks.figures import CONSTANT, growth, in_turns, megabytes
from benchmarks.rig import READ, WRITE, Client, Rig, memory
from mcp_warrant.core.effects import Tier
from mcp_warrant.core.journal import Entry, Event, Outcome
from mcp_warrant.store.opening import open_store

_CALLS_PER_COMMIT = 1000


def long_journal(sizes):
    with Rig() as rig:
        projects = {count: rig.project() for count in sizes.entries}
        for count, project in projects.items():
            asyncio.run(_fill(project.state, count // 2))

        verified = {count: _verify(project) for count, project in projects.items()}
        yield growth("`log verify`, by entries", {count: took for count, (took, _) in verified.items()})
        peaks = {count: peak for count, (_, peak) in verified.items()}
        yield growth("Its peak memory, by entries", peaks, CONSTANT, megabytes)

        clients = {count: rig.gateway(project) for count, project in projects.items()}
        for measure, call in (("A read", READ), ("A write", WRITE)):
            costs = in_turns(clients, partial(Client.latency, call=call), sizes.rounds, sizes.calls)
            yield growth(f"{measure}, by entries", costs, CONSTANT)


async def _fill(state, calls):
    async with open_store(state) as store:
        for first in range(0, calls, _CALLS_PER_COMMIT):
            await store.transact(partial(_journal_reads, range(first, min(first + _CALLS_PER_COMMIT, calls))))


def _journal_reads(numbers, transaction):
    for number in numbers:
        heading = {"call": f"{number:016x}", "principal": "local", "server": "scripted", "tool": "view"}
        entry, path = Entry(event=Event.INTENT, time=time.time(), tier=Tier.READ, **heading), f"src/module{number}.py"
        gates = [{"gate": "file_read", "target": path, "verdict": "allow", "rule": "rules.path_allowlist"}]
        transaction.append(replace(entry, arguments={"path": path}, gates=gates))
        transaction.append(replace(entry, event=Event.OUTCOME, outcome=Outcome.OK))


def _verify(project):
    """Seconds and peak bytes. The peak that `wait4` reports would include this process's own, from before the exec."""
    began, peak = time.perf_counter(), 0
    with subprocess.Popen(project.argv("log", "verify"), env=project.env, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, memory(process.pid, "VmHWM"))
            time.sleep(0.02)
    if process.returncode:
        raise RuntimeError("the journal did not verify")
    return time.perf_counter() - began, peak
