"""Reading and reaching files without being led astray by a link, a FIFO or a device."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import BinaryIO

HAS_FOLDER_HANDLES = os.open in os.supports_dir_fd
_NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)
_READ = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_ENTER = getattr(os, "O_PATH", os.O_RDONLY) | getattr(os, "O_DIRECTORY", 0) | _NO_FOLLOW


def open_plain(path: str, *, follow: bool) -> BinaryIO:
    """Opens a regular file for reading, and raises OSError for anything else. Never waits."""
    # Checked before, since merely opening a device can have effects, and after, since the path may have been swapped.
    if stat.S_ISREG(os.stat(path, follow_symlinks=follow).st_mode):
        handle = os.open(path, _READ if follow else _READ | _NO_FOLLOW)
        if stat.S_ISREG(os.fstat(handle).st_mode):
            return open(handle, "rb")
        os.close(handle)
    raise OSError(errno.EINVAL, "not a regular file", path)


@contextmanager
def entered(folder: str) -> Iterator[int]:
    """A handle on the folder, reached name by name through no link. Missing folders are made."""
    root, *names = PurePath(folder).parts
    handle = os.open(root, _ENTER)
    try:
        for name in names:
            try:
                inner = os.open(name, _ENTER, dir_fd=handle)
            except FileNotFoundError:
                os.mkdir(name, dir_fd=handle)
                inner = os.open(name, _ENTER, dir_fd=handle)
            os.close(handle)
            handle = inner
        yield handle
    finally:
        os.close(handle)


def set_folder_mode(name: str, mode: int, parent: int) -> None:
    handle = os.open(name, os.O_RDONLY | os.O_DIRECTORY | _NO_FOLLOW, dir_fd=parent)
    try:
        os.fchmod(handle, mode)
    finally:
        os.close(handle)
