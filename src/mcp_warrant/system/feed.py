"""The reader of the project index that reports every change."""

import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from mcp_warrant.system.changes import CHANGE_TIME, Stamp
from mcp_warrant.system.index import Listing, ProjectIndex
from mcp_warrant.system.stat_pool import StatPool, request_for
from mcp_warrant.system.watch import Folder, Reader

SWEPT_ALONE = 5000
"""Up to this many entries without a watch, no helper process is started."""

_VERSION = attrgetter("st_ino", CHANGE_TIME)


@dataclass
class _Sweep:
    """What a look at one folder's files compares. It is dropped as soon as one of them is found changed."""

    paths: list[str]
    versions: list[tuple[int, int] | None]
    request: bytes
    digest: bytes | None = None
    """What the helpers gave just before a look that found no change."""


class ChangeFeed(Reader):
    """Every file, link and folder below the root, apart from what dependency folders hold.

    `tracked` says of a folder that it is none, whatever marker it holds.
    """

    def __init__(self, index: ProjectIndex, root: str | Path, tracked: Callable[[str], bool] = lambda _: False) -> None:
        super().__init__(index, [root], enters_dependencies=False)
        self._tracked = tracked
        self.stamps: dict[str, Stamp] = {}
        """As of the last `changes`. A folder's stamp is its identity."""
        self.skipped: set[str] = set()
        """The dependency folders."""
        self._changed: dict[str, Stamp | None] = {}
        self._linked: set[str] = set()
        """Files with several names. A write is reported only under the name that it used."""
        self._unsettled: set[str] = set()
        self._sweeps: dict[Folder, _Sweep] = {}
        self._pool = StatPool()

    def changes(self, *, thorough: bool = False) -> dict[str, Stamp | None]:
        """What may have changed since the last call, and at first everything. None stands for a path that has gone.

        `thorough` looks at every file, for what inotify misses: a write through a hard link that is gone again.
        """
        with self._lock:
            digests = {} if thorough else self._digests()
            unchanged = {folder for folder, digest in digests.items() if digest == self._sweeps[folder].digest}
            swept = {folder: self._sweeps[folder] for folder in digests.keys() - unchanged}
            self._catch_up(unchanged)
            for folder in (self._open if thorough else self._polled).values():
                if folder not in unchanged:
                    self._sweep(folder)
            for folder, sweep in swept.items():
                sweep.digest = digests[folder] if folder.listing.listed_at else None
            self._follow_hard_links()
            changed, self._changed = self._changed, {}
            return changed

    def close(self) -> None:
        with self._lock:
            self._pool.close()
        super().close()

    def _is_dependency(self, listing: Listing) -> bool:
        return super()._is_dependency(listing) and not self._tracked(listing.path)

    def _entered(self, folder: Folder) -> None:
        path, identity = folder.listing.path, folder.listing.identity
        if path not in self.roots and identity and identity.is_folder:
            self._note(path, identity)
        if folder.dependency:
            self.skipped.add(path)

    def _look(self, folder: Folder, names: set[str]) -> None:
        self._sweeps.pop(folder, None)
        now = time.time_ns()
        for name in () if folder.dependency else names:
            stamp = Stamp.of(folder.prefix + name) if name in folder.listing.files else None
            if stamp and not stamp.is_folder:
                folder.noted.add(name)
                self._note(folder.prefix + name, stamp, stamp.settled_at(now))
            elif name in folder.noted:
                folder.noted.remove(name)
                self._note(folder.prefix + name, None)

    def _left(self, folder: Folder) -> None:
        self._sweeps.pop(folder, None)
        self.skipped.discard(folder.listing.path)
        for path in (folder.listing.path, *(folder.prefix + name for name in folder.noted)):
            if path in self.stamps:
                self._note(path, None)

    def _note(self, path: str, stamp: Stamp | None, settled: bool = True) -> None:
        self._changed[path] = stamp
        self._linked.discard(path)
        self._unsettled.discard(path)
        if stamp is None:
            del self.stamps[path]
            return
        self.stamps[path] = stamp
        if stamp.links > 1:
            self._linked.add(path)
        if not settled:
            self._unsettled.add(path)

    def _digests(self) -> dict[Folder, bytes]:
        """They only spare a folder its sweep. Whatever differs, even a time of access, is left to that."""
        folders = self._polled.values()
        if sum(folder.size for folder in folders) <= SWEPT_ALONE:
            return {}
        found = self._pool.digests([self._sweep_of(folder).request for folder in folders])
        return {folder: digest for folder, digest in zip(folders, found, strict=True) if digest}

    def _sweep(self, folder: Folder) -> None:
        """It may run for every file of a project, so it makes no stamps unless it must."""
        sweep = self._sweep_of(folder)
        try:
            unchanged = list(map(_VERSION, map(os.lstat, sweep.paths))) == sweep.versions
        except OSError:
            unchanged = False
        if not unchanged:
            self._look_again(sweep.paths)

    def _sweep_of(self, folder: Folder) -> _Sweep:
        if folder not in self._sweeps:
            paths = [folder.prefix + name for name in folder.noted]
            request = request_for(folder.prefix, folder.noted)
            self._sweeps[folder] = _Sweep(paths, list(map(self._version, paths)), request)
        return self._sweeps[folder]

    def _version(self, path: str) -> tuple[int, int] | None:
        return None if path in self._unsettled else (self.stamps[path].inode, self.stamps[path].changed_ns)

    def _follow_hard_links(self) -> None:
        # A file gets no event when it gains a name.
        shared = {stamp.inode for stamp in self._changed.values() if stamp and stamp.links > 1}
        others = [path for path, stamp in self.stamps.items() if stamp.inode in shared] if shared else []
        self._look_again({*self._linked, *others} - self._changed.keys())

    def _look_again(self, paths: Iterable[str]) -> None:
        for path in paths:
            if path in self._unsettled or Stamp.of(path) != self.stamps[path]:
                above, name = os.path.split(path)
                self._look(self._open[above], {name})
