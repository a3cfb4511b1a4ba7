"""HushSpec's evaluator test files: an inline policy, and the decisions expected of it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from mcp_warrant.core.strict_json import JsonObject
from mcp_warrant.policy.action import Action, Context, Decision
from mcp_warrant.policy.chain import follow
from mcp_warrant.policy.conditions import CONTEXT_NAMES
from mcp_warrant.policy.evaluation import Policy
from mcp_warrant.policy.section import Count, Many, NonEmpty, Section
from mcp_warrant.yaml_file import read_yaml

# These describe how one engine words and records a decision, not what it decides.
_NOT_COMPARED = ("reason", "rule_trace", "receipt")


def _seconds(timestamp: str) -> float:
    moment = datetime.fromisoformat(timestamp)
    if not 1 < moment.year < 9999:
        raise ValueError("the year is out of range")
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _timestamp(text: str) -> str:
    _seconds(text)
    return text


class CaseContext(Section):
    user: JsonObject | None = None
    environment: str | None = None
    deployment: JsonObject | None = None
    agent: JsonObject | None = None
    session: JsonObject | None = None
    request: JsonObject | None = None
    custom: JsonObject | None = None
    counters: dict[str, Count] | None = None
    current_time: Annotated[str, AfterValidator(_timestamp)] | None = None

    def context(self) -> Context:
        now = time.time() if self.current_time is None else _seconds(self.current_time)
        return Context(now, {name: getattr(self, name) for name in CONTEXT_NAMES}, self.counters or {})


class CaseAction(Section):
    type: NonEmpty
    target: str = ""
    content: str | None = None
    args_size: Count | None = None
    # The rest is read only by blocks and extensions that a policy can't enable here.
    origin: JsonObject | None = None
    posture: JsonObject | None = None
    url: str | None = None
    network: bool | None = None
    timeout_ms: Count | None = None


class Expectation(Section):
    decision: Literal["allow", "warn", "deny"]
    matched_rule: str | None = None
    reason: str | None = None
    rule_trace: Many[JsonObject] | None = None
    receipt: JsonObject | None = None


class Case(Section):
    description: str = ""
    action: CaseAction
    context: CaseContext | None = None
    expect: Expectation
    controls: Many[JsonObject] = ()
    tags: Many[str] = ()


class CaseFile(Section):
    hushspec_test: Literal["0.1.0", "0.2.0"]
    description: str = ""
    policy: JsonObject
    cases: Annotated[list[Case], Field(min_length=1)]


@dataclass(frozen=True)
class CaseResult:
    case: Case
    place: str
    decision: Decision

    @property
    def passed(self) -> bool:
        expected = self.case.expect
        return self.decision.verdict == expected.decision and expected.matched_rule in (None, self.decision.rule)

    @property
    def not_compared(self) -> set[str]:
        return self.case.expect.model_fields_set.intersection(_NOT_COMPARED)


def run_cases(path: Path, project: Path | None) -> Iterator[CaseResult]:
    """Without a `project`, by the specification alone; with one, as a host in that folder would judge."""
    file = read_yaml(path)
    cases = CaseFile.from_yaml(file).cases
    policy = Policy(follow(file.part("policy")), project)
    for index, case in enumerate(cases):
        action = Action(case.action.type, case.action.target, case.action.content, case.action.args_size)
        decision = policy.evaluate(action, (case.context or CaseContext()).context())
        yield CaseResult(case, file.place("cases", index), decision)
