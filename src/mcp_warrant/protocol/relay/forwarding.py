"""Sends one client's request to one server, through all its rounds, and checks what comes back."""

import asyncio
from collections.abc import Callable

from mcp_warrant.core.errors import WarrantError
from mcp_warrant.core.refusal import Code, Refusal
from mcp_warrant.core.strict_json import Json, JsonObject
from mcp_warrant.protocol.client.channel import SessionLost
from mcp_warrant.protocol.client.upstream import Upstream
from mcp_warrant.protocol.server.relayed_request import ASKING_METHODS, CannotAnswer, RelayedRequest, labelled
from mcp_warrant.protocol.wire import eras
from mcp_warrant.protocol.wire.messages import INTERNAL_ERROR, INVALID_PARAMS, RpcError, member
from mcp_warrant.protocol.wire.peer import NoAnswer, NotSent

_MOST_QUESTIONS = 100
_OURS = "warrant/"
# As a parser that ignores case and separators reads them: such a one would take `Arguments` for what we checked.
_CHECKED_PARAMS = frozenset({"name", "arguments", "uri", "meta", "task", "inputresponses", "requeststate"})


def outgoing(params: JsonObject, **checked: Json) -> JsonObject:
    """The client's parameters, unknown ones included, with `checked` in place of those that have a meaning."""
    further = {key: item for key, item in params.items() if key not in checked and _folded(key) not in _CHECKED_PARAMS}
    meta = member(params, "_meta").items()
    passed = {key: item for key, item in meta if key != "progressToken" and not key.startswith(_OURS)}
    return eras.with_meta(checked | further, passed)


def _folded(key: str) -> str:
    return key.casefold().replace("_", "").replace("-", "")


async def forward(
    upstream: Upstream, relayed: RelayedRequest, params: JsonObject, recheck: Callable[[], None]
) -> JsonObject:
    """Raises `RpcError` for the server's error, `NotSent` or another `NoAnswer`, and a `Refusal` for a halt."""
    method, limits = relayed.request.method, upstream.server.limits
    further: JsonObject = {}
    questions = polls = 0
    try:
        async with asyncio.timeout(limits.call_seconds):
            while questions < _MOST_QUESTIONS:
                try:
                    result, modern = await _round(upstream, relayed, {**params, **further}, recheck)
                except (Refusal, NotSent) as error:
                    if not questions + polls:
                        raise error if isinstance(error, NotSent) else NotSent(error.reason, error.next_step) from None
                    raise NoAnswer(error.reason if isinstance(error, Refusal) else str(error)) from None
                if not modern or result.get("resultType") != "input_required":
                    return _complete(method, result)
                further = await _next_round(upstream, relayed, result, polls)
                questions, polls = (questions + 1, 0) if "inputResponses" in further else (questions, polls + 1)
    except TimeoutError:
        raise NoAnswer(f"it did not answer within {limits.call_seconds:g} s (limits.call_seconds)") from None
    raise NoAnswer(f"it still asked for more after {_MOST_QUESTIONS} rounds of questions")


async def _round(
    upstream: Upstream, relayed: RelayedRequest, params: JsonObject, recheck: Callable[[], None]
) -> tuple[JsonObject, bool]:
    """The result, and whether its server is modern. A read that meets a lost session is sent once more, on the next."""
    may_rejoin = relayed.repeatable
    while True:
        link = await upstream.link_for(relayed.request.client, relayed.admitted.call.tool if relayed.admitted else None)
        recheck()
        connection, method, token = link.connection, relayed.request.method, link.router.track(relayed)
        try:
            if "progressToken" in member(relayed.request.params, "_meta"):
                params = eras.with_meta(params, {"progressToken": token})
            return await connection.request(method, params, relayed), connection.modern
        except RpcError as error:
            raise _error_for_client(error, upstream.server.name, method, connection.modern) from None
        except SessionLost:
            if not may_rejoin:
                raise
            may_rejoin = False
        finally:
            link.router.untrack(token)


