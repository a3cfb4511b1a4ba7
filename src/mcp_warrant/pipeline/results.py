"""The tool results and notices that the host itself gives."""

import errno
import os

from mcp_warrant.core import strict_json
from mcp_warrant.core.refusal import Refusal
from mcp_warrant.core.strict_json import JsonObject

REFUSAL_KEY = "warrant/refusal"
_MOUNT_ERRORS = tuple(map(os.strerror, (errno.EBUSY, errno.EROFS)))


def mount_notice(failure: str, way: str) -> str | None:
    """For a sandboxed call that failed. The kernel's words for a change that a mount stopped name no rule."""
    if not any(error in failure for error in _MOUNT_ERRORS):
        return None
    return (
        "mcp-warrant: its sandbox keeps .git/config, secrets, protected files and all outside the project from change. "
        f"If the task needs that, {way}."
    )


def refusal_meta(refusal: Refusal) -> JsonObject:
    fields = {"code": refusal.code.value, "rule": refusal.rule, "approval_id": refusal.approval_id}
    return {REFUSAL_KEY: {name: value for name, value in fields.items() if value is not None}}


def refusal_result(refusal: Refusal) -> JsonObject:
    return {**text_result(str(refusal)), "isError": True, "_meta": refusal_meta(refusal)}


def text_result(text: str) -> JsonObject:
    return {"content": [{"type": "text", "text": text}]}


def structured_result(value: JsonObject) -> JsonObject:
    return {**text_result(strict_json.dump(value)), "structuredContent": value}
