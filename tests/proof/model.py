"""What two-step writes should do, with countdowns in place of a store, a MAC and timestamps.

`note` is a reversible write and `store` a destructive one. A method returns the refusal's code, or None.
"""

from dataclasses import dataclass

from mcp_warrant.pipeline.ports import Answer

TTL, LIFETIME = 120, 900
BLOCKS_NOTES, BROKEN = "blocks notes", "broken"


@dataclass(frozen=True)
class Write:
    op: str
    text: str
    principal: str


@dataclass(frozen=True)
class Policy:
    rules: str
    blank_lines: int = 0
    """A policy is its bytes, so these make another one of the same rules."""


@dataclass(eq=False)
class Warrant:
    write: Write
    policy: Policy
    used: bool = False
    age: int = 0
    left: int = TTL


@dataclass
class Question:
    thinking: bool = True
    """Nobody has answered, not even with a no in the client."""
    operator_said: bool | None = None
    left: int = LIFETIME
    outdated: bool = False
    """The file has changed since it was shown."""


class Model:
    def __init__(self):
        self.halted = False
        self.policy = self._policy_in_use = Policy("open")
        self.held = None
        """The policy that landed during a call, and waits for a review."""
        self.warrants, self.ran, self.file_edits = [], [], 0
        self.questions = {}
        """By write and policy."""

    def propose(self, write):
        if barred := self._barred(write):
            return barred
        self.warrants.append(Warrant(write, self.policy))
        return None

    def execute(self, warrant, write, answer, edits_meanwhile, observed):
        if barred := self._barred(write):
            return barred
        if warrant.used:
            return "warrant_spent"
        if (warrant.write, warrant.policy) != (write, self.policy):
            # An old warrant for another call is wrong twice over, and either reason will do.
            if warrant.age >= TTL and observed == "warrant_expired":
                return observed
            warrant.used = True
            return "warrant_mismatch"
        if warrant.left <= 0:
            return "warrant_expired"
        if write.op == "store" and (refused := self._confirm((write, self.policy), answer, edits_meanwhile)):
            return refused
        warrant.used = True
        self.ran.append(write)
        return None

    def hook(self):
        """A client's own write has an undo copy, so nobody is asked."""
        return self._barred(Write("Write", "", ""))

    def usable(self):
        return [warrant for warrant in self.warrants if not warrant.used and warrant.left > 0]

    def pending(self):
        return [subject for subject, question in self.questions.items() if question.operator_said is None]

    def answer(self, subject, yes):
        """Whether the operator's answer is taken."""
        question = self.questions[subject]
        if yes and question.outdated:
            return False
        question.thinking, question.operator_said = False, yes
        return True

    def edit_file(self):
        self.file_edits += 1
        for question in self.questions.values():
            question.outdated = True

    def edit_policy(self, policy, during_a_call):
        self.policy, self.held = (self.policy, policy) if during_a_call else (policy, None)

    def review(self):
        self.policy, self.held = self.held, None

    def set_halted(self, halted):
        self.halted = halted
        if halted:
            self.questions.clear()

    def wait(self, seconds):
        for warrant in self.warrants:
            question = self.questions.get((warrant.write, warrant.policy))
            stopped = min(seconds, question.left) if question and question.thinking else 0
            warrant.left -= seconds - stopped
            warrant.age += seconds
        for question in self.questions.values():
            question.left -= seconds
        self.questions = {subject: question for subject, question in self.questions.items() if question.left > 0}

    def _follow_policy(self):
        """The first call after an edit ends the questions that were asked under the policy that it replaced."""
        if self.policy.rules != BROKEN and self.policy != self._policy_in_use:
            self.questions = {key: each for key, each in self.questions.items() if key[1] != self._policy_in_use}
            self._policy_in_use = self.policy

    def _barred(self, write):
        self._follow_policy()
        if self.halted:
            return "halted"
        if self.policy.rules == BROKEN or (self.policy.rules == BLOCKS_NOTES and write.op == "note"):
            return "tool_denied"
        return None

    def _confirm(self, subject, answer, edits_meanwhile):
        question = self.questions.pop(subject, Question())
        if question.operator_said is False:
            return "declined"
        if question.operator_said:
            return "stale" if question.outdated else None
        if changed := answer is not None and edits_meanwhile:
            self.edit_file()
        if answer is Answer.NO:
            self.questions[subject] = Question(thinking=False, outdated=changed)
            return "declined"
        if changed:
            return "stale"
        if answer is Answer.YES:
            return None
        asked_anew = question.outdated or (answer is Answer.NONE and not question.thinking)
        self.questions[subject] = Question() if asked_anew else question
        return "approval_required"
