"""What `install` would do: the servers to import, and each client's file afterwards."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mcp_warrant.clients.backup import Keys
from mcp_warrant.clients.client_file import ClientFile
from mcp_warrant.clients.gateway_entry import NAME, gateway_entry, gateway_in, is_gateway
from mcp_warrant.clients.importing import Imported, NotImportable, is_switched_off, translate
from mcp_warrant.clients.locations import Client, Location
from mcp_warrant.config.loading import Config
from mcp_warrant.config.model import Server
from mcp_warrant.config.starter import unused, with_server
from mcp_warrant.core.errors import ConfigError
from mcp_warrant.core.strict_json import JsonObject
from mcp_warrant.registry.definition import sort_out
from mcp_warrant.registry.identity import identity_of
from mcp_warrant.registry.lock import Lock
from mcp_warrant.registry.offer import Offer
from mcp_warrant.registry.reviewed import RESERVED_NAMES, free_prefix


@dataclass(frozen=True)
class Move:
    location: Location
    name: str
    """In the client's config."""
    server: str
    """In warrant.yaml."""
    imported: Imported


@dataclass
class Edit:
    before: ClientFile
    after: ClientFile
    moved: list[Keys] = field(default_factory=list)


@dataclass
class Plan:
    config: Config
    """With the imported servers; not yet saved."""
    moves: list[Move] = field(default_factory=list)
    edits: dict[Path, Edit] = field(default_factory=dict)
    left: list[str] = field(default_factory=list)
    """Each server that stays unguarded, and why."""


def plan(
    config: Config, files: Sequence[tuple[Location, ClientFile]], skip: Collection[tuple[Location, str]] = ()
) -> Plan:
    result = Plan(config)
    for location, file in files:
        servers = file.servers(location.keys)
        gateway = gateway_in(servers)
        moves = []
        for name, entry in servers.items():
            if not (is_gateway(entry) or is_switched_off(entry) or (location, name) in skip):
                try:
                    _require_our_gateway(servers[gateway] if gateway else None, config)
                    moves.append(_import(result, location, name, translate(name, entry, location, config.folder)))
                except NotImportable as why:
                    result.left.append(f"{name} in {location.file} stays unguarded: {why}")
        if moves:
            result.moves += moves
            edit = result.edits.setdefault(location.file, Edit(file, file))
            _point_at_gateway(edit, moves, gateway or unused(NAME, servers), config)
    return result


def with_prefixes(config: Config, lock: Lock, offers: Mapping[str, Offer]) -> Config:
    """A client keeps its servers' tools apart by itself. Behind one gateway, a newcomer that collides gets a prefix."""
    servers = config.settings.servers
    taken = {
        *RESERVED_NAMES,
        *(servers[server].prefix + tool for server in servers.keys() & lock for tool in lock[server].tools),
    }
    for server in (server for server in offers if server not in lock):
        tools, prefix = sort_out(offers[server].tools).sound, servers[server].prefix
        if not prefix and not taken.isdisjoint(tools):
            prefix = free_prefix(config, server)
            config = with_server(config, server, {"prefix": prefix})
        taken.update(prefix + tool for tool in tools)
    return config


def _require_our_gateway(entry: JsonObject | None, config: Config) -> None:
    if entry is not None and str(config.file) not in entry["args"]:
        raise NotImportable("that file has a gateway with another config already; pass that one as --config")


def _import(result: Plan, location: Location, name: str, imported: Imported) -> Move:
    """A server that several clients start in the same way is imported once."""
    known = result.config.settings.servers
    server = unused("-".join(re.findall("[A-Za-z0-9_]+", name))[:60] or "server", known)
    try:
        config = with_server(result.config, server, imported.entry)
    except ConfigError as error:
        raise NotImportable(f"it would not be valid in the config: {error}") from None
    same = _name_of(config.settings.servers[server], known)
    if same is None:
        result.config = config
    return Move(location, name, same or server, imported)


def _name_of(server: Server, known: dict[str, Server]) -> str | None:
    return next((name for name, other in known.items() if identity_of(other) == identity_of(server)), None)


def _point_at_gateway(edit: Edit, moves: list[Move], gateway: str, config: Config) -> None:
    location = moves[0].location
    present = edit.after.servers(location.keys).get(gateway)
    entry = _gateway_entry(location, moves, (present or {}) | gateway_entry(config.file))
    if entry != present:
        edit.after = edit.after.with_entry(location.keys, gateway, entry)
    for move in moves:
        edit.after = edit.after.without(location.keys, move.name)
        edit.moved.append((*location.keys, move.name))


def _gateway_entry(location: Location, moves: list[Move], entry: JsonObject) -> JsonObject:
    """A client gives its servers few variables of its own accord, so those that the imported ones use are named."""
    passed = {name: text for move in moves for name, text in move.imported.passed.items()}
    env = entry.get("env", {}) | {name: value for move in moves for name, value in move.imported.secrets.items()}
    if location.client is Client.CODEX and passed:
        entry["env_vars"] = list(dict.fromkeys([*entry.get("env_vars", ()), *passed]))
    elif location.client is not Client.CLAUDE_DESKTOP:  # It fills in no placeholders.
        env |= passed
    return ({"type": "stdio"} if location.keys == ("servers",) else {}) | entry | ({"env": env} if env else {})
