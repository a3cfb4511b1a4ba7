"""What the decision gives back."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mcp_warrant.core.effects import Tier
from mcp_warrant.core.refusal import Code, Refusal
from mcp_warrant.policy.action import Decision, Evaluation, Verdict

TOOL = "tool"
# By the start of a rule's name, where something simpler than an edit of the policy gets the task done.
_STEPS = (
    ("self_protection", "Do not reach for it another way; if the task needs it, ask the user to do it by hand."),
    ("rules.shell_commands", "Do not reach for it another way; if the task needs it, ask the user to run it."),
    ("rules.secret_patterns", "Put a placeholder in its place, and ask the user to fill in the real value."),
)


class Finding(NamedTuple):
    gate: str
    """`tool`, or the kind of an effect."""
    target: str
    decision: Decision
    code: Code = Code.EFFECT_DENIED
    binding: bool = False
    """Not from the policy, so monitor mode does not relax it."""
    evaluation: Evaluation | None = None
    """How the policy came to it, for a receipt."""

    def refusal(self) -> Refusal:
        decision = self.decision
        place = f" (see {decision.place})" if decision.place else ""
        step = decision.next_step or next(
            (text for rule, text in _STEPS if (decision.rule or "").startswith(rule)), None
        )
        reason = f"{self.subject}: {decision.reason.rstrip('.')}{place}"
        return Refusal(self.code, reason, rule=decision.rule, next_step=step)

    def as_warning(self) -> "Finding":
        return self._replace(decision=replace(self.decision, verdict=Verdict.WARN))

    @property
    def subject(self) -> str:
        return "the command" if self.gate == "shell_command" else f"{self.gate} {self.target}"


def denial(rule: str, reason: str) -> Decision:
    return Decision(Verdict.DENY, rule, reason)


def warning(rule: str, reason: str) -> Decision:
    return Decision(Verdict.WARN, rule, reason)


class Reason(NamedTuple):
    """Why a person is asked."""

    rule: str
    text: str
    about_tool: bool = False
    """True if any call of the tool could have it. Only such reasons are covered by a grant."""

    def __str__(self) -> str:
        return f"{self.text} ({self.rule})"


class Ruling(NamedTuple):
    """Refuse if there is a denial; else ask if there are reasons; else admit."""

    tier: Tier
    findings: Sequence[Finding]
    denial: Finding | None = None
    reasons: Sequence[Reason] = ()
    unasked: str | None = None
    """Why a question was dropped."""
    overlooked: Finding | None = None
    """The first denial that monitor mode lets pass."""
    after_untrusted_text: bool = False
    """Whether the rule about untrusted text applies."""

    @property
    def writes(self) -> bool:
        return self.tier is not Tier.READ
