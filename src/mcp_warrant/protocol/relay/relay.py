"""The gateway's backend: tool calls go through the pipeline, and everything else to the server that it belongs to."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial

from mcp_warrant.core.call import Tool
from mcp_warrant.core.errors import UpstreamError, WarrantError
from mcp_warrant.core.refusal import Refusal
from mcp_warrant.core.strict_json import Dumped, Json, JsonObject
from mcp_warrant.pipeline.pipeline import Pipeline
from mcp_warrant.pipeline.ports import Admitted, CallContext, Request
from mcp_warrant.protocol.client.link import Link
from mcp_warrant.protocol.client.upstream import Upstream
from mcp_warrant.protocol.client.upstreams import Upstreams
from mcp_warrant.protocol.relay.directory import LISTINGS, Directory
from mcp_warrant.protocol.relay.forwarding import forward, outgoing, refusal_for
from mcp_warrant.protocol.relay.requests import completion_request, prompt_request, resource_request
from mcp_warrant.protocol.relay.stopped import failure_of, with_stopped
from mcp_warrant.protocol.server.asking import caller_for, guarded_call, with_question
from mcp_warrant.protocol.server.backend import MOST_SUBSCRIPTIONS, Backend, Client, ClientRequest
from mcp_warrant.protocol.server.relayed_request import RelayedRequest
from mcp_warrant.protocol.server.suspended import SuspendedRequests, Work
from mcp_warrant.protocol.wire import apps, eras
from mcp_warrant.protocol.wire.messages import INVALID_PARAMS, RpcError, member, no_such_method, text_param
from mcp_warrant.protocol.wire.peer import NoAnswer


class CallObserver:
    """Is told of tool calls, which can outlive their requests. This one does nothing."""

    def call(self) -> AbstractContextManager[object]:
        return nullcontext()

    def dispatch(self, admitted: Admitted) -> AbstractContextManager[object]:
        return nullcontext()


class Relay(Backend):
    def __init__(self, pipeline: Pipeline, upstreams: Upstreams, observer: CallObserver) -> None:
        self.pipeline, self._observer = pipeline, observer
        self._upstreams, self._directory = upstreams, Directory(upstreams)
        self._suspended = SuspendedRequests(upstreams.limits, upstreams.tasks)
        self._subscribed: dict[Client, dict[str, Link]] = {}
        self._unlisted = upstreams.registrations.unlisted
        self._handlers: dict[str, Callable[[ClientRequest], Awaitable[JsonObject]]] = {
            "tools/list": self._list_tools,
            "tools/call": partial(self._run, self._call_tool),
            "prompts/get": partial(self._run, self._get_prompt),
            "resources/read": partial(self._run, self._read_resource),
            "completion/complete": partial(self._run, self._complete),
            "resources/subscribe": self._subscribe,
            "resources/unsubscribe": self._unsubscribe,
            "logging/setLevel": self._set_log_level,
            **dict.fromkeys(LISTINGS, self._list),
        }

    async def call_tool(self, name: str, arguments: Json, caller: CallContext) -> JsonObject:
        """One call with no MCP client behind it."""
        client = Client(eras.LEGACY[-1], {}, caller.principal, alone=True)
        self._upstreams.serve(client)
        relayed = RelayedRequest(ClientRequest("tools/call", {}, client, caller.principal), self.pipeline.parts)
        return await self.pipeline.call_tool(name, arguments, caller, partial(self._dispatch, relayed))

    async def introduce(self, client: Client) -> JsonObject:
        """A server that has not started yet may turn out to have anything."""
        self._upstreams.serve(client)
        if not client.modern:  # Claude Code takes a slow `server/discover` for a legacy server's silence.
            await self._upstreams.settle()
        unknown = not all(upstream.main and upstream.main.up for upstream in self._upstreams.all())
        links = self._upstreams.main_links()
        capabilities: JsonObject = {"tools": {"listChanged": True}}
        for kind in ("prompts", "resources", "completions", "logging"):
            if unknown or any(isinstance(link.capabilities.get(kind), dict) for link in links):
                capabilities[kind] = {"listChanged": True} if kind in eras.LIST_CHANGES.values() else {}
        if unknown or any(member(link.capabilities, "resources").get("subscribe") for link in links):
            capabilities["resources"]["subscribe"] = True
        if client.modern and any(upstream.server.has_views for upstream in self._upstreams.all()):
            capabilities["extensions"] = {apps.EXTENSION: {}}
        instructions = self._upstreams.instructions(client.principal)
        return {"capabilities": capabilities, **({"instructions": instructions} if instructions else {})}

    async def answer(self, request: ClientRequest) -> JsonObject:
        self._upstreams.serve(request.client)
        if request.method not in self._handlers:
            raise no_such_method(request.method)
        if request.method.endswith("/list") and request.params.get("cursor") is not None:
            raise RpcError(INVALID_PARAMS, "this list has one page, and so no cursor")
        if request.principal.claims and request.method != "tools/call":
            with suppress(Refusal):  # Lists and routes follow an edit of the roles too, not only calls.
                self.pipeline.parts.rulebook.current()
        return await self._handlers[request.method](request)

    async def input_schema(self, tool: str) -> JsonObject | None:
        registrations = self._upstreams.registrations
        try:
            found: Tool | None = registrations.lookup(tool)
        except WarrantError:  # Its server may be starting still.
            found = next((known for known in registrations.reviewed() if known.listed_as == tool), None)
        return found.definition["inputSchema"] if found else None

    def join(self, client: Client) -> None:
        self._upstreams.clients.add(client)
        self._upstreams.note_listing()

    def leave(self, client: Client) -> None:
        self._upstreams.clients.discard(client)
        for uri, link in self._subscribed.pop(client, {}).items():
            link.unsubscribe(client, uri)

    def roots_changed(self, client: Client) -> None:
        for link in self._upstreams.main_links():
            if client.alone and link.up and not link.connection.modern:
                link.connection.peer.notify("notifications/roots/list_changed", {}, None)

    def _run(self, work: Work, request: ClientRequest) -> Awaitable[JsonObject]:
        return self._suspended.run(RelayedRequest(request, self.pipeline.parts), work)

    async def _list_tools(self, request: ClientRequest) -> JsonObject:
        await self._upstreams.settle()
        self._upstreams.note_listing()
        tools, has_apps = self.pipeline.list_tools(request.principal), apps.is_declared(request.client.capabilities)
        return {"tools": [tool for tool in tools if has_apps or not apps.is_for_views_only(tool)]}

    async def _call_tool(self, relayed: RelayedRequest) -> JsonObject:
        with self._observer.call():
            return await guarded_call(self.pipeline, relayed.request, partial(self._dispatch, relayed))

    async def _dispatch(self, relayed: RelayedRequest, admitted: Admitted) -> JsonObject:
        tool = admitted.call.tool
        upstream, relayed.admitted = self._upstreams[tool.server], admitted
        params = outgoing(relayed.request.params, name=tool.name, arguments=Dumped(admitted.call.frozen_arguments))
        with self._observer.dispatch(admitted), upstream.floor_refusals(admitted) as stopped:
            try:
                result = await forward(upstream, relayed, params, partial(self._upstreams.recheck, tool))
            except RpcError as error:
                raise failure_of(error, stopped) from None
            except NoAnswer as failure:
                raise refusal_for(failure, upstream, may_have_effect=True) from None
        self._directory.note_links(upstream, result, relayed.request)
        return with_stopped(result, admitted, stopped)

    async def _list(self, request: ClientRequest) -> JsonObject:
        await self.pipeline.require_running()
        listing = await self._directory.merged(LISTINGS[request.method], request)
        return dict((await self.pipeline.scrubber()).scrub(listing)[0])

    async def _get_prompt(self, relayed: RelayedRequest) -> JsonObject:
        request = relayed.request
        arguments = request.params.get("arguments")
        if arguments is not None and not isinstance(arguments, dict):
            raise RpcError(INVALID_PARAMS, "`arguments` must be an object")
        await self.pipeline.require_running()
        upstream, name = await self._directory.prompt(text_param(request.params, "name"), request)
        server, given = upstream.server.name, {} if arguments is None else {"arguments": arguments}
        judged = prompt_request(self._unlisted(server), name, arguments or {})
        return await self._relay(upstream, relayed, judged, outgoing(request.params, name=name, **given))

    async def _read_resource(self, relayed: RelayedRequest) -> JsonObject:
        upstream, uri, judged = await self._resource(relayed.request)
        return await self._relay(upstream, relayed, judged, outgoing(relayed.request.params, uri=uri))

    async def _resource(self, request: ClientRequest) -> tuple[Upstream, str, Request]:
        uri = text_param(request.params, "uri")
        await self.pipeline.require_running()
        upstream = await self._directory.resource(uri, request)
        server = upstream.server.name
        return upstream, uri, resource_request(self._unlisted(server), request.method, uri)

    async def _complete(self, relayed: RelayedRequest) -> JsonObject:
        request, reference = relayed.request, member(relayed.request.params, "ref")
        await self.pipeline.require_running()
        if reference.get("type") == "ref/prompt":
            upstream, name = await self._directory.prompt(text_param(reference, "name"), request)
            reference = {**reference, "name": name}
        else:
            upstream = await self._directory.resource(text_param(reference, "uri"), request)
        server, params = upstream.server.name, {**outgoing(request.params), "ref": reference}
        return await self._relay(upstream, relayed, completion_request(self._unlisted(server), params), params)

    async def _require_usable(self, upstream: Upstream, request: ClientRequest) -> None:
        """Before the pipeline journals an intent."""
        try:
            await upstream.reviewed_link_for(request.client)
        except Refusal as refusal:
            await self.pipeline.record_refusal(upstream.server.name, refusal, request.principal)
            raise

    async def _relay(
        self, upstream: Upstream, relayed: RelayedRequest, judged: Request, params: JsonObject
    ) -> JsonObject:
        async def dispatch(admitted: Admitted) -> JsonObject:
            with upstream.floor_refusals(admitted) as stopped:
                try:
                    return await forward(upstream, relayed, params, upstream.require_reviewed)
                except RpcError as error:
                    raise failure_of(error, stopped) from None
                except NoAnswer as failure:
                    raise refusal_for(failure, upstream, may_have_effect=False) from None

        caller = caller_for(relayed.request)
        await self._require_usable(upstream, relayed.request)
        return await with_question(self.pipeline.run(judged, caller, dispatch))

    async def _subscribe(self, request: ClientRequest) -> JsonObject:
        client = request.client
        if len(self._subscribed.get(client, ())) >= MOST_SUBSCRIPTIONS:
            raise RpcError(INVALID_PARAMS, f"a client may have at most {MOST_SUBSCRIPTIONS} subscriptions")
        upstream, uri, judged = await self._resource(request)
        await self._require_usable(upstream, request)

        async def dispatch(_: Admitted) -> JsonObject:
            link = self._subscribed.get(client, {}).get(uri) or await upstream.reviewed_link_for(client)
            self._subscribed.setdefault(client, {})[uri] = link
            try:
                await link.subscribe(client, uri, outgoing(request.params, uri=uri))
            except WarrantError as error:
                await self._unsubscribe(request)
                if isinstance(error, RpcError):
                    raise UpstreamError(error.error) from None
                raise upstream.server.unavailable(link.output.shown(str(error))) from None
            return {}

        return await self.pipeline.run(judged, CallContext(request.principal), dispatch)

    async def _unsubscribe(self, request: ClientRequest) -> JsonObject:
        uri = text_param(request.params, "uri")
        if link := self._subscribed.get(request.client, {}).pop(uri, None):
            link.unsubscribe(request.client, uri)
        return {}

    async def _set_log_level(self, request: ClientRequest) -> JsonObject:
        """A server that is not up learns the level before its next request."""
        up = [(one, one.main) for one in self._upstreams.started.values() if one.main and one.main.up]
        await asyncio.gather(*(upstream.tell_log_level(link, request.client) for upstream, link in up))
        return {}
