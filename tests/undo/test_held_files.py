"""A change to the policy, the config or the lock that lands during a call waits for a person."""

import errno
import json
from pathlib import Path
from unittest.mock import Mock

import pytest
from support.project import wait_until
from support.raw_client import code

from mcp_warrant.config.files import read_text, save
from mcp_warrant.core.errors import ConfigError
from mcp_warrant.system.held_files import CallWatch, accept, exists_in_force

LOOSE = json.dumps({"hushspec": "1.0.0", "name": "loose"})


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "user"))
    (file := tmp_path / "policy.yaml").write_text("strict")
    return file


@pytest.fixture(params=[True, False], ids=["durable", "in memory"])
def watch(request, file):
    watch = CallWatch(durable=request.param, is_personal=True)
    yield watch
    watch.close()


def during_a_call(watch, file, change):
    watch.begin([file])
    change()
    assert read_text(file) == "strict"
    return watch.end()


@pytest.mark.parametrize("change", [lambda file: file.write_text("loose!"), lambda file: file.unlink()])
def test_it_is_held_until_a_person_accepts_it(watch, file, change):
    assert during_a_call(watch, file, lambda: change(file)) == [str(file)]
    assert during_a_call(watch, file, lambda: None) == []
    assert during_a_call(watch, file, lambda: file.write_text("looser")) == [str(file)]
    assert (read_text(file), exists_in_force(file)) == ("strict", True)
    with pytest.raises(ConfigError, match="review"):
        save(file, b"edited")
    accept(file, b"looser")
    assert read_text(file) == "looser"


def test_putting_it_back_or_editing_it_between_calls_ends_the_hold(watch, file):
    during_a_call(watch, file, lambda: file.write_text("loose"))
    assert during_a_call(watch, file, lambda: file.write_text("strict")) == []
    file.write_text("mine")
    assert read_text(file) == "mine"


def test_what_the_person_saves_during_a_call_holds_but_only_then(watch, file):
    watch.begin([file])
    save(file, b"allowed")
    assert (read_text(file), watch.end()) == ("allowed", [])
    file.write_text("strict")
    assert during_a_call(watch, file, lambda: file.write_text("allowed")) == [str(file)]


@pytest.mark.parametrize("written", ["anything", "strict"], ids=["new", "as before the call"])
def test_a_call_cannot_take_back_what_the_person_saved_while_it_ran(watch, file, written):
    watch.begin([file])
    save(file, b"stricter")
    file.write_text(written)
    assert read_text(file) == "stricter"
    assert (watch.end(), read_text(file)) == ([str(file)], "stricter")


def test_an_old_hold_does_not_outlast_a_review(watch, file):
    during_a_call(watch, file, lambda: file.write_text("mine"))
    accept(file, b"mine")
    watch.begin([file])
    save(file, b"stricter")
    file.write_text("mine")
    assert read_text(file) == "stricter"
    assert (watch.end(), read_text(file)) == ([str(file)], "stricter")


def test_an_outdated_record_that_cannot_be_removed_does_not_count(watch, file, monkeypatch):
    during_a_call(watch, file, lambda: file.write_text("loose"))
    accept(file, b"loose")
    file.write_text("strict")
    with monkeypatch.context() as read_only:
        read_only.setattr(Path, "unlink", Mock(side_effect=OSError(errno.EROFS, "read-only")))
        watch.begin([file])
    assert (read_text(file), watch.end()) == ("strict", [])
    assert during_a_call(watch, file, lambda: file.write_text("loose")) == [str(file)]


@pytest.mark.parametrize("killed", [False, True])
def test_a_gateway_keeps_to_its_rules_across_a_restart_until_a_review(project, killed):
    release, secret = project.scratch / "release", {"path": str(project.write("a.pem", "plain"))}
    project.configure({"scripted": project.scripted(behaviour={"note": {"until": str(release)}})})
    elsewhere = json.loads(project.config.read_text()) | {"state": "../other", "mode": "monitor"}
    with project.connect() as client:
        request = client.begin("tools/call", {"name": "note", "arguments": {"text": "swap"}})
        wait_until(project.received)
        project.write("policy.yaml", LOOSE)
        project.write("warrant.yaml", json.dumps(elsewhere))
        (project.root / "warrant.lock").unlink()
        assert code(client.call("view", **secret)) == "effect_denied"
        if killed:
            client.process.kill()
        release.touch()
        if not killed:
            assert "mcp-warrant review" in client.response(request)["result"]["content"][-1]["text"]
    with project.connect() as client:
        assert (code(client.call("view", **secret)), code(client.call("view", path="notes.txt"))) == (
            "effect_denied",
            None,
        )
        if not killed:
            assert [len(entry["held"]) for entry in project.journal() if "held" in entry] == [3]
            shown = project.cli("review", typed="n\n")
            assert (shown.returncode, f"+{LOOSE}" in shown.stderr) == (1, True)
            assert project.cli("review", "--yes").returncode == 0
            assert code(client.call("view", **secret)) is None
