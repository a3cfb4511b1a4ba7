"""The lock that a review would write."""

from collections.abc import Collection, Mapping

from mcp_warrant.config.model import Server
from mcp_warrant.registry.definition import digest_of, sort_out
from mcp_warrant.registry.drafting import draft
from mcp_warrant.registry.identity import identity_of
from mcp_warrant.registry.lock import Lock, LockedServer, LockedTool
from mcp_warrant.registry.offer import Offer


def propose(servers: Mapping[str, Server], lock: Lock, offers: Mapping[str, Offer]) -> Lock:
    """A server that gave no offer keeps its entry."""
    proposed = {name: entry for name, entry in lock.items() if name in servers}
    for name, offer in offers.items():
        tools = _tools(lock[name].tools if name in lock else {}, offer)
        proposed[name] = LockedServer(identity_of(servers[name]), offer.instructions or None, tools)
    return proposed


def _tools(reviewed: Mapping[str, LockedTool], offer: Offer) -> dict[str, LockedTool]:
    definitions = sort_out(offer.tools).sound
    siblings = tuple(definitions.values())
    tools = {}
    for name, definition in definitions.items():
        if name in reviewed and reviewed[name].digest == digest_of(definition):
            tools[name] = reviewed[name]
        else:
            new = draft(definition, siblings)
            tools[name] = LockedTool(definition, new.tier, new.effects, new.ask, new.reasons, new.doubtful)
    return tools


def leaving_held(proposed: Lock, lock: Lock, held: Collection[tuple[str, str]]) -> Lock:
    """The proposal with these (server, tool) pairs as they are in the lock, or not at all."""
    result = dict(proposed)
    for server, name in held:
        entry = result[server]
        tools = {other: tool for other, tool in entry.tools.items() if other != name}
        if server in lock and name in lock[server].tools:
            tools[name] = lock[server].tools[name]
        result[server] = LockedServer(entry.identity, entry.instructions, tools)
    return result
