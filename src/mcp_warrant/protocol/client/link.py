"""One connection to a server, kept alive: started, listed again when it says so, and restarted with back-off."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

from mcp_warrant.config.launch import Remote
from mcp_warrant.core.errors import ConfigError, WarrantError
from mcp_warrant.core.limits import Limits
from mcp_warrant.core.refusal import Code, Refusal
from mcp_warrant.core.strict_json import JsonObject
from mcp_warrant.pipeline.judge import Parts
from mcp_warrant.pipeline.ports import Floor
from mcp_warrant.protocol.client.connection import Connection, Handlers, Profile, connect, starting
from mcp_warrant.protocol.client.output import Output
from mcp_warrant.protocol.client.router import ServerMessageRouter
from mcp_warrant.protocol.client.subscriptions import ACKNOWLEDGED, Subscriptions
from mcp_warrant.protocol.client.target import Target
from mcp_warrant.protocol.server.backend import Client
from mcp_warrant.protocol.server.relayed_request import RelayedRequest
from mcp_warrant.protocol.wire import apps, eras
from mcp_warrant.protocol.wire.peer import NoAnswer
from mcp_warrant.registry.offer import Offer
from mcp_warrant.registry.registrations import Registrations
from mcp_warrant.system.tasks import wait_for_all

log = logging.getLogger(__name__)

_PAUSES = (0, 0.5, 1, 2, 4, 8, 15, 30, 60)
"""Seconds before each restart in a row."""
_LONGEST_PAUSE_IN_DEMAND = 4
_WORTH_WAITING_SECONDS = 1
_STEADY_SECONDS = 10
_DRAIN_SECONDS = 30
_POLL_SECONDS = 0.05
_REMOTE_LIST_SECONDS = 60
"""A remote server can be replaced without a word, so no request goes by a list that is older."""


@dataclass(frozen=True)
class UpstreamServer:
    """What all links to one server share."""

    name: str
    target: Target | ConfigError
    """Or why it can't be launched."""
    limits: Limits
    registrations: Registrations
    host: Parts
    on_change: Callable[[str, str | None], None]
    """Gets the notification that tells clients, and the only principal whom it concerns, if so."""
    on_tools: Callable[[bool], None]
    """The tools may have changed. True if the server says so itself."""

    @cached_property
    def floor(self) -> Floor | None:
        return self.target.floor if isinstance(self.target, Target) else None

    @cached_property
    def is_remote(self) -> bool:
        return isinstance(self.target, Target) and isinstance(self.target.launch, Remote)

    @property
    def prefix(self) -> str:
        return self.target.prefix if isinstance(self.target, Target) else ""

    @property
    def has_views(self) -> bool:
        return any(
            tool.server == self.name and apps.views_of(tool.definition) for tool in self.registrations.reviewed()
        )

    def unavailable(self, why: str, next_step: str | None = None) -> Refusal:
        return Refusal(Code.UPSTREAM_UNAVAILABLE, f"server {self.name} can't be used now: {why}", next_step=next_step)


