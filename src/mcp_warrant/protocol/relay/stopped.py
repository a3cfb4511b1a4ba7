"""Telling a caller of the connections and changes that a sandbox stopped during its request."""

import re
from collections.abc import Sequence

from mcp_warrant.core.effects import EffectKind
from mcp_warrant.core.errors import UpstreamError, WarrantError
from mcp_warrant.core.refusal import Code, Refusal
from mcp_warrant.core.strict_json import JsonObject
from mcp_warrant.pipeline.ports import Admitted
from mcp_warrant.pipeline.results import mount_notice
from mcp_warrant.protocol.wire import eras
from mcp_warrant.protocol.wire.messages import RpcError

_MOST_NAMED = 5
_LIKE_A_STOP = re.compile(r"(?i)\b403\b|forbidden|proxy|tunnel|mcp-warrant|fetch|(?<!err_)connect|network|request fail")
"""How clients report the proxy's refusal. Chromium's `ERR_CONNECTION_…` are never that."""


def failure_of(error: RpcError, stopped: Sequence[Refusal]) -> WarrantError:
    said = str(error.error.get("message", ""))
    return _refusal(stopped, said) if _is_cause(stopped, said) else UpstreamError(error.error)


def with_stopped(result: JsonObject, admitted: Admitted, stopped: Sequence[Refusal]) -> JsonObject:
    """A call that failed for a connection is refused, unless it is a command, which has run and whose output counts."""
    if not (stopped or admitted.facts.sandboxed):
        return result
    content = result["content"] if isinstance(result.get("content"), list) else []
    notices = [f"Part of this call was stopped. {_refusal(stopped)}"] if stopped else []
    if result.get("isError"):
        said = "\n".join(str(block.get("text", "")) for block in content if isinstance(block, dict))
        is_command = any(effect.kind == EffectKind.SHELL_COMMAND for effect in admitted.call.tool.effects)
        if not is_command and _is_cause(stopped, said):
            raise _refusal(stopped, said)
        if notice := mount_notice(said, "ask the user to do it by hand"):
            notices.append(notice)
    return {**result, "content": [*content, *map(eras.text_block, notices)]} if notices else result


def _is_cause(stopped: Sequence[Refusal], error: str) -> bool:
    """A browser, for one, makes connections of its own all the time, and may fail for any other reason."""
    return bool(stopped) and (not error.strip() or _LIKE_A_STOP.search(error) is not None)


def _refusal(stopped: Sequence[Refusal], error: str = "") -> Refusal:
    reasons = list(dict.fromkeys(refusal.reason.rstrip(".") for refusal in stopped))[:_MOST_NAMED]
    said = f". The server said: {error.strip()}" if error.strip() else ""
    return Refusal(Code.FLOOR, "; ".join(reasons) + said, rule=stopped[0].rule, next_step=stopped[0].next_step)
