import json
import os

import pytest
from support.project import definition
from support.raw_client import RawClient, code
from support.reviewing import command

from mcp_warrant.cli import first_server
from mcp_warrant.config.loading import load_config


@pytest.fixture
def init(project, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", project.env["XDG_STATE_HOME"])
    monkeypatch.chdir(project.root)

    def init(*options, script="notes", tools=None):
        server = project.scripted(script, tools=tools or [definition(f"list_{script}")])
        return command(project, "init", *options, "--", server["command"], *server["args"])

    return init


@pytest.fixture
def no_sandbox(monkeypatch):
    monkeypatch.setattr(first_server, "probe", lambda: "bubblewrap is not installed")


def servers(project):
    return load_config(project.config).settings.servers


def test_init_sandboxes_a_server_and_prints_an_entry_that_works(project, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", project.env["XDG_STATE_HOME"])
    server = project.scripted(tools=[definition("list_notes")], record=str(project.root / "received"))
    script = (project.scratch / "scripted.script").rename(project.root / "notes script")
    ran = command(project, "init", "--yes", "--name", "notes", "--", server["command"], *server["args"][:-1], script)
    assert ran.status == 0, ran.err
    assert "The sandbox is on" in ran.out
    assert servers(project)["notes"].sandbox is True
    entry = json.loads(ran.out[ran.out.index('{\n  "mcpServers"') :])["mcpServers"]["warrant"]
    assert os.path.isabs(entry["command"])
    with RawClient([entry["command"], *entry["args"]], env=project.env) as client:
        assert code(client.call("list_notes")) is None


def test_init_says_why_there_is_no_sandbox(project, init, no_sandbox):
    ran = init("--yes", "--name", "notes")
    assert ran.status == 0
    assert "The sandbox is OFF for notes: bubblewrap is not installed" in ran.err
    assert servers(project)["notes"].sandbox is False


def test_init_adds_to_a_config_and_keeps_what_is_there(project, init, no_sandbox):
    policy = project.write("policy.yaml", "hushspec: 1.0.0  # mine\n")
    init("--yes")
    first = project.config.read_text()
    assert init("--yes").status == 0
    assert project.config.read_text() == first
    assert init("--yes", script="mail").status == 0
    assert project.config.read_text().startswith(first)
    assert list(servers(project)) == ["scripted", "scripted-2"]
    assert policy.read_text() == "hushspec: 1.0.0  # mine\n"
    assert init("--yes", "--name", "scripted", script="other").status == 2


def test_init_accepts_nothing_unasked_and_can_be_corrected(project, init, no_sandbox):
    assert command(project, "init", "--yes", "--name", "notes", "--", "no-such-program", "a").status == 1
    assert init("--name", "notes").status == 1
    assert command(project, "tools", "--json").out == "[]\n"
    assert init("--yes", "--name", "notes").status == 0
    assert list(servers(project)) == ["notes"]
