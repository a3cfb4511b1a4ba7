"""The little that differs between SQLite and PostgreSQL. All other SQL is shared, with `?` for a parameter."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar, TypeAlias

from mcp_warrant.core import strict_json
from mcp_warrant.core.chain import Head

Value: TypeAlias = str | int | float | None
Row: TypeAlias = tuple[Any, ...]

WAIT_SECONDS = 5
"""The longest wait for a lock or a connection."""
_LONGEST_KEY = 200


class StoreFailure(Exception):
    """The database failed. The message names the cause."""


class Contended(Exception):
    """Another process holds a lock. The work is rolled back, and runs again."""

    def __init__(self, lock: str) -> None:
        self.lock = lock


class Liveness(Enum):
    ALIVE = auto()
    DEAD = auto()
    UNSURE = auto()


def as_key(text: str | None) -> str | None:
    """Any text as a short ASCII value to look up by: a database may refuse NUL, a lone surrogate or a long key."""
    if text is None:
        return None
    if len(text) > _LONGEST_KEY:
        return "\\#" + strict_json.digest(text)
    return text.encode("unicode_escape").decode()


@dataclass(slots=True)
class Memo:
    """What nearly every work reads. It holds until a rollback, or a commit by another connection."""

    status: tuple[bool, float] | None = None
    """The halt, and the latest time seen."""
    own_head: Head | None = None


class Database(ABC):
    """One connection, used by one thread at a time. Every method may raise StoreFailure."""

    remote: ClassVar[bool]
    """Statements cross a network, and the database can crash while this process lives."""
    skip_locked: ClassVar[str]
    """Ends a SELECT that picks rows to change, so that it never waits for another transaction."""
    schema_words: ClassVar[Mapping[str, str]]
    memo: Memo
    """`run_batch` keeps it current."""

    @abstractmethod
    def begin(self, locks: Iterable[str] = (), works: int = 1) -> None:
        """Connect if need be, and start a transaction that holds `locks`."""

    def is_as_left(self) -> bool:
        """Ask once in each transaction. True only if nobody else has changed anything since the last one."""
        return False

    @abstractmethod
    def commit(self, durable: bool = False) -> None: ...

    @abstractmethod
    def flush(self) -> None:
        """Finish a durable commit. It may run beside the next transaction."""

    @abstractmethod
    def rollback(self) -> None:
        """Never fails."""

    @abstractmethod
    def run(self, sql: str, *values: Value) -> None: ...

    @abstractmethod
    def rows(self, sql: str, *values: Value) -> list[Row]: ...

    @abstractmethod
    def changed(self, sql: str, *values: Value) -> int:
        """How many rows the statement changed."""

    @abstractmethod
    def lock(self, name: str) -> None:
        """Hold `name` until the transaction ends, or raise Contended."""

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def own_chain(self) -> int:
        """The chain that nobody else appends to during this transaction."""

    @abstractmethod
    def chains(self) -> list[int]: ...

    @abstractmethod
    def next_seq(self, last: int) -> int:
        """`last` is the latest in the own chain."""

    def appenders(self) -> set[str]:
        """The other open transactions that have drawn a `seq`. Where writers take turns, there are none."""
        return set()

    @abstractmethod
    def own_writer(self) -> str:
        """A name for this process, backed by a lock that ends with it."""

    @abstractmethod
    def liveness(self, writer: str) -> Liveness: ...

    @abstractmethod
    def snapshot(self) -> "Database":
        """A second connection, on which `begin` starts an unchanging view that holds up no writer."""

    @abstractmethod
    def interrupt(self) -> None:
        """From another thread: make the work in progress fail."""

    @abstractmethod
    def close(self) -> None: ...
