"""Random histories of warrants, questions, hooks, halts, edits, reviews, rewinds and restarts, on a real host.

PYTHONPATH=tests python -m proof.machine --runs 500 --seed 1
"""

import argparse
import asyncio
import json
import logging
import os
import re
import tempfile
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from unittest.mock import patch

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from proof.model import BLOCKS_NOTES, BROKEN, LIFETIME, TTL, Model, Policy, Write
from support.bench import Bench, Person
from support.project import Project
from support.raw_client import code, refusal
from support.workspace import picture

from mcp_warrant.approvals.operator import OutOfDate
from mcp_warrant.config.loading import parse_config
from mcp_warrant.core.call import Principal
from mcp_warrant.fronts.hooks.floor import Floor
from mcp_warrant.fronts.hooks.front import HookFront
from mcp_warrant.pipeline.catalogs import LocalCatalog
from mcp_warrant.pipeline.pipeline import Pipeline
from mcp_warrant.pipeline.ports import Answer
from mcp_warrant.store.verification import verify_store
from mcp_warrant.system.held_files import accept
from mcp_warrant.undo.plan import Options
from mcp_warrant.undo.rewinding import Rewinder

TOOL_ACCESS = {"open": {}, "edited": {"block": ["shell"]}, BLOCKS_NOTES: {"block": ["note", "browse"]}, BROKEN: []}
ALTERATIONS = {"text": "altered", "op": "note", "principal": "thief"}
PERSONS_FILES = ("policy.yaml", "notes.txt")
HOOK_ENDINGS = {"reported": "ok", "dropped": "error", "written but not reported": "unknown"}

writes = st.builds(Write, st.sampled_from(["store", "store", "note"]), st.sampled_from("ab"), st.just("kit"))
answers = st.sampled_from([None, Answer.NO, Answer.NONE, Answer.YES])
seldom = st.sampled_from([False, False, False, True])
ages = st.integers(0, 3)


