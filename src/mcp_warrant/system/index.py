"""The project index: each folder is listed once and watched once, for all who read it (see watch.py and feed.py)."""

import os
import threading
import time
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from mcp_warrant.core.limits import Limits
from mcp_warrant.system.changes import Inotify, Stamp

DEPENDENCY_NAMES = frozenset({"node_modules", "__pycache__"})
DEPENDENCY_MARKERS = frozenset({"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"})
MOST_DEPENDENCY_ENTRIES = 5_000_000

_MOST_VANISHED = 1000
_DEPENDENCY_SHARE = 4
"""Dependency folders get no watch once the index holds a quarter of the user's limit, which editors need too."""


def is_dependency_folder(path: str, names: Container[str]) -> bool:
    """A folder of installed packages or of caches. `names` are its entries. A git branch may have any name."""
    looks_so = os.path.basename(path) in DEPENDENCY_NAMES or any(marker in names for marker in DEPENDENCY_MARKERS)
    return looks_so and ".git" not in path.split(os.sep)


def is_closed(folder: str | Path) -> bool:
    """A server could close a folder, wait for a search to pass it by, and open it again."""
    return not os.access(folder, os.R_OK | os.X_OK)


@dataclass(eq=False)
class Inbox:
    """What has happened to one reader's folders since it last asked."""

    names: dict[str, set[str]] = field(default_factory=dict)
    """By folder, the entries that may have changed."""
    stale: set[str] = field(default_factory=set)
    """The folders to open again."""


@dataclass(eq=False)
class Listing:
    """One folder's entries, kept current by the index. A link to a folder counts as a file."""

    path: str
    watch: int | None
    """Without one, entries that come or go are seen only when a reader polls it, and writes not at all."""
    identity: Stamp | None = None
    closed: bool = False
    files: set[str] = field(default_factory=set)
    folders: set[str] = field(default_factory=set)
    listed_at: Stamp | None = None
    """The folder's stamp before it was listed, if that was settled."""
    readers: set[Inbox] = field(default_factory=set)

    def __contains__(self, name: object) -> bool:
        return name in self.files or name in self.folders

    def __len__(self) -> int:
        return len(self.files) + len(self.folders)

    def is_in_place(self) -> bool:
        """Whether its path still leads to it. No watch reports that a folder above it was moved."""
        return self.identity is not None and self.identity.is_at(self.path)


