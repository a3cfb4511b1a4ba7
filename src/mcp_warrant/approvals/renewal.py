"""Drawing an open question anew, in the operator's process, when its files have changed since it was asked."""

import socket
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import TypeAlias

from mcp_warrant.approvals.wording import Details, block
from mcp_warrant.core.call import Tool
from mcp_warrant.core.effects import FILE_KINDS, Effect, EffectKind, ResolvedEffect
from mcp_warrant.core.limits import Limits
from mcp_warrant.core.records import Approval
from mcp_warrant.core.strict_json import JsonObject
from mcp_warrant.effects import file_preview
from mcp_warrant.effects.file_state import COMPARED_BYTES
from mcp_warrant.effects.files import written_files
from mcp_warrant.effects.preview import Preview, assembled

Clean: TypeAlias = Callable[[str], str]
CleanerOf: TypeAlias = Callable[[Approval], Clean | None]
"""None if this process can't know the secrets that the question's host knows. It may block."""

NOT_REDRAWN = "What the call would do now can't be drawn here. Have the agent repeat the call, which asks anew."


def watched(
    tool: Tool, effects: Sequence[ResolvedEffect], shown: Preview, limits: Limits, clean: Clean
) -> JsonObject | None:
    """What a question keeps of the files that it shows. It holds no secret, and no content past the compared size."""
    writes = written_files(effects)
    if not writes or any(clean(write.target) != write.target for write in writes):
        return None
    texts = [text for write in writes for text in (*write.contents, *write.replaced)]
    only_files = not tool.preview and all(effect.kind in {*FILE_KINDS, EffectKind.EGRESS} for effect in effects)
    redraws = only_files and sum(map(len, texts)) <= COMPARED_BYTES and all(clean(text) == text for text in texts)
    return {
        "machine": socket.gethostname(),
        "writes": [_stored(write if redraws else write._replace(contents=(), replaced=())) for write in writes],
        "state": shown.basis if only_files else _drawn(writes, limits).basis,
        "redraws": redraws,
    }


def renewed(approval: Approval, limits: Limits, cleaner_of: CleanerOf) -> Approval:
    """The same question, as its files are now. It has no basis, and so takes no yes, if that can't be shown.

    Only the machine that asked has the files. Elsewhere, a change comes to light when the call is admitted.
    """
    kept = approval.watched
    if kept is None or kept["machine"] != socket.gethostname():
        return approval
    now = _drawn([_effect(**write) for write in kept["writes"]], limits)
    if now.basis == kept["state"]:
        return approval
    clean = cleaner_of(approval) if kept["redraws"] else None
    details = Details.of(approval.details)._replace(preview=block(now.text, clean) if clean else NOT_REDRAWN)
    return replace(approval, details=str(details), basis=now.basis if clean else "")


def _drawn(writes: Sequence[ResolvedEffect], limits: Limits) -> Preview:
    return assembled(None, list(file_preview.sections(writes, limits)))


def _stored(write: ResolvedEffect) -> JsonObject:
    return write._asdict() | {"effect": asdict(write.effect)}


def _effect(
    kind: str, target: str, effect: JsonObject, contents: list[str], replaced: list[str], **_: object
) -> ResolvedEffect:
    return ResolvedEffect(EffectKind(kind), target, Effect(**effect), tuple(contents), tuple(replaced))
