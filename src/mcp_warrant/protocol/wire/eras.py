"""The protocol's revisions, and what has to change in a message that crosses from one to another.

Legacy revisions open with `initialize`. The modern one puts version and capabilities into every request's `_meta`.
"""

from mcp_warrant.core import strict_json
from mcp_warrant.core.strict_json import Json, JsonObject
from mcp_warrant.core.version import VERSION
from mcp_warrant.protocol.wire.messages import INTERNAL_ERROR, INVALID_PARAMS, RpcError, member

LEGACY = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MODERN = "2026-07-28"
WITH_BATCHES = "2025-03-26"

RESERVED = "io.modelcontextprotocol/"
VERSION_KEY = RESERVED + "protocolVersion"
CAPABILITIES_KEY = RESERVED + "clientCapabilities"
CLIENT_KEY = RESERVED + "clientInfo"
SERVER_KEY = RESERVED + "serverInfo"
LOG_LEVEL_KEY = RESERVED + "logLevel"
SUBSCRIPTION_KEY = RESERVED + "subscriptionId"

RESOURCE_NOT_FOUND = -32002
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022
URL_REQUIRED = -32042

LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
LIST_CHANGES = {f"notifications/{kind}/list_changed": kind for kind in ("tools", "prompts", "resources")}
TOOLS_CHANGED = "notifications/tools/list_changed"
RESOURCE_UPDATED = "notifications/resources/updated"
ASKABLE = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots"}
"""What a server may ask of a client, and the capability that it takes."""

_CACHEABLE = frozenset(
    {"server/discover", "tools/list", "prompts/list", "resources/list", "resources/templates/list", "resources/read"}
)
_BLOCK_SINCE = {"audio": "2025-03-26", "resource_link": "2025-06-18"}


def identity() -> JsonObject:
    return {"name": "mcp-warrant", "version": VERSION}


def without(value: JsonObject, *keys: str) -> JsonObject:
    return {key: item for key, item in value.items() if key not in keys}


def with_meta(value: JsonObject, meta: JsonObject) -> JsonObject:
    return {**value, "_meta": {**member(value, "_meta"), **meta}} if meta else value


def without_meta(value: JsonObject, *prefixes: str) -> JsonObject:
    if not (meta := member(value, "_meta")):
        return value
    kept = {key: item for key, item in meta.items() if not key.startswith(prefixes)}
    return {**value, "_meta": kept} if kept else without(value, "_meta")


def without_tasks(capabilities: JsonObject) -> JsonObject:
    """A task's result comes back by a request of its own, which would bypass the pipeline."""
    kept = without(capabilities, "tasks", "extensions")
    extensions = without(member(capabilities, "extensions"), RESERVED + "tasks")
    return {**kept, "extensions": extensions} if extensions else kept


def result_for(version: str, method: str, result: JsonObject) -> JsonObject:
    if version == MODERN:
        result = {"resultType": "complete", **result}
        if method in _CACHEABLE and result["resultType"] == "complete":
            return {"ttlMs": 0, **result, "cacheScope": "private"}
        return result
    if method == "tools/call":
        return _legacy_tool_result(version, result)
    if method == "tools/list":
        return {**result, "tools": [_legacy_tool(tool) for tool in result["tools"]]}
    if method == "prompts/get" and version < LEGACY[2]:
        said = [{**item, "content": _block_for(version, item["content"])} for item in result["messages"]]
        return {**result, "messages": said}
    return without(result, "ttlMs", "cacheScope") if method in _CACHEABLE else result


def _legacy_tool(tool: JsonObject) -> JsonObject:
    """Legacy structured output is an object; a client drops the whole list over a schema for anything else."""
    return tool if member(tool, "outputSchema").get("type") == "object" else without(tool, "outputSchema")


def _legacy_tool_result(version: str, result: JsonObject) -> JsonObject:
    if not isinstance(result.get("structuredContent"), dict | None):
        as_text = [text_block(strict_json.dump(result["structuredContent"]))]
        result = {**without(result, "structuredContent"), "content": result.get("content") or as_text}
    if version < LEGACY[2] and "content" in result:
        return {**result, "content": [_block_for(version, block) for block in result["content"]]}
    return result


def _block_for(version: str, block: JsonObject) -> JsonObject:
    if version >= _BLOCK_SINCE.get(block["type"], version):
        return block
    return text_block(strict_json.dump(without(block, "data")))


def text_block(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def error_for(version: str, error: RpcError) -> RpcError:
    if version != MODERN:
        return error
    if error.code == RESOURCE_NOT_FOUND:
        return RpcError.of({**error.error, "code": INVALID_PARAMS})
    if error.code == URL_REQUIRED:
        links = " ".join(str(asked.get("url")) for asked in url_questions(error.error))
        return RpcError.of({**error.error, "code": INTERNAL_ERROR, "message": f"{error} (the user must open {links})"})
    return error


def url_questions(error: JsonObject) -> list[JsonObject]:
    listed: Json = member(error, "data").get("elicitations")
    return [asked for asked in listed if isinstance(asked, dict)] if isinstance(listed, list) else []
