"""The last known state of each checkpointed folder. A checkpoint compares with it only what may have changed."""

import os
import stat
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from mcp_warrant.core.limits import Limits
from mcp_warrant.system.changes import Stamp
from mcp_warrant.system.feed import ChangeFeed
from mcp_warrant.system.index import ProjectIndex, is_closed, is_dependency_folder
from mcp_warrant.undo import git
from mcp_warrant.undo.contents import Contents
from mcp_warrant.undo.database import Database, UndoFailure, columns_of
from mcp_warrant.undo.tree import Change, Disk, Node, is_folder, is_left_out, is_within

_BELOW = "path > ? AND path < ?"
_UNREADABLE = "{path} can't be read"


class _Row(NamedTuple):
    node: Node
    size: int = 0
    """The bytes that are stored for it."""
    stamp: str | None = None
    """None: it has to be read again, since it was too fresh for its stamp to show the next change."""
    obstacle: str | None = None
    """Why its content is not stored. `{path}` stands for its path, which need not be UTF-8."""


class Baseline:
    """`is_guarded` says which folders are never left out, whatever they hold."""

    def __init__(
        self,
        database: Database,
        contents: Contents,
        limits: Limits,
        index: ProjectIndex,
        is_guarded: Callable[[str], bool],
    ) -> None:
        self._database, self._contents, self._limits = database, contents, limits
        self._index, self._is_guarded = index, is_guarded
        self._feeds: dict[str, ChangeFeed] = {}
        self._current: set[str] = set()
        """The roots whose feeds have reported nothing that the database lacks."""
        self._too_large: set[str] = set()
        self.stopping = threading.Event()

    def roots(self) -> set[str]:
        return {os.fsdecode(path) for (path,) in self._database.run("SELECT path FROM roots")}

    def node(self, path: str) -> Node | None:
        row = self._row(path)
        return row.node if row else None

    def is_tracked(self, folder: str) -> bool:
        node = self.node(folder)
        return is_folder(node) and not is_left_out(node)

    def follows(self, folders: Collection[str]) -> bool:
        return self._current.issuperset(folders)

    def catch_up(self, folders: Collection[str], *, thorough: bool = False) -> list[Change]:
        """What has changed in the folders since any process last looked."""
        changes = []
        for root in sorted(folders):
            if root not in self._feeds:
                self._feeds[root] = ChangeFeed(self._index, root, tracked=self._is_never_left_out)
            feed, known = self._feeds[root], self.roots()
            reported: Iterable[str] = feed.changes(thorough=thorough)
            if root not in known and not self._add_root(root, feed):
                continue
            if root not in known or root not in self._current:
                reported = self._differing(root, feed)
            changes += [change for change in self.refresh({root, *reported}) if is_within(change.path, known)]
            self._current.add(root)
        return changes

    def obstacle(self, folders: Collection[str]) -> str | None:
        """Why, as of the last look, a change in the folders might not be undoable."""
        for root in sorted(folders):
            if not self._feeds[root].complete:
                return f"{root} holds over {self._limits.project_entries:,} files (limits.project_entries)"
            if root in self._too_large:
                return self._over_total(root)
            if blocked := self._blocked(root):
                return blocked[1]
        return None

    def retry_blocked(self, folders: Collection[str]) -> list[Change]:
        """Look again at what could not be stored, until one is found that still can't be."""
        changes, tried = [], set()
        for root in folders:
            while (blocked := self._blocked(root)) and blocked[0] not in tried:
                tried.add(blocked[0])
                changes += self.refresh([blocked[0]])
        return changes

    def refresh(self, paths: Iterable[str]) -> list[Change]:
        """Bring the paths up to date, where they lie in a checkpointed folder."""
        roots = self.roots()
        changes: list[Change] = []
        tracked: dict[str, bool] = {}
        with Disk() as disk:
            for path in sorted(paths) if roots else ():
                if self.stopping.is_set():
                    raise UndoFailure("the host is stopping")
                if (parent := os.path.dirname(path)) not in tracked:
                    tracked[parent] = self.is_tracked(parent)
                if tracked[parent] or path in roots:
                    changes += self._refresh(disk, path, path in roots)
        return changes

    def used(self, folders: Collection[str], time: float) -> None:
        for root in folders:
            self._database.run("UPDATE roots SET used = ? WHERE path = ?", time, os.fsencode(root))

    def drop_unused_since(self, time: float) -> None:
        stale = {os.fsdecode(path) for (path,) in self._database.run("SELECT path FROM roots WHERE used <= ?", time)}
        live = self.roots() - stale
        for root in stale:
            if not any(is_within(root, {other}) or is_within(other, {root}) for other in live):
                key = os.fsencode(root)
                self._database.run("DELETE FROM roots WHERE path = ?", key)
                self._database.run(f"DELETE FROM baseline WHERE path = ? OR {_BELOW}", key, *_bounds(root))

    def distrust(self) -> None:
        """After a rollback, since the feeds will not report the same changes again."""
        self._current.clear()

    def close(self) -> None:
        self.distrust()
        while self._feeds:
            self._feeds.popitem()[1].close()

    def _add_root(self, root: str, feed: ChangeFeed) -> bool:
        """Unless it could not be kept whole."""
        size = sum(stamp.size for stamp in feed.stamps.values() if stat.S_ISREG(stamp.mode))
        if size > self._limits.undo_total_bytes or not feed.complete:
            self._too_large.add(root)
            return False
        self._too_large.discard(root)
        self._database.run("INSERT INTO roots VALUES (?, NULL)", os.fsencode(root))
        return True

    def _differing(self, root: str, feed: ChangeFeed) -> set[str]:
        rows = self._database.run(f"SELECT path, stamp FROM baseline WHERE {_BELOW}", *_bounds(root))
        stored = {os.fsdecode(path): stamp for path, stamp in rows}
        skipped = feed.skipped
        differing = {path for path, now in feed.stamps.items() if stored.pop(path, None) != _key(now, path in skipped)}
        return differing.union(stored)

    def _refresh(self, disk: Disk, path: str, is_root: bool) -> Iterator[Change]:
        old, status = self._row(path), disk.status(path)
        new = status and self._look(disk, path, status, old, is_root)
        if new == old:
            return
        if old:
            if is_folder(old.node) and not (new and is_folder(new.node)):
                yield from self._drop_below(path)
            self._database.run("DELETE FROM baseline WHERE path = ?", os.fsencode(path))
        if new:
            values = os.fsencode(path), *columns_of(new.node), new.size, new.stamp, new.obstacle
            self._database.run("INSERT INTO baseline VALUES (?, ?, ?, ?, ?, ?)", *values)
        before, after = old and old.node, new and new.node
        # A file that could not be stored, and now is, has not changed for that.
        if before != after and not (status and before == Node.unread(status)):
            yield Change(path, before or None, after or None)

    def _look(self, disk: Disk, path: str, status: os.stat_result, old: _Row | None, is_root: bool) -> _Row:
        stamp = Stamp.of_status(status)
        if stamp.is_folder:
            if not is_root and self._is_left_out(path):
                return _Row(Node.left_out(status), stamp=_key(stamp, left_out=True))
            if status.st_uid == os.geteuid() and is_closed(path):
                return _Row(Node(stamp.mode), obstacle=_UNREADABLE)
            return _Row(Node(stamp.mode), stamp=_key(stamp))
        if old and old.stamp == _key(stamp):
            return old
        key = _key(stamp) if stamp.is_settled else None
        if not stat.S_ISREG(stamp.mode):
            return _Row(disk.node(path, status, None), stamp=key)
        obstacle = self._over_limit(path, stamp.size, old.size if old else 0)
        node = disk.node(path, status, None if obstacle else self._contents.add)
        if node.is_unread:
            return _Row(node, obstacle=obstacle or _UNREADABLE)
        return _Row(node, stamp.size, key)

    def _over_limit(self, path: str, size: int, freed: int) -> str | None:
        # A pack is as large as the repository's history, and is never rewritten in place.
        if size > self._limits.undo_call_bytes and not git.repository_of_object(path):
            return f"{{path}} is over {self._limits.undo_call_bytes:,} bytes (limits.undo_call_bytes)"
        if self._database.value("SELECT baseline FROM totals") - freed + size > self._limits.undo_total_bytes:
            return self._over_total("the project")
        return None

    def _over_total(self, what: str) -> str:
        return f"{what} holds over {self._limits.undo_total_bytes:,} bytes (limits.undo_total_bytes)"

    def _is_left_out(self, folder: str) -> bool:
        with suppress(OSError):
            return not self._is_never_left_out(folder) and is_dependency_folder(folder, os.listdir(folder))
        return False

    def _is_never_left_out(self, folder: str) -> bool:
        """Otherwise a call could put a cache's marker in a folder, and then do as it liked there."""
        return self.is_tracked(folder) or self._is_guarded(folder)

    def _row(self, path: str) -> _Row | None:
        statement = "SELECT mode, content, size, stamp, obstacle FROM baseline WHERE path = ?"
        row = self._database.run(statement, os.fsencode(path)).fetchone()
        return _Row(Node(row[0], os.fsdecode(row[1])), *row[2:]) if row else None

    def _blocked(self, root: str) -> tuple[str, str] | None:
        """A path that is not stored, and why."""
        statement = (
            f"SELECT path, obstacle FROM baseline INDEXED BY baseline_obstacles WHERE obstacle IS NOT NULL AND {_BELOW}"
        )
        row = self._database.run(statement, *_bounds(root)).fetchone()
        return (os.fsdecode(row[0]), row[1].format(path=os.fsdecode(row[0]))) if row else None

    def _drop_below(self, folder: str) -> list[Change]:
        rows = self._database.run(f"SELECT path, mode, content FROM baseline WHERE {_BELOW}", *_bounds(folder))
        gone = [Change(os.fsdecode(path), Node(mode, os.fsdecode(content)), None) for path, mode, content in rows]
        self._database.run(f"DELETE FROM baseline WHERE {_BELOW}", *_bounds(folder))
        return gone


def _bounds(folder: str) -> tuple[bytes, bytes]:
    """Everything below the folder sorts between these, since `0` follows `/`."""
    start = os.fsencode(folder).rstrip(b"/")
    return start + b"/", start + b"0"


def _key(stamp: Stamp, left_out: bool = False) -> str:
    if stamp.is_folder:
        return f"{stamp.mode} {stamp.inode if left_out else 0}"
    return f"{stamp.mode} {stamp.inode} {stamp.size} {stamp.changed_ns}"
