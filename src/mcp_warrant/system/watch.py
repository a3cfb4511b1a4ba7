"""Reading the project index, and the reader that searches it for files by name.

A reader blocks on the file system, so call it off the event loop. Any thread may. Links to folders are not entered.
"""

import os
import stat
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Container, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TypeAlias

from mcp_warrant.system.changes import Stamp
from mcp_warrant.system.index import (
    DEPENDENCY_MARKERS,
    MOST_DEPENDENCY_ENTRIES,
    Inbox,
    Listing,
    ProjectIndex,
    is_dependency_folder,
)

Select: TypeAlias = Callable[[str, Collection[str]], Iterable[str]]
"""Takes a folder's path with a separator at its end, and names in it. Gives the wanted names."""

POLLED_AT_ONCE = 1000
"""Dependency folders that have no watch are polled in turn, this many each time."""


@dataclass(eq=False)
class Folder:
    listing: Listing
    prefix: str
    dependency: bool
    """It is a dependency folder, or lies in one."""
    size: int = 0
    entered: set[str] = field(default_factory=set)
    """The paths of its subfolders that are open."""
    noted: set[str] = field(default_factory=set)
    """The names of which the reader keeps a stamp."""


class Reader:
    """Keeps the folders under some roots open, breadth first, so that past the limit the deepest are left out."""

    def __init__(self, index: ProjectIndex, roots: Iterable[str | Path], enters_dependencies: bool) -> None:
        real = {Path(os.path.realpath(root)) for root in roots}
        self.roots = sorted(str(root) for root in real if real.isdisjoint(root.parents))
        self._index, self._enters_dependencies = index, enters_dependencies
        self._lock, self._inbox = threading.Lock(), Inbox()
        self._open: dict[str, Folder] = {}
        self._waiting = OrderedDict.fromkeys(self.roots)
        self._polled: dict[str, Folder] = {}
        self._polled_in_turn: OrderedDict[str, Folder] = OrderedDict()
        self._entries = {False: 0, True: 0}
        """Outside and inside dependency folders."""

    @property
    def complete(self) -> bool:
        """False while the roots hold more than the limit."""
        return self._entries[False] <= self._index.most_entries and self._entries[True] <= MOST_DEPENDENCY_ENTRIES

    def close(self) -> None:
        with self._lock:
            self._start_over()

    def _start_over(self) -> None:
        for path in list(self._open):
            self._leave(path)
        self._waiting = OrderedDict.fromkeys(self.roots)

    def _catch_up(self, unchanged: Container[Folder] = ()) -> None:
        try:
            self._apply(self._index.collect(self._inbox, self._due(unchanged)))
        except BaseException:
            self._start_over()  # What was collected is gone.
            raise

    def _due(self, unchanged: Container[Folder]) -> list[Listing]:
        """The roots are among them, since a folder above one may have been moved."""
        turn = list(islice(self._polled_in_turn.values(), POLLED_AT_ONCE))
        for folder in turn:
            self._polled_in_turn.move_to_end(folder.listing.path)
        polled = [folder.listing for folder in (*self._polled.values(), *turn) if folder not in unchanged]
        return self._root_listings() + polled

    def _root_listings(self) -> list[Listing]:
        return [self._open[root].listing for root in self.roots if root in self._open]

    def _apply(self, news: Inbox) -> None:
        # A marker that is dropped into a folder must not hide what the folder holds.
        known: set[str] = set()
        for path in sorted(news.stale & self._open.keys()):
            known |= self._leave(path)
            self._waiting[path] = None
        for path, names in news.names.items():
            if not self.complete and path in self._open and not DEPENDENCY_MARKERS.isdisjoint(names):
                self._leave(path)  # Past the limit, though, a marker is the user's way out.
                self._waiting[path] = None
            elif folder := self._open.get(path):
                self._update(folder, names)
        while self._waiting and self.complete:
            path, _ = self._waiting.popitem(last=False)
            if path not in self._open:
                self._enter(path, path in known)

    def _enter(self, path: str, known: bool) -> None:
        above, name = os.path.split(path)
        parent = self._open.get(above)
        if path not in self.roots and (
            not parent or name not in parent.listing.folders or path in self._index.excluded
        ):
            return
        inside = parent is not None and parent.dependency
        listing = self._index.open(path, self._inbox, in_dependency=inside)
        dependency = inside or (parent is not None and not known and self._is_dependency(listing))
        self._open[path] = folder = Folder(listing, os.path.join(path, ""), dependency)
        if parent:
            parent.entered.add(path)
        if listing.watch is None:
            (self._polled_in_turn if dependency else self._polled)[path] = folder
        self._entered(folder)
        self._update(folder, {*listing.files, *listing.folders})

    def _update(self, folder: Folder, names: set[str]) -> None:
        size = len(folder.listing)
        self._entries[folder.dependency] += size - folder.size
        folder.size = size
        subfolders = names & folder.listing.folders
        for name in names - subfolders if folder.entered else ():
            self._leave(folder.prefix + name)
        if self._enters_dependencies or not folder.dependency:
            self._waiting.update(dict.fromkeys(folder.prefix + name for name in subfolders))
        self._look(folder, names)

    def _leave(self, path: str) -> set[str]:
        """With all below it. Returns those that were no dependency folders."""
        doomed, own = [path], set()
        while doomed:
            path = doomed.pop()
            if folder := self._open.pop(path, None):
                doomed += folder.entered
                if parent := self._open.get(os.path.dirname(path)):
                    parent.entered.discard(path)
                (self._polled_in_turn if folder.dependency else self._polled).pop(path, None)
                self._entries[folder.dependency] -= folder.size
                self._index.release(folder.listing, self._inbox)
                self._left(folder)
                own |= set() if folder.dependency else {path}
        return own

    def _is_dependency(self, listing: Listing) -> bool:
        return is_dependency_folder(listing.path, listing)

    def _entered(self, folder: Folder) -> None:
        raise NotImplementedError

    def _look(self, folder: Folder, names: set[str]) -> None:
        """These entries are new to the reader, or may have changed or gone."""
        raise NotImplementedError

    def _left(self, folder: Folder) -> None:
        raise NotImplementedError