class ProjectIndex:
    """Any thread may use it. A folder stays listed for as long as one reader has it open."""

    def __init__(self, most_entries: int = Limits.project_entries, excluded: Iterable[str | Path] = ()) -> None:
        self.most_entries = most_entries
        """For each reader, outside dependency folders."""
        self.excluded = frozenset(map(os.path.realpath, excluded))
        """No reader enters these."""
        self._lock = threading.Lock()
        self._listings: dict[str, Listing] = {}
        # A folder that was just moved has one watch under its old path and its new one.
        self._watched: dict[int, set[Listing]] = {}
        self._kernel: Inotify | None = None
        with suppress(OSError):
            self._kernel = Inotify()

    def open(self, path: str, reader: Inbox, *, in_dependency: bool = False) -> Listing:
        with self._lock:
            if (known := self._listings.get(path)) is not None and known.watch is None:
                self._poll(known)
            listing = self._listings.get(path)
            if listing is None:
                # The watch comes first, so that no change falls between it and the listing.
                listing = Listing(path, self._watch(path, in_dependency))
                self._list(listing)
                self._listings[path] = listing
                if listing.watch is not None:
                    self._watched.setdefault(listing.watch, set()).add(listing)
            listing.readers.add(reader)
            return listing

    def release(self, listing: Listing, reader: Inbox) -> None:
        with self._lock:
            listing.readers.discard(reader)
            if not listing.readers:
                self._drop(listing)

    def collect(self, reader: Inbox, polled: Iterable[Listing]) -> Inbox:
        """Take in the kernel's events, look at `polled`, and empty the reader's inbox."""
        with self._lock:
            try:
                self._drain()
                for listing in polled:
                    self._poll(listing)
            except BaseException:
                self._forget(self._listings.values())  # The drained events are gone.
                raise
            collected = Inbox(reader.names, reader.stale)
            reader.names, reader.stale = {}, set()
            return collected

    def is_idle(self, reader: Inbox, watched: Iterable[Listing]) -> bool:
        """Whether `collect` would give the reader nothing. False also while another thread has the index."""
        if not self._lock.acquire(blocking=False):
            return False
        try:
            if reader.names or reader.stale or (self._kernel and self._kernel.has_events()):
                return False
            return all(map(Listing.is_in_place, watched))
        finally:
            self._lock.release()

    def close(self) -> None:
        """A reader that is still in use goes on by polling."""
        with self._lock:
            kernel, self._kernel = self._kernel, None
            self._forget(self._listings.values())
            if kernel:
                kernel.close()

    def _watch(self, path: str, in_dependency: bool) -> int | None:
        kernel = self._kernel
        if kernel is None or (in_dependency and len(self._watched) * _DEPENDENCY_SHARE >= kernel.most_watches):
            return None
        return kernel.watch(path)

    def _drain(self) -> None:
        events = self._kernel.drain() if self._kernel else ()
        if events is None:
            return self._forget(self._listings.values())
        for watch, name, ends_watch in events:
            for listing in list(self._watched.get(watch, ())):
                if ends_watch or len(listing) > MOST_DEPENDENCY_ENTRIES:  # The latter was cut short.
                    self._forget([listing])
                elif name:
                    self._update_entry(listing, name)
                else:
                    self._poll(listing)
        return None

    def _update_entry(self, listing: Listing, name: str) -> None:
        stamp = Stamp.of(os.path.join(listing.path, name))
        if stamp:
            (listing.folders if stamp.is_folder else listing.files).add(name)
        if not stamp or stamp.is_folder:
            listing.files.discard(name)
        if not stamp or not stamp.is_folder:
            listing.folders.discard(name)
        self._announce(listing, {name})

    def _poll(self, listing: Listing) -> None:
        if self._listings.get(listing.path) is not listing:
            return
        stamp = Stamp.of(listing.path)
        if stamp and stamp == listing.listed_at:
            return
        if (stamp and stamp.identity) != listing.identity:
            self._forget([listing])
        elif listing.watch is None:
            files, folders = listing.files, listing.folders
            self._list(listing)
            self._announce(listing, (files ^ listing.files) | (folders ^ listing.folders))

    def _list(self, listing: Listing) -> None:
        now, stamp = time.time_ns(), Stamp.of(listing.path)
        entries: list[os.DirEntry[str]] = []
        if stamp and stamp.is_folder:
            listing.closed = is_closed(listing.path)
            with suppress(OSError), os.scandir(listing.path) as scan:
                entries = list(islice(scan, MOST_DEPENDENCY_ENTRIES + 1))
        listing.identity = listing.identity or (stamp and stamp.identity)
        listing.listed_at = stamp if stamp and stamp.identity == listing.identity and stamp.settled_at(now) else None
        listing.folders = {entry.name for entry in entries if entry.is_dir(follow_symlinks=False)}
        listing.files = {entry.name for entry in entries} - listing.folders

    def _announce(self, listing: Listing, names: set[str]) -> None:
        for name in names:
            if (child := self._listings.get(os.path.join(listing.path, name))) is not None:
                self._poll(child)
        for reader in listing.readers if names else ():
            pending = reader.names.setdefault(listing.path, set())
            pending |= names
            if len(pending) > len(listing) + _MOST_VANISHED:  # An idle reader must not hoard temporary names.
                reader.stale.add(listing.path)
                pending.clear()

    def _forget(self, listings: Iterable[Listing]) -> None:
        """With all below them, whose watches may have gone along with a folder that moved."""
        doomed = list(listings)
        while doomed:
            listing = doomed.pop()
            if self._drop(listing):
                for reader in listing.readers:
                    reader.stale.add(listing.path)
                below = (self._listings.get(os.path.join(listing.path, name)) for name in listing.folders)
                doomed += [child for child in below if child is not None]

    def _drop(self, listing: Listing) -> bool:
        if self._listings.get(listing.path) is not listing:
            return False
        del self._listings[listing.path]
        if listing.watch is not None:
            self._watched[listing.watch].remove(listing)
            if not self._watched[listing.watch]:
                del self._watched[listing.watch]
                if self._kernel:
                    self._kernel.unwatch(listing.watch)
        return True
