"""The journal's rows: writing them, reading them, and telling whether this host wrote them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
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


class Authentic(NamedTuple):
    """A row whose seal and columns have been checked."""

    chain: int
    head: Head
    time: float
    line: str


def parse_line(line: str) -> JsonObject:
    fields = strict_json.parse(line, max_depth=len(line))
    if not isinstance(fields, dict):
        raise strict_json.MalformedJson("not an object")
    return fields


class Journal:
    """For the length of one transaction."""

    def __init__(self, database: Database, keys: Keys) -> None:
        self._database, self._keys = database, keys
        self._own_head: Head | None = None

    def append(self, fields: JsonObject) -> int:
        chain = self._database.own_chain()
        previous = self._own_head or self._head(chain)
        seq = self._database.next_seq(previous.seq)
        fields = {"seq": seq, "chain": chain, **fields}
        written = strict_json.dump(fields)
        line = without_warrants(written)
        head = Head(seq, link(previous, line))
        self._database.run(_INSERT, *self._row(fields if line == written else parse_line(line), line, head.hash))
        self._own_head = head
        return seq

    def _row(self, fields: JsonObject, line: str, digest: str) -> Row:
        filters = [as_key(fields.get(name)) for name in FILTERS]
        return fields["seq"], fields["chain"], fields["time"], *filters, line, digest, self._keys.seal(digest + line)

    def _head(self, chain: int) -> Head:
        rows = self._database.rows("SELECT seq, hash FROM journal WHERE chain = ? ORDER BY seq DESC LIMIT 1", chain)
        return Head(rows[0][0], str(rows[0][1])) if rows else self.archived.get(chain, GENESIS)

    def entries(self, query: Query) -> list[JsonObject]:
        clauses, values = query.clauses()
        rows = self._database.rows(f"SELECT line FROM journal {clauses}", *values)
        try:
            return [parse_line(str(line)) for (line,) in rows]
        except strict_json.MalformedJson:
            raise StoreFailure("an entry is damaged; `mcp-warrant log verify` names it") from None

    def stream(self, query: Query) -> Iterator[JsonObject]:
        """The entries of an oldest-first query, a page at a time."""
        left = query.limit
        while page := self.entries(replace(query, limit=min(left, PAGE))):
            yield from page
            after = page[-1].get("seq")
            if not isinstance(after, int) or after <= (query.after or 0):
                raise StoreFailure("an entry is damaged; `mcp-warrant log verify` names it")
            query, left = replace(query, after=after), left - len(page)

    def span(self) -> range:
        """From the first `seq` to the last."""
        ((first, last),) = self._database.rows("SELECT (SELECT min(seq) FROM journal), (SELECT max(seq) FROM journal)")
        return range(0) if first is None else range(first, last + 1)

    @cached_property
    def archived(self) -> Heads:
        signed = schema.read_meta(self._database, ARCHIVED)
        return {} if signed is None else self._keys.read_signed(Purpose.ARCHIVED, signed).heads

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