class FileSearch(Reader):
    """The wanted paths, and each closed folder, since it may hold one.

    Of a dependency folder only its own entries are searched, unless `dependencies` is set.
    """

    def __init__(
        self, index: ProjectIndex, roots: Iterable[str | Path], select: Select, *, dependencies: bool = False
    ) -> None:
        super().__init__(index, roots, dependencies)
        self._select = select
        self._found: dict[str, Stamp] = {}
        self._closed: dict[str, Stamp] = {}
        self._unreported: set[str] = set()
        """Wanted paths that can change with no event in their folder."""
        self._published: Mapping[str, Stamp] = {}
        self._touched = False

    @property
    def unwatched_dependencies(self) -> int:
        return len(self._polled_in_turn)

    def current(self) -> Mapping[str, Stamp]:
        """The same object for as long as nothing in it has changed. A link to a file has that file's times."""
        with self._lock:
            self._catch_up()
            for path in self._unreported:
                if (stamp := _target_stamp(path)) and stamp != self._found[path]:
                    self._found[path], self._touched = stamp, True
            if self._touched and (found := self._closed | self._found) != self._published:
                self._published = found
            self._touched = False
            return self._published

    def is_idle(self) -> bool:
        """True only if `current` would find nothing new. Don't call it while `current` runs."""
        if self._polled or self._polled_in_turn or self._unreported or self._waiting:
            return False
        return self._index.is_idle(self._inbox, self._root_listings())

    def in_dependency(self, path: str) -> bool:
        folder = self._open.get(os.path.dirname(path))
        return folder is not None and folder.dependency

    def _entered(self, folder: Folder) -> None:
        if folder.listing.closed and folder.listing.identity:
            self._closed[folder.listing.path], self._touched = folder.listing.identity, True

    def _look(self, folder: Folder, names: set[str]) -> None:
        self._drop(folder, folder.noted & names)
        for name in self._select(folder.prefix, names):
            path = folder.prefix + name
            if stamp := _target_stamp(path):
                folder.noted.add(name)
                self._found[path], self._touched = stamp, True
                if folder.listing.watch is None or stat.S_ISLNK(stamp.mode) or stamp.links > 1:
                    self._unreported.add(path)

    def _left(self, folder: Folder) -> None:
        self._drop(folder, set(folder.noted))
        if self._closed.pop(folder.listing.path, None):
            self._touched = True

    def _drop(self, folder: Folder, names: set[str]) -> None:
        for name in names:
            folder.noted.remove(name)
            self._found.pop(folder.prefix + name, None)
            self._unreported.discard(folder.prefix + name)
            self._touched = True


def _target_stamp(path: str) -> Stamp | None:
    stamp = Stamp.of(path)
    if stamp and stamp.is_folder:
        return stamp.identity
    if stamp and stat.S_ISLNK(stamp.mode) and (target := Stamp.of(path, follow=True)) and not target.is_folder:
        return target._replace(mode=stamp.mode)
    return stamp
