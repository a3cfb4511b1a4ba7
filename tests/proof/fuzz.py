"""Feed each parser's property with atheris. `scripts/fuzz` starts it."""

import argparse
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["mcp_warrant"]):
    from proof.properties import TARGETS

FINDINGS = Path("build/fuzz")


def fuzz(name, runs, seed, corpus):
    os.dup2(os.open(FINDINGS / f"{name}.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644), 2)
    check, seeds = TARGETS[name]
    for index, data in enumerate(seeds):
        Path(corpus, str(index)).write_bytes(data)
    bounds = ["-max_len=2048", "-timeout=20", "-rss_limit_mb=1024"]
    repeatable = [f"-runs={runs}", f"-seed={seed}", "-reload=0"]

    def keeping_failures(data):
        try:
            check(data)
        except Exception:  # libFuzzer would save it at the exit, which a forked process skips.
            (FINDINGS / f"{name}-failure").write_bytes(data)
            raise

    atheris.Setup([name, corpus, *bounds, *repeatable, f"-artifact_prefix={FINDINGS}/{name}-"], keeping_failures)
    atheris.Fuzz()


def holds(name, runs, seed):
    with tempfile.TemporaryDirectory() as corpus:
        # libFuzzer ends the process that it runs in.
        process = multiprocessing.get_context("fork").Process(target=fuzz, args=(name, runs, seed, corpus))
        process.start()
        process.join()
    if process.exitcode:
        print((FINDINGS / f"{name}.log").read_text(errors="replace")[-3000:])
    print(f"{name}: {'failed' if process.exitcode else f'held for {runs:,} inputs'}", flush=True)
    return process.exitcode == 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(TARGETS), help=", ".join(TARGETS))
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    FINDINGS.mkdir(parents=True, exist_ok=True)
    verdicts = [holds(name, options.runs, options.seed) for name in options.targets]
    sys.exit(not all(verdicts))
