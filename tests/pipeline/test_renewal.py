import os
import pty
import subprocess

import pytest
from support.project import SECRET
from support.raw_client import PATIENCE, code, refusal

from mcp_warrant.approvals.operator import OutOfDate
from mcp_warrant.approvals.renewal import NOT_REDRAWN, renewed
from mcp_warrant.core.limits import Limits

WRITE = {"path": "notes.txt", "text": "theirs\n"}


def test_approve_shows_a_changed_file_anew_and_asks_again_if_it_changes_meanwhile(project):
    project.configure()
    with project.connect() as model:
        question = refusal(model.call("store", **WRITE))["approval_id"]
        project.write("notes.txt", f"mine {SECRET}\n")
        keyboard, terminal = pty.openpty()
        argv = project.argv("approve", question)
        with subprocess.Popen(argv, stdin=terminal, stderr=subprocess.PIPE, text=True, env=project.env) as approve:
            first = "".join(iter(approve.stderr.readline, "Arguments:\n"))
            project.write("notes.txt", "mine again\n")
            os.write(keyboard, b"y\ny\n")
            second = approve.communicate(timeout=PATIENCE)[1]
        os.close(keyboard)
        os.close(terminal)
        assert ("out of date" in first, "-mine [redacted]\n" in first, "-mine again\n" in second) == (True, True, True)
        assert code(model.call("store", **WRITE)) is None


@pytest.mark.anyio
async def test_a_question_that_cannot_be_drawn_anew_takes_no_yes(bench):
    text = "x" * 1_100_000
    question = refusal(await bench.call("store", {**WRITE, "text": text}))["approval_id"]
    asked = await bench.operator.approval(question)
    assert text not in str(asked.watched)
    bench.project.write("notes.txt", "mine\n")
    now = await bench.operator.renewed(asked)
    assert NOT_REDRAWN in now.details
    for shown in (None, asked.basis, now.basis):
        with pytest.raises(OutOfDate):
            await bench.operator.answer(question, True, "console", "pat", shown)
    assert code(await bench.call("store", {**WRITE, "text": text})) == "approval_required"
    assert bench.ran == []


@pytest.mark.anyio
async def test_another_machine_does_not_judge_a_question_by_its_own_files(bench, monkeypatch):
    question = refusal(await bench.call("store", WRITE))["approval_id"]
    bench.project.write("notes.txt", "mine\n")
    monkeypatch.setattr("socket.gethostname", lambda: "another")
    await bench.operator.answer(question, True, "console", "pat")
    assert code(await bench.call("store", WRITE)) == "stale"
    assert bench.ran == []


@pytest.mark.anyio
@pytest.mark.parametrize(("text", "redrawn"), [("theirs\n", True), (f"{'x' * 30}wrt_{'a' * 30}\n", False)])
async def test_a_question_is_drawn_anew_only_from_text_that_may_be_kept(bench, text, redrawn):
    asked = await bench.operator.approval(refusal(await bench.call("store", {**WRITE, "text": text}))["approval_id"])
    assert renewed(asked, Limits(), lambda _: str.upper) is asked
    bench.project.write("notes.txt", "mine\n")
    now = renewed(asked, Limits(), lambda _: str.upper)
    assert ("-MINE\n+THEIRS" in now.details, NOT_REDRAWN not in now.details, bool(now.basis)) == (redrawn,) * 3
    assert now.basis != asked.basis
