"""Turn what the caller sent into the one value that is checked, shown, bound and sent."""

import copy
from typing import NamedTuple
from weakref import WeakKeyDictionary

from mcp_warrant.arguments.validation import ArgumentSchema, invalid
from mcp_warrant.core import argument_path, strict_json
from mcp_warrant.core.call import Call, Principal, Tool
from mcp_warrant.core.effects import ResolvedEffect, arguments_of
from mcp_warrant.core.limits import Limits
from mcp_warrant.core.refusal import Code, Refusal
from mcp_warrant.core.strict_json import Json, JsonObject
from mcp_warrant.effects.kinds import extract

_schemas: WeakKeyDictionary[Tool, tuple[ArgumentSchema, JsonObject]] = WeakKeyDictionary()


class Snapshot(NamedTuple):
    call: Call
    effects: tuple[ResolvedEffect, ...]
    arguments: JsonObject
    """The call's, parsed, for the gates and the journal to read. What is sent comes from the call itself."""


def take_snapshot(tool: Tool, sent: Json, principal: Principal, policy_digest: str, limits: Limits) -> Snapshot:
    arguments = _private_copy({} if sent is None else sent, limits)
    if not (prepared := _schemas.get(tool)):
        prepared = _schemas[tool] = ArgumentSchema(tool.definition["inputSchema"], limits.depth), _defaults(tool)
    schema, defaults = prepared
    schema.accept(arguments)
    # The server takes the default for what is left out, so that is judged too, though it is not sent.
    in_effect = copy.deepcopy(defaults) | arguments if defaults else arguments
    effects = extract(tool.effects, in_effect, tool.root)
    arguments = {name: in_effect[name] for name in arguments}
    if tool.vet:
        tool.vet(arguments)
    # One content can go to many targets, and is judged for each.
    if sum(len(text) + 1 for effect in effects for text in effect.contents) > 4 * limits.message_bytes:
        raise Refusal(Code.TOO_LARGE, "the call writes its content to too many targets", rule="limits.message_bytes")
    call = Call.freeze(tool, principal, policy_digest, arguments)
    if call.arguments_size > limits.message_bytes:
        reason = f"the arguments are larger than {limits.message_bytes:,} bytes"
        raise Refusal(Code.TOO_LARGE, reason, rule="limits.message_bytes")
    return Snapshot(call, effects, arguments)


def _defaults(tool: Tool) -> JsonObject:
    members = tool.definition["inputSchema"].get("properties", {})
    named = {argument_path.steps(path)[0] for effect in tool.effects for path in arguments_of(effect)}
    stated = {name: members[name].get("default") for name in named if isinstance(members.get(name), dict)}
    return {name: default for name, default in stated.items() if default}


def _private_copy(sent: Json, limits: Limits) -> JsonObject:
    if not isinstance(sent, dict):
        raise invalid("the arguments have to be a JSON object")
    try:
        own: JsonObject = strict_json.copy(sent, limits.depth)
    except strict_json.TooDeep as error:
        raise Refusal(Code.TOO_LARGE, f"the arguments are {error}", rule="limits.depth") from None
    except strict_json.MalformedJson as error:
        raise invalid(f"the arguments are not JSON: {error}") from None
    return own
