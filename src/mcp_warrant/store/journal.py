"""The journal's rows: writing them, reading them, and telling whether this host wrote them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from mcp_warrant.core import strict_json
from mcp_warrant.core.chain import GENESIS, Head, Heads, Tampered, link
from mcp_warrant.core.fingerprint import without_warrants
from mcp_warrant.core.strict_json import JsonObject
from mcp_warrant.store import schema
from mcp_warrant.store.database import Database, Row, StoreFailure, as_key
from mcp_warrant.store.keys import Keys, Purpose
from mcp_warrant.store.query import FILTERS, Query

PAGE = 500
ARCHIVED = "archived"
"""The name in `meta` of the signed heads up to which entries were moved out."""
_COLUMNS = ("seq", "chain", "time", *FILTERS, "line", "hash", "seal")
_INSERT = f"INSERT INTO journal ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM journal"
_as_column = lru_cache(128)(as_key)
"""An entry's filters are short, and nearly all are those of the entries before it."""


class Authentic(NamedTuple):
    """A row whose seal and columns have been checked."""

    chain: int
    head: Head
    time: float
    line: str


class Stored(NamedTuple):
    """A row as it is, for a reader that goes on past damage. Unless it is `sealed`, its parts may hold anything."""

    seq: int
    time: object
    call: object
    line: str
    sealed: bool


def parse_line(line: str) -> JsonObject:
    fields = strict_json.parse(line, max_depth=len(line))
    if not isinstance(fields, dict):
        raise strict_json.MalformedJson("not an object")
    return fields


def _readable(seq: int, line: str) -> JsonObject:
    try:
        return parse_line(line)
    except strict_json.MalformedJson:
        raise StoreFailure(f"entry {seq} is damaged") from None


class Journal:
    """For the length of one transaction."""

    def __init__(self, database: Database, keys: Keys) -> None:
        self._database, self._keys = database, keys

    def append(self, fields: JsonObject) -> int:
        chain = self._database.own_chain()
        try:
            previous = self._database.memo.own_head or self._head(chain)
        except Tampered as error:
            raise StoreFailure(error) from None
        seq = self._database.next_seq(previous.seq)
        fields = {"seq": seq, "chain": chain, **fields}
        written = strict_json.dump(fields)
        line = without_warrants(written)
        head = Head(seq, link(previous, line))
        self._database.run(_INSERT, *self._row(fields if line == written else parse_line(line), line, head.hash))
        self._database.memo.own_head = head
        return seq

    def _row(self, fields: JsonObject, line: str, digest: str) -> Row:
        filters = map(_as_column, map(fields.get, FILTERS))
        return fields["seq"], fields["chain"], fields["time"], *filters, line, digest, self._keys.seal(digest + line)

    def _head(self, chain: int) -> Head:
        rows = self._database.rows("SELECT seq, hash FROM journal WHERE chain = ? ORDER BY seq DESC LIMIT 1", chain)
        return Head(rows[0][0], str(rows[0][1])) if rows else self.archived.get(chain, GENESIS)

    def entries(self, query: Query) -> list[JsonObject]:
        return [_readable(*row) for row in self._lines(query)]

    def latest(self, query: Query, count: int) -> list[JsonObject]:
        """The last entries that match, oldest first."""
        return self.entries(replace(query, limit=count, newest_first=True))[::-1]

    def stream(self, query: Query) -> Iterator[JsonObject]:
        """Every entry that matches, oldest first, read a page at a time."""
        query = replace(query, limit=PAGE, newest_first=False)
        while page := self._lines(query):
            yield from (_readable(*row) for row in page)
            query = replace(query, after=page[-1][0])

    def _lines(self, query: Query) -> list[Row]:
        clauses, values = query.clauses()
        return self._database.rows(f"SELECT seq, line FROM journal {clauses}", *values)

    def stored(self, query: Query) -> list[Stored]:
        clauses, values = query.clauses()
        rows = self._database.rows(f"SELECT seq, time, call, line, hash, seal FROM journal {clauses}", *values)
        return [
            Stored(seq, time, call, str(line), seal == self._keys.seal(f"{digest}{line}"))
            for seq, time, call, line, digest, seal in rows
        ]

    def ends(self) -> dict[int, int]:
        """The last `seq` of each chain. Entries are committed in order within a chain, but not across chains."""
        return {chain: self._head(chain).seq for chain in self._database.chains()}

    def span(self) -> range:
        """From the first `seq` to the last."""
        ((first, last),) = self._database.rows("SELECT (SELECT min(seq) FROM journal), (SELECT max(seq) FROM journal)")
        return range(0) if first is None else range(first, last + 1)

    @cached_property
    def archived(self) -> Heads:
        signed = schema.read_meta(self._database, ARCHIVED)
        try:
            return {} if signed is None else self._keys.read_signed(Purpose.ARCHIVED, signed).heads
        except Tampered as error:
            raise Tampered(f"the record of what was archived is damaged: {error}") from None

    def authentic_rows(self) -> Iterator[Authentic]:
        page = self._database.rows(f"{_SELECT} ORDER BY seq LIMIT ?", PAGE)
        while page:
            yield from map(self._authentic, page)
            page = self._database.rows(f"{_SELECT} WHERE seq > ? ORDER BY seq LIMIT ?", page[-1][0], PAGE)

    def _authentic(self, row: Row) -> Authentic:
        seq, chain, time, *_, line, digest, seal = row
        if seal != self._keys.seal(f"{digest}{line}") or row != self._row(parse_line(line), line, digest):
            raise Tampered(f"entry {seq} was edited, or not written by this host")
        return Authentic(chain, Head(seq, digest), time, line)

    def heads(self) -> Heads:
        heads = dict(self.archived)
        for chain in self._database.chains():
            for row in self._database.rows(f"{_SELECT} WHERE chain = ? ORDER BY seq DESC LIMIT 1", chain):
                heads[chain] = max(self._authentic(row).head, heads.get(chain, GENESIS))
        return heads

    def require(self, heads: Heads) -> None:
        """Each of these, once the head of its chain, is still there or was archived."""
        for chain, head in heads.items():
            archived = self.archived.get(chain, GENESIS)
            if head.seq < archived.seq or head == archived:
                continue
            found = self._database.rows("SELECT hash FROM journal WHERE seq = ? AND chain = ?", head.seq, chain)
            if found != [(head.hash,)]:
                state = "was rewritten" if found else "is missing" if self._head(chain) == GENESIS else "was cut"
                raise Tampered(f"chain {chain} {state}: it does not hold entry {head.seq} as the checkpoint has it")
