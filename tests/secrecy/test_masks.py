"""A mask never lands on disk unnoticed, and only what is secret is masked."""

import pytest
from support.bench import Bench, Person
from support.project import SECRET, STRING
from support.raw_client import code, refusal, text

from mcp_warrant.core.effects import Effect
from mcp_warrant.pipeline.ports import Answer

pytestmark = pytest.mark.anyio
SCHEMA = {"properties": dict.fromkeys(("path", "text", "old", "line"), STRING)}


@pytest.fixture
async def bench(project):
    bench = Bench(project)
    bench.add("put", "reversible", SCHEMA, Effect("file_write", "path", "text"))
    bench.add("edit", "reversible", SCHEMA, Effect("file_write", "path", "text", replaces="old"))
    bench.add("run", "reversible", SCHEMA, Effect("shell_command", "line"))
    bench.add("get", "read", SCHEMA, Effect("file_read", "path"))
    project.write("compose.yaml", f"password: {SECRET}\nport: 1\n")
    project.write("log.py", "HIDDEN = '[redacted]'\n")
    async with bench.open():
        project.write("policy.yaml", 'hushspec: "1.0.0"\nextends: builtin:coding\n')
        yield bench


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("put", {"path": "compose.yaml", "text": "password: [redacted]\nport: 2\n"}),
        ("put", {"path": "compose.yaml", "text": f"password: {'*' * len(SECRET)}\nport: 2\n"}),
        ("run", {"line": "cat > compose.yaml <<'END'\npassword: [redacted]\nEND"}),
    ],
)
async def test_a_write_never_swaps_a_secret_for_its_mask(bench, tool, arguments):
    assert refusal(await bench.call(tool, arguments, person=Person()))["rule"] == "masked_secret"
    assert bench.ran == []


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("put", {"path": "copy.yaml", "text": "password: [redacted]\n"}),
        ("edit", {"path": "compose.yaml", "old": "port: 1", "text": "again: [redacted]"}),
        ("run", {"line": "python -c \"open('compose.yaml', 'w').write('[redacted]')\""}),
    ],
)
async def test_a_mask_that_is_written_elsewhere_is_pointed_out(bench, tool, arguments):
    person = Person(Answer.NO)
    assert code(await bench.call(tool, arguments, person=person)) == "declined"
    assert "writes the text [redacted] itself" in person.asked[0]
    assert bench.ran == []


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("edit", {"path": "compose.yaml", "old": "port: 1", "text": "port: 2"}),
        ("put", {"path": "log.py", "text": "SHOWN = '[redacted]'\n"}),
        ("edit", {"path": "log.py", "old": "HIDDEN = '[redacted]'", "text": "SHOWN = '[redacted]'"}),
        ("run", {"line": "grep -F '[redacted]' log.py"}),
        ("put", {"path": "keys.md", "text": f"AKIA{'7' * 9}EXAMPLE, ghp_{'x' * 36} or sk-ant-api03-{'X' * 50}"}),
        ("get", {"path": ".env.test.sample"}),
    ],
)
async def test_ordinary_work_near_secrets_asks_nobody(bench, tool, arguments):
    assert code(await bench.call(tool, arguments)) is None


async def test_a_sample_key_hides_no_real_one(bench):
    keys = f"AKIA{'7' * 9}EXAMPLE AKIA{'7' * 16}"
    assert code(await bench.call("put", {"path": "keys.md", "text": keys})) == "effect_denied"
    assert await shown(bench, keys) == f"AKIA{'7' * 9}EXAMPLE [redacted]"


async def shown(bench, result):
    async def handler(_):
        return {"content": [{"type": "text", "text": result}]}

    bench.handler = handler
    return text(await bench.call("get", {"path": "log.py"}))


async def test_a_templates_values_are_no_secrets(bench):
    bench.project.write("app/.env.local.example", "A_SECRET=sample_for_tests\nB_SECRET=\n")
    bench.project.write("app/.env.local", "A_SECRET=sample_for_tests\nB_SECRET=mine_and_mine_only\n")
    (bench.root / "app/.env.sample").symlink_to(".env.local")
    assert await shown(bench, "sample_for_tests mine_and_mine_only") == "sample_for_tests [redacted]"


@pytest.mark.parametrize("path", ["compose.yaml", "copy.yaml"])
async def test_monitor_mode_does_not_relax_it(project, path):
    project.write("compose.yaml", f"password: {SECRET}\n")
    async with Bench(project).open(rules={"monitor": True}) as bench:
        bench.add("put", "reversible", SCHEMA, Effect("file_write", "path", "text"))
        result = await bench.call("put", {"path": path, "text": "password: [redacted]\n"})
    assert (refusal(result)["rule"], bench.ran) == ("masked_secret", [])
