"""Which tools may be listed and called now: those that a server offers exactly as they were reviewed."""

import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from mcp_warrant.config.loading import Config
from mcp_warrant.core.call import Tool
from mcp_warrant.core.errors import ConfigError, UnknownTool
from mcp_warrant.core.refusal import Code, Refusal
from mcp_warrant.core.text import excerpt
from mcp_warrant.registry.definition import Sorted, as_registered, digest_of, name_of, sort_out
from mcp_warrant.registry.identity import identity_of
from mcp_warrant.registry.instructions import joined
from mcp_warrant.registry.lock import Lock, read_lock
from mcp_warrant.registry.offer import Offer
from mcp_warrant.registry.reviewed import Reviewed, join
from mcp_warrant.system.changes import have_changed, stamps_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Sighting:
    instructions: str | None
    tools: Sorted
    digests: Mapping[str, str]

    @classmethod
    def of(cls, offer: Offer) -> "_Sighting":
        tools = sort_out(offer.tools)
        return cls(offer.instructions or None, tools, {name: digest_of(each) for name, each in tools.sound.items()})


@dataclass(frozen=True)
class _Standing:
    """One server's tools, by the names that a client uses."""

    listed: dict[str, Tool]
    held: dict[str, str]
    """Why. The model reads this, so it quotes nothing that the server wrote."""


