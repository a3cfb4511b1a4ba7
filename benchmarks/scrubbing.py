"""Scrubbing a tool's result of 100 known values and the patterns of builtin:coding."""

import random
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure, cpu_seconds, duration, growth, in_turns, megabytes
from benchmarks.rig import source_text
from mcp_warrant.policy.loading import load_policy
from mcp_warrant.secrecy.scrubber import Scrubber

_BETWEEN_SECRETS = 10_000


def throughput(sizes):
    chance = random.Random(1)
    values = [chance.randbytes(16).hex() for _ in range(100)]
    scrubber = Scrubber(values, load_policy("builtin:coding", Path()).secret_patterns)

    def leaking(size):
        text, starts = source_text(size), range(0, size, _BETWEEN_SECRETS)
        return "".join(f"{text[start : start + _BETWEEN_SECRETS]} {chance.choice(values)} " for start in starts)

    def scrub(text):
        return scrubber.tool_result({"content": [{"type": "text", "text": text}]}, None)

    large = max(sizes.characters)
    for kind, make in (("clean text", source_text), ("text with a secret every 10 kB", leaking)):
        texts = {size: make(size) for size in sizes.characters}
        if bool(scrub(texts[large])[1]) != (make is leaking):
            raise RuntimeError(f"{kind} was scrubbed wrongly")
        costs = in_turns(texts, partial(cpu_seconds, scrub), sizes.rounds)
        measured = f"{megabytes(large)} in {duration(costs[large])}"
        yield Figure(f"Scrubbing {kind}", measured, large / 1e6 / costs[large], "MB/s", least=100)
        yield growth("The same, by bytes", costs)
