"""Two ways to learn that a path has changed: its stamp, and inotify."""

import ctypes
import os
import select
import stat
import struct
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, TypeAlias

CHANGE_TIME = "st_mtime_ns" if sys.platform == "win32" else "st_ctime_ns"
"""No program can set a ctime back. Windows has the time of creation in its place."""
_STAMP_FIELDS = attrgetter("st_dev", "st_ino", "st_mode", "st_nlink", "st_size", CHANGE_TIME)

# A file system's clock ticks coarsely, so a second change soon after a first may leave the same times.
_SETTLING_NS = 100_000_000
_COARSE_TICK_NS, _COARSE_SETTLING_NS = 10_000_000, 2_000_000_000  # FAT, exFAT, HFS+

_IN_MODIFY, _IN_ATTRIB, _IN_CLOSE_WRITE, _IN_MOVE, _IN_CREATE, _IN_DELETE = 0x2, 0x4, 0x8, 0xC0, 0x100, 0x200
_IN_DELETE_SELF, _IN_MOVE_SELF, _IN_Q_OVERFLOW, _IN_IGNORED = 0x400, 0x800, 0x4000, 0x8000
_IN_ONLYDIR, _IN_DONT_FOLLOW = 0x1000000, 0x2000000
_OF_ENTRIES = _IN_MODIFY | _IN_ATTRIB | _IN_CLOSE_WRITE | _IN_MOVE | _IN_CREATE | _IN_DELETE
_WATCH_MASK = _OF_ENTRIES | _IN_DELETE_SELF | _IN_MOVE_SELF | _IN_ONLYDIR | _IN_DONT_FOLLOW
_EVENT = struct.Struct("iIII")
_MOST_READS = 64
_WATCH_LIMIT = Path("/proc/sys/fs/inotify/max_user_watches")


class Stamp(NamedTuple):
    """Differs once a path is replaced or written."""

    device: int
    inode: int
    mode: int
    links: int = 0
    size: int = 0
    changed_ns: int = 0

    @classmethod
    def of(cls, path: str, *, follow: bool = False) -> "Stamp | None":
        try:
            return cls.of_status(os.stat(path, follow_symlinks=follow))
        except OSError:
            return None

    @classmethod
    def of_status(cls, status: os.stat_result) -> "Stamp":
        return cls._make(_STAMP_FIELDS(status))

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def identity(self) -> "Stamp":
        """Says which file or folder it is, and its mode, but nothing of what it holds."""
        return Stamp(self.device, self.inode, self.mode)

    def is_at(self, path: str) -> bool:
        """Whether what lies there has this identity."""
        try:
            return _STAMP_FIELDS(os.lstat(path))[:3] == self[:3]
        except OSError:
            return False

    @property
    def is_settled(self) -> bool:
        """Whether a change from now on is sure to give another stamp."""
        return self.settled_at(time.time_ns())

    def settled_at(self, time_ns: int) -> bool:
        settling = _SETTLING_NS if self.changed_ns % _COARSE_TICK_NS else _COARSE_SETTLING_NS
        return abs(time_ns - self.changed_ns) > settling


Stamps: TypeAlias = Mapping[str, Stamp | None]
"""By path, with links followed."""


def stamps_of(paths: Iterable[str]) -> Stamps:
    return {path: Stamp.of(path, follow=True) for path in paths}


def have_changed(stamps: Stamps) -> bool:
    for path, stamp in stamps.items():
        try:
            if _STAMP_FIELDS(os.stat(path)) != stamp:
                return True
        except OSError:
            if stamp:
                return True
    return False


class Event(NamedTuple):
    watch: int
    name: str
    """Empty for the watched folder itself."""
    ends_watch: bool
    """The folder was moved, removed or unmounted."""


class Inotify:
    def __init__(self) -> None:
        if sys.platform != "linux":
            raise OSError("inotify is Linux's")
        self.most_watches = int(_WATCH_LIMIT.read_text())
        """For all of this user's programs together."""
        self._libc = ctypes.CDLL(None)
        self._fd: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._fd < 0:
            raise OSError("no inotify instance is left")
        self._readable = select.poll()
        self._readable.register(self._fd, select.POLLIN)

    def watch(self, folder: str) -> int | None:
        """None where the kernel refuses, as it does at the user's limit of watches."""
        watch: int = self._libc.inotify_add_watch(self._fd, os.fsencode(folder), _WATCH_MASK)
        return None if watch < 0 else watch

    def unwatch(self, watch: int) -> None:
        self._libc.inotify_rm_watch(self._fd, watch)

    def has_events(self) -> bool:
        return bool(self._readable.poll(0))

    def drain(self) -> set[Event] | None:
        """None if events were lost, or come faster than they are read."""
        events: set[Event] = set()
        for _ in range(_MOST_READS):
            try:
                chunk = os.read(self._fd, 65536)
            except BlockingIOError:
                return events
            for watch, mask, name in _unpacked(chunk):
                if mask & _IN_Q_OVERFLOW:
                    return None
                events.add(Event(watch, name, bool(mask & (_IN_DELETE_SELF | _IN_MOVE_SELF | _IN_IGNORED))))
        return None

    def close(self) -> None:
        os.close(self._fd)


def _unpacked(chunk: bytes) -> Iterator[tuple[int, int, str]]:
    offset = 0
    while offset < len(chunk):
        watch, mask, _, length = _EVENT.unpack_from(chunk, offset)
        offset += _EVENT.size + length
        yield watch, mask, os.fsdecode(chunk[offset - length : offset].rstrip(b"\0"))
