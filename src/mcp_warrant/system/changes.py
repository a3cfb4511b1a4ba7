"""Learning which folders' entries have changed: from inotify where it works, else by looking at the folders."""

import ctypes
import os
import stat
import struct
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

# A file system's clock ticks coarsely (FAT: 2 s), so a second change soon after a first may leave the same times.
_SETTLING_NS = 2_000_000_000

_IN_MODIFY, _IN_ATTRIB, _IN_CLOSE_WRITE, _IN_MOVE, _IN_CREATE, _IN_DELETE = 0x2, 0x4, 0x8, 0xC0, 0x100, 0x200
_IN_DELETE_SELF, _IN_MOVE_SELF, _IN_Q_OVERFLOW = 0x400, 0x800, 0x4000
_IN_ONLYDIR, _IN_DONT_FOLLOW = 0x1000000, 0x2000000
_OF_ENTRIES = _IN_MODIFY | _IN_ATTRIB | _IN_CLOSE_WRITE | _IN_MOVE | _IN_CREATE | _IN_DELETE
_WATCH_MASK = _OF_ENTRIES | _IN_DELETE_SELF | _IN_MOVE_SELF | _IN_ONLYDIR | _IN_DONT_FOLLOW
_EVENT = struct.Struct("iIII")
_MOST_READS = 64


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
            found = os.stat(path, follow_symlinks=follow)
        except OSError:
            return None
        changed_ns = max(found.st_mtime_ns, found.st_ctime_ns)
        return cls(found.st_dev, found.st_ino, found.st_mode, found.st_nlink, found.st_size, changed_ns)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_settled(self) -> bool:
        """Whether a change from now on is sure to give another stamp."""
        return abs(time.time_ns() - self.changed_ns) > _SETTLING_NS


class Inotify:
    def __init__(self) -> None:
        if sys.platform != "linux":
            raise OSError("inotify is Linux's")
        self._libc = ctypes.CDLL(None)
        self._fd: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._fd < 0:
            raise OSError("no inotify instance is left")

    def watch(self, folder: str) -> int | None:
        """None where the kernel refuses, as it does at the user's limit of watches."""
        watch: int = self._libc.inotify_add_watch(self._fd, os.fsencode(folder), _WATCH_MASK)
        return None if watch < 0 else watch

    def unwatch(self, watch: int) -> None:
        self._libc.inotify_rm_watch(self._fd, watch)

    def events(self) -> Iterator[tuple[int, int, bytes]]:
        """Each queued event's watch, mask and name. A flood that outruns the reading ends as an overflow."""
        for _ in range(_MOST_READS):
            try:
                chunk = os.read(self._fd, 65536)
            except BlockingIOError:
                return
            offset = 0
            while offset < len(chunk):
                watch, mask, _, length = _EVENT.unpack_from(chunk, offset)
                offset += _EVENT.size + length
                yield watch, mask, chunk[offset - length : offset].rstrip(b"\0")
        yield -1, _IN_Q_OVERFLOW, b""

    def close(self) -> None:
        os.close(self._fd)


class FolderChanges:
    """Add a folder before listing it: then no change falls between the two."""

    def __init__(self) -> None:
        self._watch_of: dict[str, int] = {}
        self._folders_of: dict[int, set[str]] = {}
        self._polled: dict[str, Stamp | None] = {}
        try:
            self._kernel: Inotify | None = Inotify()
        except OSError:
            self._kernel = None

    def add(self, folder: str) -> None:
        watch = self._kernel.watch(folder) if self._kernel else None
        if watch is not None and watch == self._watch_of.get(folder):
            return
        self.remove(folder)
        if watch is None:
            stamp = Stamp.of(folder)
            self._polled[folder] = stamp if stamp and stamp.is_settled else None
        else:
            self._watch_of[folder] = watch
            # A folder that was just moved has one watch under its old path and its new one.
            self._folders_of.setdefault(watch, set()).add(folder)

    def remove(self, folder: str) -> None:
        self._polled.pop(folder, None)
        watch = self._watch_of.pop(folder, None)
        if watch is not None and self._kernel:
            self._folders_of[watch].remove(folder)
            if not self._folders_of[watch]:
                del self._folders_of[watch]
                self._kernel.unwatch(watch)

    def reports_writes(self, folder: str) -> bool:
        """False: only the coming and going of its entries is noticed, and reported as the folder's own path."""
        return folder in self._watch_of

    def drain(self) -> set[str] | None:
        """The paths to look at again. None: events were lost, so look at everything."""
        paths = {folder for folder, stamp in self._polled.items() if stamp is None or stamp != Stamp.of(folder)}
        for watch, mask, name in self._kernel.events() if self._kernel else ():
            if mask & _IN_Q_OVERFLOW:
                return None
            for folder in self._folders_of.get(watch, ()):
                paths.add(os.path.join(folder, os.fsdecode(name)) if name else folder)
        return paths

    def close(self) -> None:
        if self._kernel:
            self._kernel.close()
            self._kernel = None
