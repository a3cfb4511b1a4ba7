"""SQLite in WAL mode, in a file or in memory. Writers take turns, so they all append to one chain."""

import os
import secrets
import sqlite3
import time
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import ClassVar

from mcp_warrant.store import schema
from mcp_warrant.store.database import WAIT_SECONDS, Contended, Database, Liveness, Row, StoreFailure, Value
from mcp_warrant.system.files import PRIVATE_FILE, flush_descriptor, make_private_folder
from mcp_warrant.system.locks import FileLock

_FOLD_CHANGES = 500
"""After changing this many rows, a process folds the write-ahead log into the main file."""
_PRIMARY_CODE = 0xFF
_LIKELY_CAUSES = {
    sqlite3.SQLITE_IOERR: " (the disk is full or failing, or a quota is reached)",
    sqlite3.SQLITE_CANTOPEN: " (the state folder is read-only or missing)",
    sqlite3.SQLITE_CORRUPT: " (it is corrupt; restore it from a backup)",
    sqlite3.SQLITE_NOTADB: " (it is corrupt; restore it from a backup)",
}


class Sqlite(Database):
    """By itself, a database in memory that one process uses."""

    remote = False
    skip_locked = ""
    schema_words: ClassVar[Mapping[str, str]] = {
        "serial": "INTEGER PRIMARY KEY",
        "keyed": "WITHOUT ROWID",
        "journal_indexes": "",
    }

    def __init__(self, place: str = ":memory:", *, reading: bool = False) -> None:
        self._place, self._reading = place, reading
        self._writer, self._interrupted = secrets.token_hex(8), False
        self._connect()

    def _connect(self) -> None:
        # Only a reader, which has a thread of its own, may wait inside SQLite.
        timeout = WAIT_SECONDS if self._reading else 0
        try:
            self._connection = sqlite3.connect(
                self._place, timeout=timeout, isolation_level=None, check_same_thread=False
            )
        except sqlite3.Error as error:
            raise self._failure(error) from None
        self._cursor = self._connection.cursor()
        if self._reading:  # One damaged row must not fail the query that holds it.
            self._connection.text_factory = lambda stored: stored.decode(errors="replace")

    def _failure(self, error: sqlite3.Error) -> Exception:
        code = getattr(error, "sqlite_errorcode", 0) & _PRIMARY_CODE
        if code == sqlite3.SQLITE_BUSY:
            return Contended(self._place)
        return StoreFailure(f"{self._place}: {error}{_LIKELY_CAUSES.get(code, '')}")

    def rows(self, sql: str, *values: Value) -> list[Row]:
        if self._interrupted:
            raise StoreFailure("interrupted")
        try:
            return self._cursor.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from None

    def run(self, sql: str, *values: Value) -> None:
        self.rows(sql, *values)

    def changed(self, sql: str, *values: Value) -> int:
        before = self._connection.total_changes
        self.run(sql, *values)
        return self._connection.total_changes - before

    def begin(self, locks: Iterable[str] = (), works: int = 1) -> None:
        self.run("BEGIN" if self._reading else "BEGIN IMMEDIATE")

    def commit(self, durable: bool = False) -> None:
        self.run("COMMIT")

    def flush(self) -> None:
        """Memory has no disk."""

    def rollback(self) -> None:
        with suppress(sqlite3.Error):
            self._connection.rollback()

    def lock(self, name: str) -> None:
        """A transaction holds the whole database."""

    def has_table(self, name: str) -> bool:
        return bool(self.rows("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    def own_chain(self) -> int:
        return 0

    def chains(self) -> list[int]:
        return [0]

    def next_seq(self, last: int) -> int:
        return last + 1

    def own_writer(self) -> str:
        return self._writer

    def liveness(self, writer: str) -> Liveness:
        return Liveness.ALIVE

    def snapshot(self) -> Database:
        copy = Sqlite(reading=True)
        self._connection.backup(copy._connection)
        return copy

    def interrupt(self) -> None:
        self._interrupted = True

    def close(self) -> None:
        self._connection.close()


class SqliteFile(Sqlite):
    """A database that processes share. A commit reaches the operating system; `flush` takes it to the disk."""

    def __init__(self, folder: Path, key_id: str) -> None:
        self._folder, self._key_id = folder, key_id
        file = folder / "journal.db"
        # Never open an existing database beside SQLite: closing that descriptor would drop this process's locks.
        with suppress(FileExistsError):
            file.touch(PRIVATE_FILE, exist_ok=False)
        make_private_folder(folder / "writers")
        super().__init__(str(file))
        self._alive = FileLock(folder / "writers" / self._writer)
        self._announced, self._folded_at = False, 0
        self._inode, self._stamp, self._ready = file.stat().st_ino, (0, 0), False
        self._left_at: tuple[object, ...] | None = None

    @classmethod
    def open(cls, folder: Path, key_id: str) -> "SqliteFile":
        """Blocks while another process migrates."""
        database, deadline = cls(folder, key_id), time.monotonic() + WAIT_SECONDS
        try:
            while not database._ready:
                try:
                    database._prepare()
                except Contended:
                    database.rollback()
                    if time.monotonic() > deadline:
                        raise StoreFailure(f"{database._place} is locked by another process") from None
                    time.sleep(0.01)
        except BaseException:
            database.close()
            raise
        return database

    def begin(self, locks: Iterable[str] = (), works: int = 1) -> None:
        try:
            found = os.stat(self._place)
        except OSError as error:
            raise StoreFailure(f"{self._place}: {error.strerror}") from None
        if found.st_ino != self._inode:  # what went to the old file would be seen by nobody
            self._connection.close()
            self._connect()
            self._inode, self._ready, self._folded_at = found.st_ino, False, 0
        if (found.st_mtime_ns, found.st_size) != self._stamp:
            self._require_intact(found.st_size)
            self._stamp = found.st_mtime_ns, found.st_size
        if not self._ready:
            self._prepare()
        super().begin()

    def is_as_left(self) -> bool:
        """SQLite counts for each connection the commits of others. A file that was overwritten has a new stamp."""
        left_at, self._left_at = self._left_at, (self._connection, self._stamp, self.rows("PRAGMA data_version"))
        return left_at == self._left_at

    def _require_intact(self, size: int) -> None:
        """Pages in the cache or the log would hide that the main file was overwritten, or that it is mended."""
        if self._ready and size == 0:
            raise StoreFailure(f"{self._place}: the file was emptied")
        try:
            with closing(sqlite3.connect(Path(self._place).absolute().as_uri() + "?immutable=1", uri=True)) as probe:
                probe.execute("PRAGMA schema_version")
        except sqlite3.Error as error:
            # Without its log a sound file may seem malformed, but it always has its header.
            if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
                raise self._failure(error) from None
        self.run("PRAGMA shrink_memory")

    def _prepare(self) -> None:
        self.run("PRAGMA journal_mode = WAL")
        self.run("PRAGMA synchronous = NORMAL")
        self.run("PRAGMA temp_store = MEMORY")  # or a batch's savepoints would spill pages into a temporary file
        self.run("PRAGMA checkpoint_fullfsync = ON")
        self.run("PRAGMA wal_autocheckpoint = 10000")
        self.run("PRAGMA journal_size_limit = 16777216")  # the log grows during a long read; shrink it afterwards
        if not schema.is_current(self, self._key_id):
            super().begin()
            schema.migrate(self, self._key_id)
            super().commit()
        self._ready = True

    def commit(self, durable: bool = False) -> None:
        # Open files stay writable in a read-only folder, but checkpoints could not follow them.
        if durable and not (os.access(self._folder, os.W_OK) and os.access(self._place, os.W_OK)):
            raise StoreFailure(f"the state folder {self._folder} or its database is read-only")
        super().commit()
        if self._connection.total_changes - self._folded_at >= _FOLD_CHANGES:
            self._fold_log()

    def _fold_log(self) -> None:
        """SQLite's own way lets other processes go on writing, so under their load it never gets to the end."""
        self._folded_at = self._connection.total_changes
        with suppress(StoreFailure, Contended):  # the commit stands either way
            self.run("PRAGMA wal_checkpoint(RESTART)")

    def flush(self) -> None:
        """A commit is in the log, or SQLite has itself flushed it into the main file. The log carries no locks."""
        try:
            log = os.open(self._place + "-wal", os.O_RDWR)
            try:
                flush_descriptor(log)
            finally:
                os.close(log)
        except OSError as error:
            raise StoreFailure(f"{self._place} could not be flushed: {error.strerror}") from None

    # Writers' locks are taken and probed only inside a transaction, so a probe is never mistaken for a holder.

    def own_writer(self) -> str:
        if not self._announced:
            for file in (self._folder / "writers").glob("*"):
                self.liveness(file.name)  # clears away the files of the dead
            self._announced = self._acquire(self._alive)
        return self._writer

    def liveness(self, writer: str) -> Liveness:
        if not writer.isalnum():
            return Liveness.DEAD
        probe = FileLock(self._folder / "writers" / writer)
        if not self._acquire(probe):
            return Liveness.ALIVE
        _remove(probe)
        return Liveness.DEAD

    def _acquire(self, lock: FileLock) -> bool:
        try:
            return lock.acquire()
        except OSError as error:
            raise StoreFailure(f"{lock.path}: {error.strerror}") from None

    def snapshot(self) -> Database:
        return Sqlite(self._place, reading=True)

    def close(self) -> None:
        super().close()
        _remove(self._alive)


def _remove(lock: FileLock) -> None:
    lock.release()
    with suppress(OSError):
        lock.path.unlink()
