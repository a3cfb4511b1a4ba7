"""Runs the product as an ordinary user, whoever runs the tests."""

import os
import sys
from pathlib import Path

NOBODY = 65534
REPOSITORY = Path(__file__).resolve().parents[2]


def as_ordinary_user(scratch):
    """What to put before a command. Root hands `scratch` over, and changes no other folder's permissions.

    Instead, in a mount namespace of its own, each closed folder on the way to Python and the code gives way to an open
    one that holds only those. bubblewrap serves as `mount` here; it makes no user namespace.
    """
    if os.getuid() != 0:
        return []
    for path in (scratch, *scratch.rglob("*")):
        os.chown(path, NOBODY, NOBODY, follow_symlinks=False)
    code = {Path(folder).resolve() for folder in (sys.prefix, sys.base_prefix, REPOSITORY)}
    needed = sorted({scratch, *(entry for folder in code for entry in folder.iterdir() if entry not in code)})
    on_the_way = sorted({folder for path in needed for folder in path.parents})
    closed = [folder for folder in on_the_way if folder.stat().st_mode & 0o005 != 0o005]
    words = ["bwrap", "--dev-bind", "/", "/", "--cap-add", "ALL", "--chdir", scratch]
    for folder in on_the_way:
        if any(map(folder.is_relative_to, closed)):
            words += ["--perms", "0755", "--tmpfs", folder]
    for path in needed:
        if any(map(path.is_relative_to, closed)):
            words += ["--symlink", path.readlink(), path] if path.is_symlink() else ["--bind", path, path]
    identity = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--inh-caps=-all", "--ambient-caps=-all"]
    return [*map(str, words), "setpriv", *identity]
