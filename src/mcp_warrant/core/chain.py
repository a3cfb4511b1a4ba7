"""The journal's hash chains, and the statement that a checkpoint makes about them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from mcp_warrant.core.errors import WarrantError
from mcp_warrant.core.strict_json import Json


class Tampered(WarrantError):
    """The journal is not what was written."""


class Head(NamedTuple):
    """The latest entry of a chain."""

    seq: int
    hash: str


Heads: TypeAlias = Mapping[int, Head]
GENESIS = Head(0, "")


@dataclass(frozen=True)
class Checkpoint:
    """At `time`, each chain led from its head in `start` (else from nothing) to its head in `heads`."""

    time: float
    heads: Heads
    start: Heads


def link(previous: Head, line: str) -> str:
    return hashlib.sha256((previous.hash + line).encode()).hexdigest()


def heads_to_json(heads: Heads) -> Json:
    return [[chain, *head] for chain, head in sorted(heads.items())]


def heads_from_json(value: Json) -> Heads:
    match value:
        case list() if all(isinstance(head, list) and list(map(type, head)) == [int, int, str] for head in value):
            return {chain: Head(seq, digest) for chain, seq, digest in value}
    raise Tampered("the list of chains is malformed")


class Walk:
    """Follows every chain at once through entries in order of `seq`, holding one head for each."""

    def __init__(self, start: Heads) -> None:
        self.start, self.heads, self.entries = start, dict(start), 0
        self._last_seq = 0

    def step(self, chain: int, head: Head, line: str) -> None:
        if head.seq <= self._last_seq:
            raise Tampered(f"entry {head.seq} is repeated or out of order")
        if link(self.heads.get(chain, GENESIS), line) != head.hash:
            raise Tampered(f"entry {head.seq} was edited, or an entry of chain {chain} before it is missing")
        self.heads[chain], self._last_seq = head, head.seq
        self.entries += 1
