"""A measured figure, its target, and their row in the table."""

import os
import platform
import re
import statistics
import subprocess
import time
import timeit
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from support.real_servers import TOOLS_FOLDER

HEADING = "| Benchmark | Measure | Measured | Figure | Target | Result |\n|---|---|---|---|---|---|"
LINEAR, CONSTANT = 12, 1.2
"""The most that ten times the size may cost: 10 and 1 times as much, plus a fifth for noise and the CPU's caches."""


@dataclass(frozen=True)
class Figure:
    measure: str
    measured: str
    value: float
    unit: str = "times"
    most: float | None = None
    least: float | None = None

    @property
    def missed(self):
        return (self.most is not None and self.value > self.most) or (
            self.least is not None and self.value < self.least
        )

    def row(self, benchmark, judged):
        target = f"at most {self.most:g}" if self.most else f"at least {self.least:g}" if self.least else ""
        result = "" if not (judged and target) else "**missed**" if self.missed else "met"
        figure = f"{number(self.value)} {self.unit}"
        return f"| {benchmark} | {self.measure} | {self.measured} | {figure} | {target} | {result} |"


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def duration(seconds):
    scale, unit = (1, "s") if abs(seconds) >= 1 else (1e3, "ms") if abs(seconds) >= 1e-3 else (1e6, "µs")
    return f"{number(seconds * scale)} {unit}"


def megabytes(count):
    return f"{number(count / 1e6)} MB"


def growth(measure, costs, most=LINEAR, show=duration):
    """What the largest size costs, as a multiple of what the smallest does."""
    measured = "; ".join(f"{size:,}: {show(cost)}" for size, cost in costs.items())
    return Figure(measure, measured, costs[max(costs)] / costs[min(costs)], most=most)


def seconds(work, *arguments):
    """For work that another process does. This one's garbage collector is held off, so as not to add to it."""
    return timeit.timeit(partial(work, *arguments), number=1)


def cpu_seconds(work, *arguments):
    """For work in this thread that never waits."""
    began = time.thread_time()
    work(*arguments)
    return time.thread_time() - began


def in_turns(contenders, sample, rounds, samples=1):
    """Each contender's median of `sample(contender)`. They take turns, so that all meet the same disturbances."""
    taken = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            taken[name] += [sample(contender) for _ in range(samples)]
    return {name: statistics.median(values) for name, values in taken.items()}


def hardware():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    disk = subprocess.check_output(["df", "--output=fstype", TOOLS_FOLDER.parent], text=True).split()[-1]
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GB, {disk}; "
        f"Linux {platform.release()}, Python {platform.python_version()}; load {os.getloadavg()[0]:.1f} at the start."
    )
