"""Routes a server's own requests and notifications to a client. Where the recipient is uncertain, they are dropped."""

import itertools
import logging
from collections.abc import Callable
from pathlib import Path

from mcp_warrant.core.errors import WarrantError
from mcp_warrant.core.strict_json import JsonObject
from mcp_warrant.pipeline.judge import Parts
from mcp_warrant.protocol.server.backend import Client
from mcp_warrant.protocol.server.relayed_request import RelayedRequest, question_for
from mcp_warrant.protocol.wire import eras
from mcp_warrant.protocol.wire.messages import is_id, no_such_method

log = logging.getLogger(__name__)

_LOG = "notifications/message"


class ServerMessageRouter:
    """For one connection, and those that follow it after restarts."""

    def __init__(self, server: str, host: Parts, owner: Client | None, root: Callable[[], str]) -> None:
        self._server, self._host, self._root = server, host, root
        self._owner = owner
        """The only client that there is, if so."""
        self._tokens = itertools.count(1)
        self._users: set[str] = set()
        self.in_flight: dict[int, RelayedRequest] = {}
        self.subscribers: dict[str, set[Client]] = {}

    def track(self, relayed: RelayedRequest) -> int:
        """Gives a progress token of our own, since two clients may choose the same. End it with `untrack`."""
        if len(self._users) < 2:
            self._users.add(relayed.request.principal.id)
        token = next(self._tokens)
        self.in_flight[token] = relayed
        return token

    def untrack(self, token: int) -> None:
        del self.in_flight[token]

    async def on_request(self, method: str, params: JsonObject, relayed: RelayedRequest | None) -> JsonObject:
        if method not in eras.ASKABLE:
            raise no_such_method(method)
        if relayed is None and self._owner and self._owner.ask:
            await self._host.require_running()
            answer = await self._owner.ask(method, question_for(self._owner, self._server, method, self._scrub(params)))
            await self._host.require_running()
            return answer
        if method == "roots/list" and self._owner and not self.in_flight:
            # A legacy server asks as it starts, and a modern client can be asked only during a call.
            return {"roots": [{"uri": Path(self._root()).as_uri()}]}
        relayed = relayed or self._likely_origin(method, params)
        answers: JsonObject = {}
        while not answers:
            answers = await relayed.ask(self._server, {"input": {"method": method, "params": params}})
        return dict(answers["input"])

    def on_notification(self, method: str, params: JsonObject, relayed: RelayedRequest | None) -> None:
        if method == "notifications/progress":
            token = params.get("progressToken")
            if is_id(token) and token in self.in_flight:
                self.in_flight[token].progress(params)
        elif method == eras.RESOURCE_UPDATED:
            self._tell_subscribers(params)
        else:
            self._pass_on(method, params, relayed)

    def _likely_origin(self, method: str, params: JsonObject) -> RelayedRequest:
        """A legacy server's question names no call. A call that waits for an answer is unlikely to have asked again."""
        running = list(self.in_flight.values())
        likely = [relayed for relayed in running if not relayed.open_questions] or running
        if likely and self._is_one_party(likely):
            return next((one for one in likely if one.request.client.can_answer(method, params)), likely[0])
        if likely:
            log.warning("%s: its %s was refused, since it could be meant for several clients", self._server, method)
        raise WarrantError("mcp-warrant can't tell which client this request is for")

    def _is_one_party(self, candidates: list[RelayedRequest]) -> bool:
        """Once a second user has been here, a late message could be about that user's call."""
        return bool(self._owner) or (
            len(self._users) == 1 and len({relayed.request.client for relayed in candidates}) == 1
        )

    def _pass_on(self, method: str, params: JsonObject, relayed: RelayedRequest | None) -> None:
        def wants(client: Client) -> bool:
            return client.wants_log(params.get("level")) if method == _LOG else not client.modern

        running = [relayed] if relayed else list(self.in_flight.values())
        if self._owner and not self._owner.modern:
            if wants(self._owner):
                self._owner.notify(method, self._scrub(params))
        elif relayed or self._is_one_party(running):
            recipient = next((one.request for one in running if wants(one.request.client)), None)
            if recipient:
                recipient.notify(method, self._scrub(params))

    def _tell_subscribers(self, params: JsonObject) -> None:
        """An update may name a part of what was subscribed to."""
        uri, recipients = params.get("uri"), set[Client]()
        for subscribed, clients in self.subscribers.items():
            if isinstance(uri, str) and (uri == subscribed or uri.startswith(subscribed.rstrip("/") + "/")):
                recipients |= clients
        for client in recipients:
            client.notify(eras.RESOURCE_UPDATED, self._scrub(params))

    def _scrub(self, params: JsonObject) -> JsonObject:
        return eras.without_meta(self._host.scrub(params), eras.SUBSCRIPTION_KEY, "warrant/")
