"""What the journal records."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

from mcp_warrant.core.effects import Tier
from mcp_warrant.core.fingerprint import Fingerprint
from mcp_warrant.core.refusal import Code
from mcp_warrant.core.strict_json import Json, JsonObject

NEVER_REPORTED = "its end was never reported"
"""The `detail` of an outcome that nobody saw."""


class Event(StrEnum):
    PROPOSAL = "proposal"
    QUESTION = "question"
    ANSWER = "answer"
    INTENT = "intent"
    OUTCOME = "outcome"
    REFUSAL = "refusal"
    WOULD_REFUSE = "would_refuse"
    GRANT = "grant"
    REVOKE = "revoke"
    UNDO = "undo"
    UNDO_END = "undo_end"
    HALT = "halt"
    RESUME = "resume"
    POSTURE = "posture"


class Outcome(StrEnum):
    OK = "ok"
    ERROR = "error"
    UNKNOWN = "unknown"


@dataclass(kw_only=True)
class Entry:
    """One line of the journal. Its free text is already scrubbed and bounded."""

    event: Event
    time: float
    """Seconds since the epoch."""
    call: str | None = None
    """Shared by the entries of one request."""
    principal: str | None = None
    conversation: str | None = None
    server: str | None = None
    tool: str | None = None
    tier: Tier | None = None
    arguments: Json = None
    gates: list[JsonObject] | None = None
    """Each gate's `gate`, `target`, `verdict` and `rule`."""
    receipts: JsonObject | None = None
    """What `policy receipts` needs, where the config asks for it."""
    warrant: Fingerprint | None = None
    approval: str | None = None
    """The id of the question or the grant."""
    approved: bool | None = None
    channel: str | None = None
    """Which channel answered: client, terminal, console or grant."""
    by: str | None = None
    """The person who answered, granted, undid or halted."""
    unasked: str | None = None
    """On an intent: why the call's question was dropped."""
    cautions: list[str] | None = None
    """On a question: the destinations that came from the running text of an earlier result."""
    outcome: Outcome | None = None
    untrusted: bool | None = None
    """On an outcome: the result may hold anybody's instructions."""
    code: Code | None = None
    rule: str | None = None
    scrubbed: int | None = None
    """How many secrets were replaced in the result."""
    files: list[str] | None = None
    """On an outcome or an undo: the first of the `file_count` paths that it changed."""
    file_count: int | None = None
    set_aside: list[str] | None = None
    """Protected or forbidden files that the call created."""
    held: list[str] | None = None
    """The host's own files that changed during the call. They wait for a person."""
    not_undoable: str | None = None
    """On a write's outcome: why an undo may not take all of it back."""
    takes_back: list[str] | None = None
    """On an undo: the `call` of each call or earlier undo."""
    kept: list[str] | None = None
    """On an undo: the paths that it was told to leave as they are."""
    detail: str | None = None

    if not TYPE_CHECKING:

        def __init__(self, **fields: Json) -> None:
            """An entry uses few of the fields, and each call makes two. So the defaults stay on the class."""
            vars(self).update(fields)

    def to_json(self) -> JsonObject:
        fields = {name: value for name, value in vars(self).items() if value is not None}
        if self.warrant is not None:
            fields["warrant"] = str(self.warrant)
        return fields