async def _next_round(upstream: Upstream, relayed: RelayedRequest, result: JsonObject, polls: int) -> JsonObject:
    asks, state = result.get("inputRequests") or {}, result.get("requestState")
    well_formed = isinstance(asks, dict) and all(_is_question(asked) for asked in asks.values())
    well_formed = well_formed and (isinstance(state, str) or (state is None and bool(asks)))
    if relayed.request.method not in ASKING_METHODS or not well_formed:
        raise NoAnswer("it asked for input in a malformed way")
    further: JsonObject = {} if state is None else {"requestState": state}
    if not asks:
        await relayed.pause_between_polls(polls)
        return further
    try:
        return {**further, "inputResponses": await relayed.ask(upstream.server.name, asks)}
    except CannotAnswer as error:
        required: JsonObject = {"requiredCapabilities": {error.capability: {}}}
        raise RpcError(eras.MISSING_CAPABILITY, str(error), data=required) from None
    except Refusal:
        raise
    except WarrantError as error:
        raise RpcError(INTERNAL_ERROR, f"the server's question got no answer: {error}") from None


def _is_question(asked: Json) -> bool:
    return isinstance(asked, dict) and isinstance(asked.get("method"), str) and asked["method"] in eras.ASKABLE


def _complete(method: str, result: JsonObject) -> JsonObject:
    """A client may read a malformed result as an empty success, or as a question of ours."""
    if method == "tools/call" and result.get("content") is None and ("content" in result or result.get("isError")):
        result = {**result, "content": []}  # Go writes an empty list as null, and a bare error needs no words.
    if result.get("resultType", "complete") != "complete" or not _IS_VALID[method](result):
        raise NoAnswer(f"its answer is no valid result of {method}")
    return eras.without_meta(
        eras.without(result, "resultType", "inputRequests", "requestState"), _OURS, eras.SERVER_KEY
    )


def _is_block(block: Json) -> bool:
    kind = block.get("type") if isinstance(block, dict) else None
    return isinstance(kind, str) and (kind != "text" or isinstance(block.get("text"), str))


def _is_list_of(value: Json, holds: Callable[[Json], bool]) -> bool:
    return isinstance(value, list) and all(map(holds, value))


def _is_tool_result(result: JsonObject) -> bool:
    content = result.get("content", [] if "structuredContent" in result else None)
    return _is_list_of(content, _is_block) and isinstance(result.get("isError"), bool | None)


_IS_VALID: dict[str, Callable[[JsonObject], bool]] = {
    "tools/call": _is_tool_result,
    "prompts/get": lambda result: _is_list_of(result.get("messages"), lambda said: _is_block(member(said, "content"))),
    "resources/read": lambda result: _is_list_of(result.get("contents"), lambda item: isinstance(item, dict)),
    "completion/complete": lambda result: isinstance(result.get("completion"), dict),
}


def _error_for_client(error: RpcError, server: str, method: str, modern: bool) -> RpcError:
    passed = dict(error.error)
    if error.code in (eras.HEADER_MISMATCH, eras.UNSUPPORTED_VERSION):  # These are about our request, not the client's.
        passed["code"] = INTERNAL_ERROR
    elif modern and method == "resources/read" and error.code == INVALID_PARAMS:
        passed["code"] = eras.RESOURCE_NOT_FOUND
    if isinstance(data := passed.get("data"), dict):
        passed["data"] = {key: value for key, value in data.items() if not key.startswith(_OURS)}
        if error.code == eras.URL_REQUIRED:
            passed["data"]["elicitations"] = [labelled(server, asked) for asked in eras.url_questions(passed)]
    return RpcError.of(passed)


def refusal_for(failure: NoAnswer, upstream: Upstream, *, may_have_effect: bool) -> Refusal:
    why = upstream.shown(str(failure))
    if isinstance(failure, NotSent) or not may_have_effect:
        reason = f"the request to server {upstream.server.name} failed: {why}"
        return Refusal(Code.UPSTREAM_UNAVAILABLE, reason, next_step=failure.next_step)
    return Refusal(Code.OUTCOME_UNKNOWN, f"the call was sent to server {upstream.server.name}, but {why}")