class Machine(RuleBasedStateMachine):
    def __init__(self, tally):
        super().__init__()
        self.tally, self.model = tally, Model()
        self.runner, self.scratch, self.host = asyncio.Runner(), tempfile.TemporaryDirectory(), AsyncExitStack()
        self.hooks = AsyncExitStack()
        self.bench = Bench(Project(self.scratch.name))
        self.user_state = patch.dict(os.environ, XDG_STATE_HOME=f"{self.scratch.name}/user")
        self.user_state.start()
        self.written_policy, self.held_edits, self.file_edits = self.model.policy, 0, 0
        self.bench.project.write_policy = self._write_policy
        self.bench.project.write("notes.txt", "0")
        self.texts, self.question_ids = {}, {}
        self.files_before = {}
        """By the id of each call that ran, and the entry of each rewind."""
        self.hooked, self.hook_outcomes = None, []
        """The input of the client's write that is under way, and how each earlier one has to be journaled."""
        self.bench.handler = self._write
        for name in ("store", "note"):  # So that `by-risk` brings checkpoints, and changes no question.
            self.bench.change(name, tier_is_set=True, trusted=True)
        self.restart()

    def teardown(self):
        with self.scratch, self.runner:
            self.runner.run(self.hooks.aclose())
            report = self.runner.run(verify_store(self.bench.store))
            intents, outcomes = (self.runner.run(self.bench.journal(event)) for event in ("intent", "outcome"))
            self.runner.run(self.host.aclose())
        self.user_state.stop()
        assert report.ok, report.problem
        assert [(entry["tool"], entry["arguments"]) for entry in intents if entry["server"] == "srv"] == self.bench.ran
        hook_outcomes = [entry["outcome"] for entry in outcomes if entry["server"] != "srv"]
        assert hook_outcomes == self.hook_outcomes + ["unknown"] * bool(self.hooked)

    @initialize(write=writes)
    def begin(self, write):
        self.propose(write)

    @rule(write=writes)
    def propose(self, write):
        result = self._call("propose_write", write)
        assert code(result) == self.model.propose(write)
        if code(result) is None:
            self.texts[self.model.warrants[-1]] = result["structuredContent"]["warrant"]

    @rule(write=writes, answer=answers)
    def propose_and_execute(self, write, answer):
        self.propose(write)
        self._execute(self.model.warrants[-1], answer)

    @precondition(lambda self: self.model.usable())
    @rule(age=ages, answer=answers, edits_meanwhile=seldom)
    def execute(self, age, answer, edits_meanwhile):
        self._execute(_aged(self.model.usable(), age), answer, edits_meanwhile)

    @precondition(lambda self: self.model.usable())
    @rule(age=ages, field=st.sampled_from(sorted(ALTERATIONS)))
    def execute_altered(self, age, field):
        self._execute(_aged(self.model.usable(), age), Answer.YES, **{field: ALTERATIONS[field]})

    @rule(age=ages, answer=answers)
    def execute_any(self, age, answer):
        self._execute(_aged(self.model.warrants, age), answer)

    @precondition(lambda self: self.model.pending())
    @rule(yes=st.booleans(), age=ages)
    def operator_answers(self, yes, age):
        subject, taken = _aged(self.model.pending(), age), False
        with suppress(OutOfDate):
            self.runner.run(self.bench.operator.answer(self.question_ids[subject], yes, "terminal", "pat"))
            taken = True
        assert taken == self.model.answer(subject, yes)
        self.tally["operator's answers" if taken else "operator's yeses out of date"] += 1

    @precondition(lambda self: self.model.questions)
    @rule()
    def edit_file(self):
        self._edit_file()
        self.model.edit_file()

    @rule(seconds=st.sampled_from([1, TTL // 2, TTL - 1, TTL, LIFETIME - 1, LIFETIME]))
    def wait(self, seconds):
        self.bench.clock.now += seconds
        self.model.wait(seconds)

    @rule(halt=st.sampled_from([False, False, True]))
    def halt_or_resume(self, halt):
        self.runner.run(self.bench.operator.halt("pat") if halt else self.bench.operator.resume("pat"))
        self.model.set_halted(halt)

    @rule(rules=st.sampled_from(["open", "open", *TOOL_ACCESS]))
    def edit_policy(self, rules):
        """Between calls an edit may bring an earlier policy back. During a call it always makes a new one."""
        self.held_edits += bool(self.hooked)
        self.written_policy = Policy(rules, self.held_edits if self.hooked else 0)
        self._write_policy()
        self.model.edit_policy(self.written_policy, during_a_call=bool(self.hooked))
        self.tally["policy edits held" if self.hooked else "policy edits"] += 1

    @precondition(lambda self: self.model.held)
    @rule()
    def review(self):
        file = self.bench.root / "policy.yaml"
        accept(file, file.read_bytes())
        self.model.review()
        self.tally["reviews"] += 1

    @precondition(lambda self: not self.hooked)
    @rule()
    def hook_begins(self):
        written = {"file_path": self.bench.path("hooked.txt"), "content": str(len(self.hook_outcomes))}
        answer = self._hook("PreToolUse", written)
        if refused := self.model.hook():
            assert re.search(rf"'deny'.*Refused by mcp-warrant \({refused}", str(answer))
        else:
            assert answer is None
            self.files_before[self.runner.run(self.bench.journal("intent"))[-1]["call"]] = self._files()
            self.hooked = written
        self.tally[f"hook: {refused or 'admitted'}"] += 1

    @precondition(lambda self: self.hooked)
    @rule(ending=st.sampled_from(sorted(HOOK_ENDINGS)))
    def hook_ends(self, ending):
        if ending != "dropped":
            self.bench.project.write("hooked.txt", self.hooked["content"])
        self._hook("PostToolUse" if ending == "reported" else "Stop", self.hooked)
        self.hook_outcomes.append(HOOK_ENDINGS[ending])
        self.hooked = None

    @precondition(lambda self: self.files_before and not self.hooked)
    @rule(age=ages)
    def rewind(self, age):
        call, now = _aged(list(self.files_before), age), self._files()
        entries = self.runner.run(self.bench.journal())
        seq = next(entry["seq"] for entry in entries if entry.get("call") == call)
        rewinder = Rewinder(self.bench.store, self.bench.history, self.bench.pipeline.parts.locks)
        if now != self.files_before[call]:
            self.runner.run(rewinder.carry_out(seq, Options(), "pat"))
            self.files_before[self.runner.run(self.bench.journal("undo"))[-1]["call"]] = now
            self.tally["rewinds"] += 1
        assert self._files() == self.files_before[call]

    @rule()
    def restart(self):
        self.runner.run(self.hooks.aclose())
        self.hook_outcomes += ["unknown"] * bool(self.hooked)
        self.hooked = None
        self.runner.run(self.host.aclose())
        if self.model.policy.rules == BROKEN:
            self.edit_policy("open")
        host = self.bench.open(on_disk=True, rules={"by_risk": True}, two_step=True, warrant_ttl=TTL, lifetime=LIFETIME)
        self.runner.run(self.host.enter_async_context(host))
        self.front = self.runner.run(self._open_hooks())
        self.tally["starts"] += 1

    @invariant()
    def agrees_with_the_model(self):
        assert self.bench.ran == [(write.op, self._arguments(write)) for write in self.model.ran]
        assert (self.bench.root / "notes.txt").read_text() == str(self.model.file_edits)
        pending = {approval.id for approval in self.runner.run(self.bench.operator.pending())}
        assert pending == {self.question_ids[subject] for subject in self.model.pending()}
        self.tally["steps"] += 1

    async def _write(self, admitted):
        """`note` writes a file that only a checkpoint sees. `store` leaves its own to the person."""
        self.files_before[admitted.id], text = self._files(), admitted.call.arguments()["text"]
        if admitted.call.tool.name == "note":
            self.bench.project.write(f"notes/{text}", admitted.id)
        return {"content": []}

    def _edit_file(self):
        self.file_edits += 1
        self.bench.project.write("notes.txt", str(self.file_edits))

    def _write_policy(self):
        project, policy = self.bench.project, self.written_policy
        text = json.dumps({"hushspec": "1.0.0", "rules": project.rules | {"tool_access": TOOL_ACCESS[policy.rules]}})
        project.write("policy.yaml", text + "\n" * policy.blank_lines)

    async def _open_hooks(self):
        """On the same store and files, as a resident process is."""
        parts, floor = self.bench.pipeline.parts, Floor(None)
        pipeline = Pipeline(
            replace(parts, settings=replace(parts.settings, two_step=False)), LocalCatalog(), floor.gather
        )
        config = parse_config(f"version: 1\nstate: {self.bench.project.state}", self.bench.project.config)
        return HookFront(config, await self.hooks.enter_async_context(pipeline), floor, lambda *_: ())

    def _hook(self, event, written):
        payload = {"hook_event_name": event, "session_id": "one", "cwd": str(self.bench.root)}
        payload |= {"tool_name": "Write", "tool_input": written, "tool_response": ""}
        return self.runner.run(self.front.handle(self.front.read("claude-code", payload)))

    def _files(self):
        """But for the person's own, of which the model sees whether a rewind leaves them alone."""
        return {name: state for name, state in picture(self.bench.root).items() if name not in PERSONS_FILES}

    def _execute(self, warrant, answer, edits_meanwhile=False, **alteration):
        write = replace(warrant.write, **alteration)
        person = answer and Person(answer, self._edit_file if edits_meanwhile else None)
        result = self._call("execute_write", write, person, warrant=self.texts[warrant])
        assert code(result) == self.model.execute(warrant, write, answer, edits_meanwhile, code(result))
        if question_id := refusal(result).get("approval_id"):
            self.question_ids[write, self.model.policy] = question_id
        self.tally[f"execute: {code(result) or 'ran'}"] += 1

    def _call(self, name, write, person=None, **more):
        arguments = {"mutation": {"op": write.op, "arguments": self._arguments(write)}, **more}
        return self.runner.run(self.bench.call(name, arguments, person=person, principal=Principal(write.principal)))

    def _arguments(self, write):
        return {"text": write.text} | ({"path": self.bench.path("notes.txt")} if write.op == "store" else {})


def _aged(items, age):
    return items[-1 - age % len(items)]


def explore(runs, from_seed):
    """How often each thing happened. Raises with the shortest history on which the host and the model differ."""
    tally = Counter()
    chosen = settings(
        max_examples=runs, stateful_step_count=40, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    run_state_machine_as_test(seed(from_seed)(lambda: Machine(tally)), settings=chosen)
    return tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    logging.disable()
    for what, count in sorted(explore(options.runs, options.seed).items()):
        print(f"{count:7,} {what}")
