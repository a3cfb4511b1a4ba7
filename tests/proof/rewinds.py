"""Random file and git operations in calls, then a rewind to a random call, then byte-for-byte equality.

PYTHONPATH=tests python -m proof.rewinds --runs 300 --seed 1
"""

import argparse
import asyncio
import os
import random
import shutil
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path
from unittest import mock

from support.touches import writes
from support.workspace import open_workspace, shell

from mcp_warrant.system import feed, index

NAMES = ("a", "b", "A", "d/a", "d/e/f", "d/e", "d", "g/index", "built/x.o", "sp ace\n", "caf\udce9")
GIT = (
    "add -A",
    "commit -qam work",
    "reset -q --hard",
    "reset -q --hard HEAD~",
    "clean -fdxq -e mine",
    "checkout -qB side",
    "checkout -qf main",
    "stash -q",
    "stash pop -q",
    "tag -f mark",
    "rm -rqf d",
    "update-index --index-version 4",
    "gc -q --prune=now",
)


def make_repository(top):
    shell(top, "mkdir -p d/e built .git/info; echo 1 > a; echo 2 > d/e/f; echo 3 > built/x.o; echo built > .gitignore")
    shell(top, "git init -q --template= -b main; echo mine > .git/info/exclude; git add .; git commit -qm start")


def _clear(path):
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)


def _rewrite_unnoticeably(path, content):
    status = path.stat()
    path.write_bytes(content.ljust(status.st_size)[: status.st_size])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def change_a_file(top, dice, names=NAMES):
    """Returns the operation, not yet done, and the paths that it names."""
    path, other = top / dice.choice(names), top / dice.choice(names)
    content = dice.randbytes(dice.choice([0, 1, 40, 40, 5000]))
    operation = dice.choice(
        [
            lambda: (path.parent.mkdir(parents=True, exist_ok=True), path.write_bytes(content)),
            lambda: path.write_bytes(path.read_bytes() + content),
            lambda: _rewrite_unnoticeably(path, content),
            lambda: _clear(path),
            lambda: (_clear(path), path.mkdir()),
            lambda: path.rename(other),
            lambda: path.chmod(0o700 | 0o055 & len(content)),
            lambda: (_clear(path), path.symlink_to(other.name)),
            lambda: (_clear(path), shutil.copyfile(other, path)),
        ]
    )

    def attempt():
        with suppress(OSError):
            operation()

    return attempt, [path, other]


def change_anything(top, dice):
    if dice.random() < 0.35:
        shell(top, f"git {dice.choice(GIT)}", check=False)
    else:
        change_a_file(top, dice)[0]()


async def _history(scratch, dice, tally):
    async with open_workspace(scratch) as work:
        make_repository(work.top)
        before_call, mine = {}, {}
        for _ in range(dice.randint(1, 10)):
            if dice.random() < 0.2:
                work.restart()
            if dice.random() < 0.2:
                (work.top / "mine").write_bytes(dice.randbytes(8))
                mine = {"mine": work.picture()["mine"]}
            before = work.picture()
            attempt, paths = change_a_file(work.top, dice)
            if dice.random() < 0.3 and work.obstacle(effects := [writes(path) for path in paths]) is None:
                call = await work.begin(effects)
                attempt()
            else:
                call = await work.begin()
                for _ in range(dice.randint(1, 4)):
                    change_anything(work.top, dice)
            before_call[await work.finish(call)] = before
            tally["calls"] += 1
            if dice.random() < 0.3:
                await _rewind(work, dice, before_call, mine, tally)
        await _rewind(work, dice, before_call, mine, tally)


async def _rewind(work, dice, before_call, mine, tally):
    seq, now = dice.choice(list(before_call)), work.picture()
    if (expected := before_call[seq] | mine) == now:
        return
    await work.rewind(seq)
    assert work.picture() == expected, set(work.picture().items()) ^ set(expected.items())
    before_call[work.entry] = now
    tally["rewinds"] += 1
    if dice.random() < 0.3:
        await work.undo(work.entry)
        assert work.picture() == now
        tally["rewinds undone"] += 1


def explore(runs, from_seed):
    """Every third history runs without watches, and half of those with the helpers that a large project gets."""
    tally = Counter()
    for seed in range(from_seed, from_seed + runs):
        inotify = index.Inotify if seed % 3 else mock.Mock(side_effect=OSError)
        with (
            tempfile.TemporaryDirectory() as scratch,
            mock.patch.object(index, "Inotify", inotify),
            mock.patch.object(feed, "SWEPT_ALONE", feed.SWEPT_ALONE * (seed % 2)),
        ):
            try:
                asyncio.run(_history(Path(scratch).resolve(), random.Random(seed), tally))
            except Exception as error:
                error.add_note(f"with --seed {seed} --runs 1")
                raise
    return tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for what, count in sorted(explore(options.runs, options.seed).items()):
        print(f"{count:7,} {what}")
