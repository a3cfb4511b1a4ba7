"""Collecting what the decision reads: facts from the file system, and state from the store."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import jsonschema_rs

from mcp_warrant.approvals.questions import said_no
from mcp_warrant.arguments.validation import explain, quotable
from mcp_warrant.core.call import Tool
from mcp_warrant.core.effects import WRITING_KINDS, EffectKind
from mcp_warrant.core.limits import Limits
from mcp_warrant.core.refusal import Code
from mcp_warrant.core.strict_json import JsonObject
from mcp_warrant.decision.facts import Conversation, Facts, Reach, State
from mcp_warrant.decision.ruling import TOOL, Finding, denial, warning
from mcp_warrant.effects.kinds import gather_effects
from mcp_warrant.pipeline.posture import Account
from mcp_warrant.pipeline.snapshot import Snapshot
from mcp_warrant.policy.action import strings_in
from mcp_warrant.policy.active import Rules
from mcp_warrant.policy.evaluation import Counter
from mcp_warrant.registry.schemas import compile_schema
from mcp_warrant.secrecy.masks import masks_written
from mcp_warrant.secrecy.scrubber import MARK, Scrubber
from mcp_warrant.store.transaction import Transaction
from mcp_warrant.untrusted.destinations import sends_elsewhere


def gather(snapshot: Snapshot, scrubber: Scrubber, limits: Limits, forbidden: Collection[str]) -> Facts:
    """It blocks, for as long as listing the folders that the call moves or deletes takes."""
    facts = gather_effects(snapshot.effects, snapshot.call.tool, limits, forbidden)
    facts.findings[:0] = _about_arguments(snapshot.call.tool, snapshot.arguments, scrubber)
    facts.sent = _sent_text(snapshot)
    if snapshot.call.tool.may_write and facts.reach is not Reach.NOTHING:
        facts.findings += _about_masks(snapshot, facts, scrubber)
    if facts.reach is Reach.FILES and sends_elsewhere(snapshot.arguments, snapshot.call.tool.effects):
        facts.reaches.add(Reach.OUTSIDE)
    return facts


def _about_arguments(tool: Tool, arguments: JsonObject, scrubber: Scrubber) -> Iterator[Finding]:
    name = tool.qualified_name
    if problem := _unmet(tool, "only_if", arguments):
        outside = denial("only_if", f"the arguments are outside what the operator allows: {problem}")
        yield Finding(TOOL, name, outside, Code.TOOL_DENIED)
    if problem := _unmet(tool, "ask_unless", arguments):
        yield Finding(TOOL, name, warning("ask_unless", problem), Code.TOOL_DENIED)
    if scrubber.gap:
        unsafe = denial("scrubbing", f"secrets could not be kept out of its result, since {scrubber.gap}")
        yield Finding(TOOL, name, unsafe, Code.TOOL_DENIED, binding=True)
    if (place := scrubber.find_known(arguments)) is not None:
        yield Finding(
            TOOL, name, denial("known_secret", f"{quotable(place)} holds the value of a secret"), binding=True
        )


def _about_masks(snapshot: Snapshot, facts: Facts, scrubber: Scrubber) -> Iterator[Finding]:
    lost, written = masks_written(list(strings_in(snapshot.arguments)), snapshot.effects, facts.changes, scrubber)
    if lost:
        reason = (
            "the file holds a secret that was shown to you masked, and this would put the mask in its place; "
            "edit only the other lines, and leave the masked value out of both the old and the new text"
        )
        yield Finding(EffectKind.FILE_WRITE, lost, denial("masked_secret", reason), binding=True)
    elif written:
        reason = f"it writes the text {MARK} itself, not the secret that this may stand for"
        yield Finding(TOOL, snapshot.call.tool.qualified_name, warning("masked_secret", reason), binding=True)


def _unmet(tool: Tool, condition: str, arguments: JsonObject) -> str | None:
    if getattr(tool, condition) is None:
        return None
    return next(map(explain, _validator(tool, condition).iter_errors(arguments)), None)


@lru_cache(1024)
def _validator(tool: Tool, condition: str) -> jsonschema_rs.Validator:
    return compile_schema(getattr(tool, condition))


def _sent_text(snapshot: Snapshot) -> str:
    """All the text but what goes into files, which is judged together with its path."""
    written = [effect for effect in snapshot.effects if effect.kind in WRITING_KINDS]
    unclaimed = {text: True for effect in written for text in (*effect.contents, *effect.replaced)}
    # Each is left out once, so that a copy in another argument is still scanned.
    return "\n".join([text for text in strings_in(snapshot.arguments) if not unclaimed.pop(text, False)])


class StoredState(NamedTuple):
    """The part of the store that bears on one call."""

    snapshot: Snapshot
    counters: Mapping[str, Counter]
    """The policies', and the tool's rate limit."""
    account: Account | None
    conversation: Callable[[Transaction, float], Conversation] | None = None
    """Reads it, where it could change the ruling."""

    @classmethod
    def of(cls, snapshot: Snapshot, facts: Facts, rules: Rules) -> "StoredState":
        tool = snapshot.call.tool
        own = {tool.qualified_name: Counter("calls", tool.rate.per, (tool.rate.calls,))} if tool.rate else {}
        return cls(snapshot, {**rules.counters, **own}, Account.of(snapshot, facts, rules))

    @property
    def is_empty(self) -> bool:
        return not (self.counters or self.account or self.conversation or self.snapshot.call.tool.may_write)

    def read(self, transaction: Transaction, now: float) -> State:
        call = self.snapshot.call
        counts = self._counts(transaction, now)
        conversation = self.conversation(transaction, now) if self.conversation else Conversation()
        state = State(counts, conversation=conversation)
        if call.tool.may_write and transaction.has_history(call.repeat_key, call.key):
            state = State(counts, transaction.in_doubt(call.repeat_key), said_no(transaction, call, now), conversation)
        return self.account.added_to(state, transaction, now) if self.account else state

    def count_call(self, transaction: Transaction, judged: State, writes: bool, now: float) -> bool:
        """Counts the call. False if other calls have meanwhile taken a counter across a threshold."""
        for name, count in self._counts(transaction, now).items():
            if any((count >= each) != (judged.counts[name] >= each) for each in self.counters[name].thresholds):
                return False
        subjects = {"calls", *["writes"] * writes, *(effect.kind for effect in self.snapshot.effects)}
        for name, counter in self.counters.items():
            if counter.subject in subjects:
                transaction.note_use(self.snapshot.call.principal.id, name, now, counter.seconds)
        return True

    def _counts(self, transaction: Transaction, now: float) -> dict[str, int]:
        principal, counters = self.snapshot.call.principal.id, sorted(self.counters.items())  # One order of locking.
        return {name: transaction.count_uses(principal, name, now - counter.seconds) for name, counter in counters}