class Registrations:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._identities = {name: identity_of(server) for name, server in config.settings.servers.items()}
        self._sightings: dict[str, _Sighting] = {}
        self._assumed: set[str] = set()
        self._stamps = stamps_of([str(config.lock_file)])
        self._adopt(config, read_lock(config.lock_file))

    def reviewed(self) -> Sequence[Tool]:
        """From the lock and the overrides alone."""
        self.refresh()
        return list(self._reviewed.tools.values())

    def assume_as_reviewed(self, server: str) -> None:
        """For a server that has no one offer, since it answers each person apart. Each offer is checked elsewhere."""
        self._assumed.add(server)
        self._take_standings()

    def may_start(self, server: str) -> bool:
        self.refresh()
        return self._why_unstarted(server) is None

    def is_held(self, server: str) -> bool:
        self.refresh()
        return self._why_held(server) is not None

    def why_held_anyway(self, tool: Tool) -> str | None:
        """Why a reviewed tool is held, whatever its server offers."""
        self.refresh()
        return self._why_unstarted(tool.server) or self._why_misruled(tool.listed_as)

    def is_altered(self, server: str, offer: Offer) -> bool:
        """Whether the instructions or a reviewed tool read otherwise in this offer. A new tool alters nothing."""
        self.refresh()
        locked = self._lock.get(server)
        if locked is None or locked.instructions != (offer.instructions or None):
            return True
        definitions = map(as_registered, offer.tools)
        pairs = ((locked.tools.get(name_of(definition) or ""), definition) for definition in definitions)
        return any(tool and tool.digest != digest_of(definition) for tool, definition in pairs)

    def observe(self, server: str, offer: Offer) -> bool:
        """Take note of what a server offers now. True if that changes the listed tools."""
        before, self._sightings[server] = self._listed_pins(), _Sighting.of(offer)
        tools = self._sightings[server].tools
        self.refresh()
        standing = self._standings[server] = self._standing(server)
        for name, problem in tools.unsound.items():
            log.warning("%s: tool `%s` is left out: %s", server, excerpt(name), problem)
        if unreviewed := len(standing.held) - len(tools.unsound):
            log.warning("%s: %d of its tools are held; run `mcp-warrant review`", server, unreviewed)
        return self._listed_pins() != before

    def listed(self) -> Sequence[Tool]:
        self.refresh()
        return [tool for standing in self._standings.values() for tool in standing.listed.values()]

    def instructions(self, wanted: Callable[[str], bool] = bool) -> str | None:
        """Reviewed text only. With several servers, each one's text is labelled."""
        self.refresh()
        texts = {
            name: self._lock[name].instructions for name in filter(wanted, self._identities) if not self._why_held(name)
        }
        if len(self._identities) == 1:
            return next(iter(texts.values()), None)
        return joined({name: text for name, text in texts.items() if text}) or None

    def unlisted(self, server: str) -> Tool:
        """Stands for the server in a request that is no tool call."""
        trusted = self._config.settings.servers[server].trusted
        return dataclasses.replace(Tool.unlisted(server, "", self.root(server)), trusted=trusted)

    def root(self, server: str) -> str:
        return self._config.root(server)

    def route(self, name: str) -> tuple[str | None, Tool | None]:
        """The server that a name leads to, and its tool as it was reviewed."""
        self.refresh()
        return self._server_of(name), self._reviewed.tools.get(name)

    def lookup(self, name: str) -> Tool:
        self.refresh()
        server = self._server_of(name)
        if server is None:
            raise self._unknown(name)
        standing = self._standings[server]
        if name in standing.listed:
            return standing.listed[name]
        if why := self._why_held(server) or standing.held.get(name):
            raise Refusal(Code.UNREVIEWED, why)
        if server not in self._sightings:
            raise Refusal(Code.UPSTREAM_UNAVAILABLE, f"server {server} has not listed its tools yet")
        raise UnknownTool(name)

    def recheck(self, tool: Tool) -> None:
        self.refresh()
        current = self._standings[tool.server].listed.get(tool.listed_as)
        if current is None or current.pin != tool.pin:
            raise Refusal(Code.UNREVIEWED, "the tool's registration changed while this call waited")

    def refresh(self) -> bool:
        """Take up a rewritten lock, and the overrides saved with it. True if there was one."""
        if not have_changed(self._stamps):
            return False
        self._stamps = stamps_of(self._stamps)
        try:
            self._adopt(self._with_saved_overrides(), read_lock(self._config.lock_file))
        except (ConfigError, OSError) as error:
            log.error("every tool is held: %s", error)
            self._adopt(self._config, {}, broken="the lock or the config can't be read")
        return True

    def _with_saved_overrides(self) -> Config:
        """The servers stay as this process launches them; only their overrides follow the file."""
        saved = self._config.reloaded()
        servers = {
            name: server.model_copy(update={"tools": saved.settings.servers.get(name, server).tools})
            for name, server in self._config.settings.servers.items()
        }
        return dataclasses.replace(saved, settings=self._config.settings.model_copy(update={"servers": servers}))

    def _adopt(self, config: Config, lock: Lock, broken: str | None = None) -> None:
        self._reviewed: Reviewed = join(config, lock)
        self._lock = lock
        self._broken = broken
        self._take_standings()
        for warning in self._reviewed.warnings:
            log.warning("%s", warning)

    def _take_standings(self) -> None:
        for server in self._assumed & self._lock.keys():
            locked = self._lock[server]
            offer = Offer(locked.instructions, [tool.definition for tool in locked.tools.values()])
            self._sightings[server] = _Sighting.of(offer)
        self._standings = {server: self._standing(server) for server in self._identities}

    def _why_unstarted(self, server: str) -> str | None:
        if server not in self._lock:
            return self._broken or f"server {server} has not been reviewed"
        if self._lock[server].identity != self._identities[server]:
            return f"server {server} is launched otherwise than was reviewed (after a review, restart the gateway)"
        return None

    def _why_held(self, server: str) -> str | None:
        sighting, why = self._sightings.get(server), self._why_unstarted(server)
        if not why and sighting and sighting.instructions != self._lock[server].instructions:
            return f"the instructions of server {server} changed since they were reviewed"
        return why

    def _standing(self, server: str) -> _Standing:
        standing, sighting = _Standing({}, {}), self._sightings.get(server)
        if sighting is None:
            return standing
        prefix, why_held = self._config.settings.servers[server].prefix, self._why_held(server)
        for name in sighting.tools.unsound:
            standing.held[prefix + name] = f"server {server} gives a malformed definition of this tool"
        for name, definition in sighting.tools.sound.items():
            why = why_held or self._why_tool_held(server, name, prefix + name)
            if why:
                standing.held[prefix + name] = why
            else:
                # It differs from the reviewed one only in order. In a description, order could change the meaning.
                tool = self._reviewed.tools[prefix + name]
                reviewed = {key: text for key, text in tool.definition.items() if key == "description"}
                standing.listed[prefix + name] = dataclasses.replace(tool, definition=definition | reviewed)
        return standing

    def _why_tool_held(self, server: str, name: str, listed_as: str) -> str | None:
        locked = self._lock[server].tools.get(name)
        if locked is None:
            return f"this tool of server {server} has not been reviewed"
        if locked.digest != self._sightings[server].digests[name]:
            return f"this tool of server {server} changed since it was reviewed"
        return self._why_misruled(listed_as)

    def _why_misruled(self, listed_as: str) -> str | None:
        if place := self._reviewed.misruled.get(listed_as):
            return f"the override at {place} names an argument that this tool does not have"
        return None

    def _server_of(self, name: str) -> str | None:
        """A reviewed name stays with its server, whoever else claims it later."""
        if name in self._reviewed.tools:
            return self._reviewed.tools[name].server
        return next((server for server, standing in self._standings.items() if name in standing.held), None)

    def _unknown(self, name: str) -> Refusal | UnknownTool:
        """A server that was never reviewed is never started, so any name could be one of its tools."""
        for server, entry in self._config.settings.servers.items():
            if server not in self._lock and name.startswith(entry.prefix):
                return Refusal(Code.UNREVIEWED, f"no reviewed tool has this name, and {self._why_unstarted(server)}")
        return UnknownTool(name)

    def _listed_pins(self) -> set[str]:
        return {tool.pin for standing in self._standings.values() for tool in standing.listed.values()}
