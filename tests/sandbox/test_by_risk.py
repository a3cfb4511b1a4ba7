"""A shell server behind the gateway: what its sandbox means for questions and refusals."""

import sys
from pathlib import Path

from sandbox.rig import site
from support.raw_client import NO, YES, code, text
from support.real_servers import commit, git

SHELL = {"command": sys.executable, "args": ["-S", str(Path(__file__).with_name("shell_server.py"))], "sandbox": True}
BY_RISK = {"approval": {"ask": "by-risk"}}


def test_a_stopped_host_is_named_and_a_yes_to_the_repeat_opens_it_for_that_call(project):
    project.configure({"sh": SHELL}, **BY_RISK)
    with site("127.0.0.2") as wanted, site("127.0.0.3") as other:
        project.write("get.sh", f"echo begun; curl -sf {wanted.url}")
        with project.connect(answer=NO) as client:
            stopped = client.call("run_command", command="sh get.sh")
            assert not client.questions
        assert (code(stopped), stopped["isError"], text(stopped).startswith("begun")) == (None, True, True)
        assert f"whether to open 127.0.0.2:{wanted.server_port} for it" in text(stopped)
        assert '"ask"' in project.cli("explain", "--json", "run_command", '{"command": "sh get.sh"}').stdout
        project.write("get.sh", f"curl -sf {wanted.url}; curl -sf {other.url}")
        with project.connect(answer=YES) as client:
            assert "a page" in text(client.call("run_command", command="sh get.sh"))
            assert "a page" not in text(client.call("run_command", command="sh ./get.sh"))
            (question,) = client.questions
    assert f"127.0.0.2:{wanted.server_port}" in question
    assert (len(wanted.seen), other.seen) == (1, [])


def test_a_command_has_its_own_tmp_and_loopback_but_not_what_lies_beside_the_project(project):
    project.configure({"sh": SHELL}, **BY_RISK)
    with project.connect(answer=NO) as client:
        assert text(client.call("run_command", command="cp notes.txt /tmp/n && wc -l < /tmp/n")) == "2\n"
        assert code(client.call("run_command", command="curl -s http://localhost:1/")) is None
        for line in ("echo a > ../beside", f"cat {project.state}/key", "curl http://other.example"):
            assert code(client.call("run_command", command=line)) == "effect_denied", line
        assert not client.questions


def test_a_command_that_a_mount_stops_is_told_why(project):
    commit(project.root, "notes.txt")
    project.configure({"sh": SHELL, "bare": SHELL | {"sandbox": False, "prefix": "bare_"}}, **BY_RISK)
    settings = (project.root / ".git/config").read_text()
    with project.connect(answer=YES) as client:
        stopped = client.call("run_command", command="git config user.name other")
        assert (stopped["isError"], "resource busy" in text(stopped)) == (True, True)
        assert text(stopped).endswith("If the task needs that, ask the user to do it by hand.")
        for tool, line in (
            ("run_command", "echo Read-only file system"),
            ("run_command", "false"),
            ("bare_run_command", "echo Read-only file system; false"),
        ):
            result = client.call(tool, command=line)
            assert (code(result), "mcp-warrant" in text(result)) == (None, False), line
    assert (project.root / ".git/config").read_text() == settings


def test_the_git_server_works_on_a_repository_of_which_the_project_is_a_subfolder(project):
    top = project.root
    project.write("app/main.py", "")
    commit(top, "notes.txt", "app")
    project.root, project.config = top / "app", top / "app/warrant.yaml"
    project.configure({"repo": {**git(top), "sandbox": True}}, **BY_RISK)
    project.write("main.py", "print()\n")
    with project.connect(answer=NO) as client:
        status = text(client.call("git_status", repo_path=str(top)))
        assert ("app/main.py" in status, "notes.txt" in status) == (True, False)
        assert code(client.call("git_add", repo_path=str(top), files=["notes.txt"])) == "effect_denied"
        assert not client.call("git_add", repo_path=str(top), files=["app/main.py"]).get("isError")
        assert "committed" in text(client.call("git_commit", repo_path=str(top), message="Print"))
        assert not client.questions


def test_a_write_that_would_vanish_with_the_sandbox_is_refused(project):
    project.env["HOME"] = str(project.root)
    project.configure({"scripted": {**project.scripted(), "sandbox": {"read": ["../scripted.script"]}}})
    with project.connect(answer=YES) as client:
        refused = client.call("store", path="essay.txt", text="work")
    assert (code(refused), "sandbox.write" in text(refused), client.questions) == ("floor", True, [])