class Link:
    connection: Connection
    _subscriptions: Subscriptions
    """Both are there once `ready` has returned."""

    def __init__(
        self, server: UpstreamServer, profiles: Sequence[Profile], owner: Client | None, on_offer: Callable[[], None]
    ) -> None:
        """It keeps to the first of `profiles` with which the server is as reviewed, or else to the last."""
        self._server, self._profiles, self._on_offer = server, list(profiles), on_offer
        self._client_reading = owner.reading if owner else None
        self.router = ServerMessageRouter(
            server.name, server.host, owner, partial(server.registrations.root, server.name)
        )
        self.output = Output(server.name, server.host.scrub)
        self.offer: Offer | None = None
        self.capabilities: JsonObject = {}
        """As the server last declared them."""
        self.problem: str | None = None
        """Why it is down."""
        self._next_step: str | None = None
        self.log_level: str | None = None
        self.due_since = self.used_at = time.monotonic()
        self._fresh_until = math.inf
        self.first_attempt = self.outcome = self._listing = _future()
        """Requests wait for `outcome`. The list that is being fetched settles `_listing`, which may be an older one."""
        self._awaited_by_listing = False
        self._wakeup, self._wanted = asyncio.Event(), asyncio.Event()
        self._retiring = self._served = self._has_announced = False
        """`_served`: the present or last connection has given a list."""
        self._earliest_start = 0.0

    @property
    def up(self) -> bool:
        return self.offer is not None

    @property
    def in_use(self) -> bool:
        return bool(self.router.in_flight or self.router.subscribers)

    @property
    def is_first_start(self) -> bool:
        return not self.first_attempt.done()

    @property
    def is_listing(self) -> bool:
        return not self.outcome.done() and self.problem is None

    async def ready(self) -> None:
        """Waits for a start or a new list that is due, and refuses if the server is down."""
        self.used_at = time.monotonic()
        self._wanted.set()
        if self.used_at > self._fresh_until:
            self._fresh_until = math.inf
            self.relist()
        rejoining = self._served and self._server.is_remote  # It has lost the session, say, and is likely to be up.
        if self.problem and not rejoining and self._earliest_start - self.used_at > _WORTH_WAITING_SECONDS:
            raise self._server.unavailable(self.problem, self._next_step)
        while True:
            outcome = self.outcome
            if not outcome.done():
                await wait_for_all([outcome], self._server.limits.start_seconds + _DRAIN_SECONDS)
            problem = outcome.result() if outcome.done() else "it is still starting, or listing its tools"
            if problem:
                raise self._server.unavailable(problem, self._next_step)
            if self.up and not self._retiring and not self.connection.broken:
                return
            self._require_new_list()

    def relist(self) -> None:
        self._require_new_list()
        self._wakeup.set()

    def retire(self) -> None:
        """Restart, once the requests in flight are answered."""
        self._retiring = True
        self.relist()

    async def subscribe(self, client: Client, uri: str, params: JsonObject) -> None:
        self.router.subscribers.setdefault(uri, set()).add(client)
        async with starting(self._server.limits):
            await self._subscriptions.add(uri, params)

    def unsubscribe(self, client: Client, uri: str) -> None:
        subscribers = self.router.subscribers
        subscribers[uri].discard(client)
        if not subscribers[uri]:
            del subscribers[uri]
            if self.up:
                self._subscriptions.remove(uri)

    async def run(self) -> None:
        failures = 0
        while True:
            began = time.monotonic()
            try:
                await self._serve_one_connection()
                continue
            except Exception as error:
                self._fail(error)
            failures = 0 if time.monotonic() - began > _STEADY_SECONDS and self._served else failures
            await self._pause(_PAUSES[min(failures, len(_PAUSES) - 1)])
            # Waiting for a review is no failure.
            failures = failures + 1 if self._server.registrations.may_start(self._server.name) else 1

    async def _serve_one_connection(self) -> None:
        server, self._retiring, self._served, self.log_level = self._server, False, False, None
        if not server.registrations.may_start(server.name):
            raise WarrantError("it has not been reviewed as it is configured")
        if isinstance(server.target, ConfigError):
            raise WarrantError(str(server.target))
        handlers = Handlers(self._on_request, self._on_notification, self._wakeup.set, self._client_reading)
        async with connect(server.target, self._profiles[0], server.limits, self.output, handlers) as connection:
            self.connection, self._subscriptions = connection, Subscriptions(connection, self.relist)
            try:
                await self._subscriptions.begin(list(self.router.subscribers))
                await self._keep_listed(server.target)
            except WarrantError:
                await self._drain()
                raise
            else:
                await self._drain()
            finally:
                self.offer = None
                await self._subscriptions.close()

    async def _keep_listed(self, target: Target) -> None:
        server, limits = self._server, self._server.limits
        while not self._retiring and not self.connection.broken:
            self._wakeup.clear()
            self._listing, self._awaited_by_listing = self.outcome, True
            # A server that does one thing at a time lists only after the calls that it has.
            async with starting(
                replace(limits, start_seconds=limits.call_seconds) if self.router.in_flight else limits
            ):
                offer = target.scrubbed(await self.connection.offer())
            if not self._served and self._profiles[1:] and server.registrations.is_altered(server.name, offer):
                self._take_next_profile()
                return
            if server.is_remote:
                self._fresh_until = time.monotonic() + _REMOTE_LIST_SECONDS
            self._publish(offer)
            if self._wakeup.is_set():
                await asyncio.sleep(_POLL_SECONDS)  # A server may announce a change with every list.
            await self._wakeup.wait()
        if self.connection.broken:
            raise WarrantError(self.connection.broken)

    def _take_next_profile(self) -> None:
        """The list is dropped, so all who wait go on to wait for the next connection's."""
        del self._profiles[0]
        if self.outcome is not self._listing:
            _settle(self.outcome, None)
        self.outcome, self._awaited_by_listing = self._listing, False

    def _publish(self, offer: Offer) -> None:
        self.offer, self.problem, self._next_step, self._served = offer, None, None, True
        self.capabilities, self._awaited_by_listing = self.connection.capabilities, False
        _settle(self._listing, None)
        self._on_offer()
        self._server.on_tools(self._has_announced)
        self._has_announced = False

    def _require_new_list(self) -> None:
        """Requests from now on wait for a list that is asked for from now on."""
        if self.outcome.done() or (self._awaited_by_listing and self.outcome is self._listing):
            self.outcome, self.due_since = _future(), time.monotonic()

    def _fail(self, error: Exception) -> None:
        if not isinstance(error, WarrantError):
            log.error("%s: its connection failed unexpectedly", self._server.name, exc_info=error)
        problem = self.output.shown(str(error))
        self._next_step = error.next_step if isinstance(error, NoAnswer) else None
        if problem != self.problem:
            log.warning("%s is down: %s", self._server.name, problem)
        self.problem, self._awaited_by_listing = problem, False
        # If it had been up, those who wait go on to wait for the restart.
        for waited_for in (self._listing, self.outcome):
            _settle(waited_for, None if self._served else problem)
        self._require_new_list()
        self._on_offer()
        self._server.on_tools(False)

    async def _pause(self, seconds: float) -> None:
        least = min(seconds, _LONGEST_PAUSE_IN_DEMAND)
        self._earliest_start = time.monotonic() + least
        await asyncio.sleep(least)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._wanted.wait(), seconds - least)
        self._wanted.clear()

    async def _drain(self) -> None:
        deadline = time.monotonic() + _DRAIN_SECONDS
        while self.router.in_flight and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)

    async def _on_request(self, method: str, params: JsonObject, relayed: RelayedRequest | None) -> JsonObject:
        if method != "roots/list":  # which servers ask before they list their tools
            await wait_for_all([self.first_attempt], None)
            if not self._is_trusted():
                raise WarrantError("this server is held until it has been reviewed")
        return await self.router.on_request(method, params, relayed)

    def _on_notification(self, method: str, params: JsonObject, relayed: RelayedRequest | None) -> None:
        if method == eras.TOOLS_CHANGED:
            self._has_announced = self.up
            self.relist()
        elif method == ACKNOWLEDGED and hasattr(self, "_subscriptions"):
            self._subscriptions.acknowledge(params)
        elif not self._is_trusted():
            return
        elif method in eras.LIST_CHANGES:
            self._server.on_change(method, None)
        else:
            self.router.on_notification(method, params, relayed)

    def _is_trusted(self) -> bool:
        return self.up and not self._server.registrations.is_held(self._server.name)


def _future() -> asyncio.Future[str | None]:
    """Ends with why the server is down, or with None."""
    return asyncio.get_running_loop().create_future()


def _settle(outcome: asyncio.Future[str | None], problem: str | None) -> None:
    if not outcome.done():
        outcome.set_result(problem)
