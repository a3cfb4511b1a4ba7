"""What a result says of the files that its call left behind."""

import subprocess

import pytest
from support.bench import Person

pytestmark = pytest.mark.anyio
DONE = {"type": "text", "text": "done"}


@pytest.fixture
async def bench(unopened, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", unopened.project.env["XDG_STATE_HOME"])
    async with unopened.open(rules={"by_risk": True}, plan={"has_config": True}):
        yield unopened


async def after(bench, command):
    """The notices and the journaled outcome of a tool that declares nothing, and runs the command."""

    async def handler(_):
        subprocess.run(command, shell=True, cwd=bench.root, check=True)
        return {"content": [DONE]}

    bench.handler = handler
    first, *notices = (await bench.call("note", {"text": ""}, person=Person()))["content"]
    assert (first, {block["type"] for block in notices} - {"text"}) == (DONE, set())
    return [line for block in notices for line in block["text"].split("\n")], (await bench.journal("outcome"))[-1]


async def test_ordinary_changes_are_journaled_and_need_no_notice(bench):
    notices, outcome = await after(bench, "touch a; rm notes.txt")
    assert (notices, outcome["files"], outcome["file_count"]) == ([], [bench.path("a"), bench.path("notes.txt")], 2)


async def test_a_forbidden_file_that_it_made_is_set_aside(bench):
    (notice,), outcome = await after(bench, "touch a.pem")
    assert f"which the call created: {bench.path('a.pem')} (now {bench.project.state}" in notice
    assert (outcome["set_aside"], (bench.root / "a.pem").exists()) == ([bench.path("a.pem")], False)


@pytest.mark.parametrize(("count", "end"), [(10, "). Do not"), (12, ") and 2 more. Do not")])
async def test_a_notice_names_ten_files(bench, count, end):
    (notice,), _ = await after(bench, f"for n in $(seq {count}); do touch $n.pem; done")
    assert (notice.count(" (now "), notice.count("), /"), end in notice) == (10, 9, True)


async def test_a_change_to_the_policy_is_held_and_is_told_once(bench):
    (notice,), outcome = await after(bench, "echo >> policy.yaml")
    assert notice.startswith(f"{bench.path('policy.yaml')} changed during this call")
    assert outcome["held"] == [bench.path("policy.yaml")]


async def test_a_file_that_another_program_runs_is_pointed_out_unless_it_is_gone(bench):
    hook = ".husky/pre-commit"
    notices, _ = await after(bench, f"mkdir -p .husky/empty; touch {hook} plain")
    assert notices == [f"This call changed files that other programs run, so tell the user: {bench.path(hook)}."]
    assert (await after(bench, f"rm {hook}"))[0] == []
