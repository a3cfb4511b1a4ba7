"""What a checkpoint adds to a call, beside the shadow git repository that coding agents use."""

import asyncio
import os
import subprocess
import time
from contextlib import closing
from secrets import token_hex
from statistics import median
from unittest import mock

from support.workspace import GIT_ENV

from benchmarks.figures import CONSTANT, Figure, duration, growth, megabytes
from benchmarks.rig import Rig, source_text
from mcp_warrant.core.limits import Limits
from mcp_warrant.decision.facts import Facts, Reach
from mcp_warrant.system import index
from mcp_warrant.undo.history import History
from mcp_warrant.undo.recorder import Recorder

FILE_BYTES = 2000


def checkpoints(sizes):
    with Rig() as rig:
        small, large = (_project(rig.folder(), count) for count in (sizes.files // 10, sizes.files))
        first, by_git = _timed(_call_once, large), _timed(_shadow_git, large)
        stored = sum(file.stat().st_size for file in (large[0].parents[3] / "state/undo").glob("*.db*"))
        shown = f"{duration(first)}, {megabytes(stored)}; git {duration(by_git)}"
        yield Figure(f"The first checkpoint of {len(large):,} files, against a shadow git", shown, first / by_git)

        watched = {len(files): _calls(files, sizes.calls) for files in (small, large)}
        idle, shadow = watched[len(large)], median(_timed(_shadow_git, large) for _ in range(sizes.rounds))
        yield Figure(
            "Added to a call that changes nothing", f"shadow git {duration(shadow)}", 1e3 * idle, "ms", most=10
        )
        yield growth("The same, by the project's files", watched, most=CONSTANT)
        with mock.patch.object(index, "Inotify", side_effect=OSError):
            polled = _calls(large, sizes.rounds)
        bare = median(_timed(_look_at_each, list(map(str, large))) for _ in range(sizes.rounds))
        shown = f"two looks at every file; in one process {duration(2 * bare)}, shadow git {duration(2 * shadow)}"
        yield Figure("The same, with no watches", shown, 1e3 * polled, "ms", most=150)
        changed = {count: _calls(large, sizes.rounds, count) for count in (len(small) // 50 or 1, len(small) // 5 or 2)}
        yield growth("Added to a call, by the files that it changes", changed)


def _project(scratch, count):
    text = source_text(FILE_BYTES)
    files = [scratch / f"project/package{n // 1000}/part{n // 25}/module{n}.py" for n in range(count)]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"# {file.name}\n{text}")
    return files


def _timed(work, files):
    began = time.perf_counter()
    work(files)
    return time.perf_counter() - began


def _call_once(files):
    _calls(files, 0)


def _look_at_each(paths):
    for path in paths:
        os.lstat(path)


def _shadow_git(files):
    root = files[0].parents[2]
    env = {**GIT_ENV, "GIT_DIR": str(root.parent / "shadow"), "GIT_WORK_TREE": str(root)}
    line = 'test -d "$GIT_DIR" || git init -q; git add -A && git write-tree'
    subprocess.run(line, shell=True, cwd=root, env=env, check=True, stdout=subprocess.DEVNULL)


def _calls(files, count, changing=0):
    """The median of all that the pipeline does for a checkpoint. The host's first look is left out."""
    root, facts = files[0].parents[2], Facts(reaches={Reach.ANYTHING})

    async def call(recorder):
        call_id, began = token_hex(8), time.perf_counter()
        facts.undo_obstacle = recorder.obstacle((), facts)
        await recorder.keep(call_id, (), facts)
        before = time.perf_counter() - began
        for file in files[:changing]:
            file.write_text(call_id + file.read_text())
        began = time.perf_counter()
        sealed = await asyncio.to_thread(recorder.seal, call_id)
        if facts.undo_obstacle or len(sealed.changes) != changing:
            raise RuntimeError(f"the checkpoint is not whole: {facts.undo_obstacle}")
        return before + time.perf_counter() - began

    async def calls():
        with closing(History(root.parent / "state/undo", Limits(), time.time)) as history:
            recorder = Recorder(history, root)
            return [await call(recorder) for _ in range(count + 1)]

    return median(asyncio.run(calls())[bool(count) :])
