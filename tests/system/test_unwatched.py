"""A large project without watches, where helper processes say which folders need a closer look."""

import os
import subprocess
import time
from contextlib import closing
from unittest import mock

import pytest

from mcp_warrant.system import feed, index, stat_pool
from mcp_warrant.system.changes import Stamp
from mcp_warrant.system.feed import ChangeFeed

CHANGES = {
    "touch -r a/b/1 ../was; printf y > a/b/1; touch -r ../was a/b/1": {"a/b/1"},
    "chmod 700 a/b/1": {"a/b/1"},
    "printf x > ../new; mv ../new a/b/1": {"a/b/1"},
    "ln a/b/1 ../twin; printf y > ../twin; rm ../twin": {"a/b/1"},
    "printf y > \"a/$(printf '\\377')\"": {"a/\udcff"},
    "ln -sfn 2 a/link": {"a/link"},
    "touch empty/new": {"empty/new"},
    "rm a/b/1": {"a/b/1"},
    "mv a/b ../b; cp -a ../b a/b": {"a/b", "a/b/1"},
    "mv a/b ../b; ln -s ../../b a/b": {"a/b", "a/b/1"},
    "for name in wide/*; do printf y > $name; done": {f"wide/{number}" for number in range(150)},
    **{f"printf y > wide/{number}": {f"wide/{number}"} for number in (0, 70, 149)},
}


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "root"
    for name in ("a/b/1", "a/\udcff", *(f"wide/{number}" for number in range(150))):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("x")
    (root / "empty").mkdir()
    (root / "a/link").symlink_to("b/1")
    while not all(Stamp.of(str(path)).is_settled for path in root.rglob("*")):
        time.sleep(0.05)
    return root


@pytest.fixture
def followed(root, monkeypatch):
    monkeypatch.setattr(index, "Inotify", mock.Mock(side_effect=OSError))
    monkeypatch.setattr(feed, "SWEPT_ALONE", 0)
    with closing(ChangeFeed(index.ProjectIndex(), root)) as opened:
        assert opened.changes()
        assert not opened.changes()
        yield opened


def changed(followed, root, command):
    subprocess.run(command, shell=True, cwd=root, check=True)
    return {os.path.relpath(path, root) for path in followed.changes()}


@pytest.mark.parametrize("command", CHANGES)
def test_each_kind_of_change_is_seen_though_an_unchanged_folder_is_not_swept(followed, root, command):
    with mock.patch.object(os, "lstat", side_effect=AssertionError):
        assert not followed.changes()
    assert changed(followed, root, command) == CHANGES[command]


def test_a_file_that_was_only_read_has_not_changed(followed, root):
    assert not changed(followed, root, "cat a/b/1 wide/* > /dev/null; ls -R > /dev/null")


def test_a_fresh_change_is_looked_at_again_until_its_stamp_would_show_the_next(followed, root):
    with mock.patch.object(Stamp, "settled_at", return_value=False):
        assert changed(followed, root, "printf y > a/b/1") == {"a/b/1"}
        assert [changed(followed, root, "true") for _ in range(3)] == [{"a/b/1"}] * 3


def test_a_helper_that_dies_hides_no_change(followed, root, caplog):
    helpers = list(followed._pool._helpers)
    helpers[-1].kill()
    helpers[-1].wait()
    assert changed(followed, root, "printf y > a/b/1; printf y > wide/1") == {"a/b/1", "wide/1"}
    assert "wide/2" in changed(followed, root, "printf y > wide/2")
    assert caplog.text.count("a helper process failed") == 1
    assert all(helper.returncode is not None for helper in helpers)


def test_an_interrupted_look_leaves_no_answer_for_the_next(followed, root):
    with mock.patch.object(stat_pool, "_receive", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        followed.changes()
    assert changed(followed, root, "printf y > a/b/1") == {"a/b/1"}


def test_the_helpers_end_with_their_input_as_when_the_host_is_killed(followed):
    assert followed._pool._helpers
    for helper in followed._pool._helpers:
        helper.stdin.close()
        assert helper.wait(30) is not None
