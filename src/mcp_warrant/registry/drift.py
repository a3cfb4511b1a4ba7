"""How what is configured and offered differs from the lock, as plain data. Nothing here starts or reads anything."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from mcp_warrant.config.model import Server
from mcp_warrant.core.strict_json import JsonObject
from mcp_warrant.registry.definition import digest_of, normal_form, sort_out
from mcp_warrant.registry.difference import Difference, addition, differences
from mcp_warrant.registry.identity import identity_of
from mcp_warrant.registry.lock import Lock, LockedServer
from mcp_warrant.registry.offer import Offer


@dataclass(frozen=True)
class Change:
    server: str
    tool: str | None
    """None: the server's launch identity or instructions, which hold all of its tools. Not yet escaped."""
    kind: Literal["new", "changed", "removed"]
    differences: tuple[Difference, ...] = ()


def drift(servers: Mapping[str, Server], lock: Lock, offers: Mapping[str, Offer]) -> list[Change]:
    """Each new or changed thing is held. A server without an offer is compared by its launch identity alone."""
    changes: list[Change] = []
    for name, server in servers.items():
        changes += _server_changes(name, server, lock.get(name), offers.get(name))
        if name in offers:
            changes += _tool_changes(name, lock.get(name), offers[name])
    return changes + [Change(name, None, "removed") for name in lock if name not in servers]


def _server_changes(name: str, server: Server, locked: LockedServer | None, offer: Offer | None) -> Iterator[Change]:
    reviewed_instructions = locked.instructions if locked else None
    before = _with_instructions(locked.identity if locked else {}, reviewed_instructions)
    after = _with_instructions(identity_of(server), offer.instructions if offer else reviewed_instructions)
    if locked is None:
        # There is nothing to compare a new server's digests with.
        before = identity_of(server)
    found = tuple(differences(before, after))
    if found or locked is None:
        yield Change(name, None, "changed" if locked else "new", found)


def _with_instructions(identity: JsonObject, instructions: str | None) -> JsonObject:
    return {**identity, "instructions": instructions} if instructions else identity


def _tool_changes(server: str, locked: LockedServer | None, offer: Offer) -> Iterator[Change]:
    reviewed, offered = locked.tools if locked else {}, sort_out(offer.tools).sound
    for name, definition in offered.items():
        if name not in reviewed:
            yield Change(server, name, "new", tuple(_whole(definition)))
        elif reviewed[name].digest != digest_of(definition):
            found = differences(normal_form(reviewed[name].definition), normal_form(definition))
            yield Change(server, name, "changed", tuple(found))
    yield from (Change(server, name, "removed") for name in reviewed if name not in offered)


def _whole(definition: JsonObject) -> Iterator[Difference]:
    """Every field, since the model may read any of them; each argument on a line of its own."""
    for key, value in definition.items():
        if key == "inputSchema":
            yield from (addition(f"argument {name}", schema) for name, schema in value.get("properties", {}).items())
            yield addition(key, {keyword: part for keyword, part in value.items() if keyword != "properties"})
        elif key != "name":
            yield addition(key, value)
