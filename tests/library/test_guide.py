"""Runs the programs of docs/library.md."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import StdioServerParameters
from support.raw_client import code, text
from support.sdk import Model

GUIDE = (Path(__file__).parents[2] / "docs/library.md").read_text(encoding="utf-8")
PROGRAMS = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", GUIDE, re.DOTALL))


@pytest.fixture
def folder(project):
    for name, source in PROGRAMS.items():
        project.write(name, source)
    return {"cwd": project.root, "env": project.env}


def test_every_program_of_the_guide_is_run_here():
    assert PROGRAMS.keys() == {"notes.py", "ledger.py", "attached.py", "web.py"}
    assert GUIDE.count("```python") == len(PROGRAMS)


@pytest.mark.anyio
@pytest.mark.parametrize(("program", "mode"), [("notes.py", "legacy"), ("attached.py", "auto")])
async def test_the_guides_servers(folder, program, mode):
    async with Model().connected(
        StdioServerParameters(command=sys.executable, args=[program], **folder), mode
    ) as model:
        assert await model.tool_names() == {"read_note", "propose_write", "execute_write"}
        assert code(await model.call("replace_note", title="shopping", text="plums")) == "warrant_required"
        assert text(await model.call("read_note", title="shopping")) == "pears"
        await model.write("replace_note", title="shopping", text="plums")
        assert text(await model.call("read_note", title="shopping")) == "plums"
        assert len(model.questions) == 1


def test_the_guides_plain_function_calling(folder):
    assert subprocess.run([sys.executable, "ledger.py"], **folder).returncode == 0


def test_the_guides_web_app_wants_a_token(folder):
    visit = "import web, starlette.testclient as t\nwith t.TestClient(web.app) as c: print(c.post('/mcp').status_code)"
    assert subprocess.run([sys.executable, "-c", visit], capture_output=True, text=True, **folder).stdout == "401\n"
