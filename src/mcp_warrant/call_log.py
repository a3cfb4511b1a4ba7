"""The journal entries of one request, scrubbed and bounded."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypedDict, Unpack

from mcp_warrant.core import strict_json
from mcp_warrant.core.call import Principal, Tool
from mcp_warrant.core.effects import EffectKind, Tier
from mcp_warrant.core.fingerprint import Fingerprint, without_warrants
from mcp_warrant.core.journal import Entry, Event, Outcome
from mcp_warrant.core.refusal import Refusal
from mcp_warrant.core.strict_json import Json, JsonObject
from mcp_warrant.core.text import clip, excerpt
from mcp_warrant.decision.ruling import Finding
from mcp_warrant.policy.action import Verdict, strings_in
from mcp_warrant.secrecy.scrubber import MARK, Scrubber

_ARGUMENT_BYTES = 1024
_ARGUMENTS = 64
_NAME_CHARS = 200
_TEXT_CHARS = 1000
_GATES = 20


class _Particulars(TypedDict, total=False):
    arguments: Json
    gates: list[JsonObject] | None
    receipts: JsonObject | None
    approval: str | None
    unasked: str | None
    outcome: Outcome
    scrubbed: int | None


class CallLog:
    """Collects what is known of a request. Nothing is decided by it."""

    def __init__(
        self, principal: Principal, scrubber: Scrubber, clock: Callable[[], float], conversation: str | None = None
    ) -> None:
        self.id = os.urandom(8).hex()
        self.principal, self.scrubber, self.clock = principal, scrubber, clock
        self.conversation = conversation and excerpt(conversation, _NAME_CHARS)
        self.server: str | None = None
        self.tool: str | None = None
        self._is_registered = False
        self.tier: Tier | None = None
        self.arguments: Json = None
        self.findings: Sequence[Finding] = ()
        self.receipts: JsonObject | None = None
        self.warrant: Fingerprint | None = None
        self.approval: str | None = None
        """The question that the request met."""

    def concerns(self, tool: Tool) -> None:
        self.server, self.tier = tool.server, tool.tier
        self.tool, self._is_registered = tool.name, bool(tool.listed_as)

    def clean(self, text: str) -> str:
        return without_warrants(self.scrubber.text(text))

    def brief(self, event: Event, **fields: Unpack[_Particulars]) -> Entry:
        return Entry(
            event=event,
            time=self.clock(),
            call=self.id,
            principal=self.principal.id,
            conversation=self.conversation,
            server=self.server,
            # Until the name has led to a registration, it is the caller's text.
            tool=self.tool if self._is_registered else self.tool and self._bounded(self.tool, _NAME_CHARS),
            tier=self.tier,
            warrant=self.warrant,
            **fields,
        )

    def full(self, event: Event, **fields: Unpack[_Particulars]) -> Entry:
        fields["arguments"], fields["gates"] = self._kept_arguments(), self._kept_gates()
        fields["receipts"] = self.receipts
        return self.brief(event, **fields)

    def refusal(self, refusal: Refusal, event: Event = Event.REFUSAL) -> Entry:
        return self._with_reason(self.full(event, approval=refusal.approval_id or self.approval), refusal)

    def outcome(self, outcome: Outcome, refusal: Refusal | None = None, scrubbed: int = 0) -> Entry:
        entry = self.brief(Event.OUTCOME, outcome=outcome, scrubbed=scrubbed or None)
        return self._with_reason(entry, refusal) if refusal else entry

    def _with_reason(self, entry: Entry, refusal: Refusal) -> Entry:
        return replace(entry, code=refusal.code, rule=refusal.rule, detail=self._bounded(refusal.reason, _TEXT_CHARS))

    def _bounded(self, text: str, length: int) -> str:
        return clip(self.clean(text), length)

    def _kept_arguments(self) -> Json:
        arguments = self.arguments
        if arguments is None:
            return None
        try:
            if not isinstance(arguments, dict) or len(arguments) > _ARGUMENTS:
                return _measure(strict_json.canonical(arguments))
            return {self._bounded(name, _NAME_CHARS): self._kept(value) for name, value in arguments.items()}
        except (TypeError, ValueError, RecursionError):
            return "not JSON"

    def _kept(self, value: Json) -> Json:
        encoded = strict_json.canonical(value)
        if len(encoded) > _ARGUMENT_BYTES or encoded.count(b"[") + encoded.count(b"{") > strict_json.DEFAULT_DEPTH // 2:
            return _measure(encoded)
        return self.scrubber.text(value) if isinstance(value, str) else self.scrubber.scrub(value)[0]

    def _kept_gates(self) -> list[JsonObject] | None:
        findings = self.findings
        if len(findings) > _GATES:
            findings = sorted(findings, key=lambda finding: finding.decision.verdict is Verdict.ALLOW)[:_GATES]
        return [self._gate(finding) for finding in findings] or None

    def _gate(self, finding: Finding) -> JsonObject:
        target, decision = self._bounded(finding.target, _TEXT_CHARS), finding.decision
        # A host is in lower case by now, in which a secret would not be recognised.
        if finding.gate == EffectKind.EGRESS and self._has_secret_in(finding.target):
            target = MARK
        return {"gate": finding.gate, "target": target, "verdict": decision.verdict, "rule": decision.rule}

    def _has_secret_in(self, host: str) -> bool:
        texts = (text for text in strings_in(self.arguments) if host in text.lower())
        return any(host not in self.scrubber.text(text).lower() for text in texts)


def _measure(encoded: bytes) -> JsonObject:
    return {"size": len(encoded), "sha256": hashlib.sha256(encoded).hexdigest()}
