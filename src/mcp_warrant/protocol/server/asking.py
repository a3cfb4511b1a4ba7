"""A tool call's way to the pipeline, with the host's own question in either era."""

from collections.abc import Awaitable
from functools import partial

from mcp_warrant.core.strict_json import Json, JsonObject
from mcp_warrant.pipeline.pipeline import Pipeline
from mcp_warrant.pipeline.ports import Answer, AskOnRetry, CallContext, Dispatch, Question, Reply
from mcp_warrant.protocol.server.backend import Ask, ClientContext, ClientRequest
from mcp_warrant.protocol.wire.messages import INVALID_PARAMS, RpcError, member, text_param
from mcp_warrant.protocol.wire.peer import NoAnswer

_ELICIT = "elicitation/create"
_KEY = "approval"
_STATE_PREFIX = "ask."
_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Approve this call"}},
    "required": ["approve"],
}


def guarded_call(pipeline: Pipeline, request: ClientRequest, dispatch: Dispatch) -> Awaitable[JsonObject]:
    name, arguments = text_param(request.params, "name"), request.params.get("arguments")
    given = {} if arguments is None else arguments
    return with_question(pipeline.call_tool(name, given, caller_for(request), dispatch))


async def with_question(call: Awaitable[JsonObject]) -> JsonObject:
    """Its result; or, for a modern client, the question that it raised."""
    try:
        return await call
    except AskOnRetry as asked:
        form = {"method": _ELICIT, "params": {"mode": "form", **_form(asked.question)}}
        return input_required({_KEY: form}, _STATE_PREFIX + asked.question.ticket)


def input_required(requests: JsonObject, state: str) -> JsonObject:
    return {"resultType": "input_required", "inputRequests": requests, "requestState": state}


def unknown_state() -> RpcError:
    problem = "`requestState` is not one that is open for this request; send the request again without it"
    return RpcError(INVALID_PARAMS, problem)


def caller_for(request: ClientRequest) -> CallContext:
    client = request.client
    reply = _reply(request.params) if client.modern else None
    if not client.can_answer(_ELICIT, {}):
        return ClientContext(request.principal, conversation=client.conversation, client=client)
    ask = partial(_ask_now, request.ask) if request.ask else _ask_on_retry
    return ClientContext(request.principal, ask, reply, conversation=client.conversation, client=client)


def _reply(params: JsonObject) -> Reply | None:
    """Answers count only with our state. Its ticket is checked by the host, against the call and the principal."""
    state, answers = params.get("requestState"), member(params, "inputResponses")
    if state is None:
        return None
    if not isinstance(state, str) or not state.startswith(_STATE_PREFIX):
        raise unknown_state()
    return Reply(state.removeprefix(_STATE_PREFIX), _judge(answers[_KEY])) if _KEY in answers else None


def _form(question: Question) -> JsonObject:
    return {"message": question.message, "requestedSchema": _FORM}


async def _ask_now(ask: Ask, question: Question) -> Answer:
    try:
        return _judge(await ask(_ELICIT, _form(question)))
    except (RpcError, NoAnswer):
        return Answer.NONE


async def _ask_on_retry(question: Question) -> Answer:
    raise AskOnRetry(question)


def _judge(answer: Json) -> Answer:
    action = answer.get("action") if isinstance(answer, dict) else None
    if action == "accept" and member(answer, "content").get("approve") is True:
        return Answer.YES
    return Answer.NO if action in ("accept", "decline") else Answer.NONE
