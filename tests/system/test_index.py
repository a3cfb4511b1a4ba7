import os
import random
import shutil
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from mcp_warrant.system import changes, watch
from mcp_warrant.system.changes import Stamp
from mcp_warrant.system.feed import ChangeFeed
from mcp_warrant.system.index import ProjectIndex
from mcp_warrant.system.watch import FileSearch


def keys(folder, names):
    return [name for name in names if name.endswith(".pem")]


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def below(root, paths):
    return {os.path.relpath(path, root) for path in paths}


@contextmanager
def search(roots, most_entries):
    with closing(ProjectIndex(most_entries)) as index:
        yield FileSearch(index, roots, keys)


@pytest.fixture(params=["inotify", "watches run out", "polling"])
def index(request, monkeypatch):
    if request.param == "polling":
        monkeypatch.setattr(changes.sys, "platform", "another")
    elif request.param == "watches run out":
        granted = changes.Inotify.watch
        monkeypatch.setattr(
            changes.Inotify, "watch", lambda self, path: granted(self, path) if path.count("/") % 2 else None
        )
    with closing(ProjectIndex(1000)) as opened:
        yield opened


@pytest.fixture
def watched(index, tmp_path):
    (tmp_path / "root/src").mkdir(parents=True)
    with closing(FileSearch(index, [tmp_path / "root"], keys)) as files:
        assert not files.current()
        yield tmp_path / "root", files


def test_a_file_is_known_at_once_also_in_new_folders(watched):
    root, files = watched
    (root / "src/a/b").mkdir(parents=True)
    (root / "src/a/b/site.pem").write_text("one")
    assert list(files.current()) == [str(root / "src/a/b/site.pem")]


def test_the_mapping_stays_the_same_object_until_a_wanted_file_changes(watched):
    root, files = watched
    (root / "site.pem").write_text("one")
    first = files.current()
    (root / "src/other.txt").write_text("x")
    assert files.current() is first
    (root / "site.pem").write_text("longer")
    second = files.current()
    assert (first[str(root / "site.pem")].size, second[str(root / "site.pem")].size) == (3, 6)


def test_a_change_behind_a_link_is_seen(watched, tmp_path):
    root, files = watched
    (root / "soft.pem").symlink_to(tmp_path / "target")
    (tmp_path / "twin").write_text("a")
    (root / "hard.pem").hardlink_to(tmp_path / "twin")
    files.current()
    (tmp_path / "target").write_text("now here")
    (tmp_path / "twin").write_text("abc")
    assert {Path(path).name: stamp.size for path, stamp in files.current().items()} == {"soft.pem": 8, "hard.pem": 3}


def test_a_root_that_is_made_again_is_watched_again(watched):
    root, files = watched
    for name in ("a.pem", "b.pem"):
        shutil.rmtree(root)
        root.mkdir()
        assert not files.current()
        (root / name).touch()
        assert list(files.current()) == [str(root / name)]


def test_every_reader_agrees_with_a_fresh_walk_after_any_changes(watched, index):
    root, files = watched
    feed, inner, fed = ChangeFeed(index, root), FileSearch(index, [root / "a/b"], keys), {}
    chance = random.Random(5)

    def somewhere():
        return root.joinpath(*chance.choices(["a", "b", "c.pem", "d.pem"], k=chance.randint(1, 3)))

    steps = [
        lambda: somewhere().mkdir(parents=True),
        lambda: somewhere().write_text("x" * chance.randrange(99)),
        lambda: somewhere().write_text("x" * chance.randrange(99)),
        lambda: somewhere().unlink(),
        lambda: somewhere().chmod(chance.choice([0o700, 0o755])),
        lambda: somewhere().rename(somewhere()),
        lambda: shutil.rmtree(somewhere()),
    ]
    for _ in range(400):
        for step in chance.choices(steps, k=chance.randint(1, 12)):
            with suppress(OSError):
                step()
        truth = {str(path): (path.stat().st_ino, path.stat().st_size * path.is_file()) for path in root.rglob("*.pem")}
        assert {path: (stamp.inode, stamp.size) for path, stamp in files.current().items()} == truth
        if chance.random() < 0.4:
            assert set(inner.current()) == {path for path in truth if path.startswith(f"{root}/a/b/")}
        if chance.random() < 0.4:
            fed = {path: stamp for path, stamp in (fed | feed.changes()).items() if stamp}
            stamps = {str(path): Stamp.of(str(path)) for path in root.rglob("*")}
            assert fed == feed.stamps == {path: s.identity if s.is_folder else s for path, s in stamps.items()}


def test_nothing_is_missed_when_the_kernel_drops_events(tmp_path):
    with search([tmp_path], 1000) as files:
        noise = [tmp_path / "a", tmp_path / "b"]
        for file in noise:
            file.touch()
        files.current()
        for index in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 10):
            os.utime(noise[index % 2])
        (tmp_path / "late.pem").touch()
        assert list(files.current()) == [str(tmp_path / "late.pem")]


def test_past_the_bound_the_deepest_are_left_out_and_it_says_so(tmp_path):
    for depth in range(8):
        (folder := tmp_path.joinpath(*"d" * depth)).mkdir(exist_ok=True)
        (folder / "k.pem").touch()
    with search([tmp_path], 5) as files:
        assert set(files.current()) == {str(tmp_path / name) for name in ("k.pem", "d/k.pem", "d/d/k.pem")}
        assert not files.complete
        shutil.rmtree(tmp_path / "d/d")
        assert len(files.current()) == 2
        assert files.complete


def test_links_to_folders_are_not_entered(tmp_path):
    (tmp_path / "k.pem").touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    with search([tmp_path, tmp_path / "loop"], 1000) as files:
        assert list(files.current()) == [str(tmp_path / "k.pem")]


def test_the_feed_sees_an_edit_that_keeps_size_and_time(index, tmp_path, monkeypatch):
    touch(tmp_path, "src/other", "src/a")
    file, feed = tmp_path / "src/a", ChangeFeed(index, tmp_path)
    for text in ("one", "two", "six"):
        file.write_text(text)
        os.utime(file, (2**32, 2**32))
        assert str(file) in feed.changes()
    monkeypatch.setattr(Stamp, "settled_at", lambda *_: True)
    feed.changes()
    assert feed.changes() == {}


def test_the_feed_names_every_name_of_a_written_file(index, tmp_path):
    touch(tmp_path, "root/src/a")
    feed = ChangeFeed(index, tmp_path / "root")
    feed.changes()
    os.link(tmp_path / "root/src/a", tmp_path / "root/b")
    (tmp_path / "root/b").write_text("x")
    assert feed.changes()[str(tmp_path / "root/src/a")].size == 1
    (tmp_path / "root/b").rename(tmp_path / "outside")
    (tmp_path / "outside").write_text("xx")
    assert feed.changes()[str(tmp_path / "root/src/a")].size == 2


def test_dependency_folders_are_skipped_and_count_for_nothing(index, tmp_path):
    inside = ["node_modules/p/k.pem", "env/lib/k.pem", "app/target/debug/k.pem", "app/__pycache__/d/k.pem"]
    touch(tmp_path, *inside, "env/pyvenv.cfg", "env/top.pem", "app/target/CACHEDIR.TAG", "CACHEDIR.TAG")
    touch(tmp_path, ".git/refs/heads/node_modules/x", *(f"node_modules/{number}" for number in range(30)))
    index.most_entries = 20
    feed, shallow = ChangeFeed(index, tmp_path), FileSearch(index, [tmp_path], keys)
    deep = FileSearch(index, [tmp_path], keys, dependencies=True)
    files = [path for path, stamp in feed.changes().items() if not stamp.is_folder]
    assert below(tmp_path, files) == {"CACHEDIR.TAG", ".git/refs/heads/node_modules/x"}
    assert below(tmp_path, feed.skipped) == {"node_modules", "env", "app/target", "app/__pycache__"}
    assert below(tmp_path, shallow.current()) == {"env/top.pem"}
    assert below(tmp_path, deep.current()) == {"env/top.pem", *inside}
    touch(tmp_path, "node_modules/p/late.pem")
    assert "node_modules/p/late.pem" in below(tmp_path, deep.current())
    assert (feed.complete, shallow.complete, deep.complete) == (True, True, True)


def test_a_marker_hides_a_known_folder_only_past_the_limit(index, tmp_path):
    touch(tmp_path, "src/deep/a")
    feed = ChangeFeed(index, tmp_path)
    feed.changes()
    touch(tmp_path, "src/CACHEDIR.TAG")
    (tmp_path / "src").chmod(0o700)
    feed.changes()
    (tmp_path / "src/deep/a").unlink()
    assert feed.changes()[str(tmp_path / "src/deep/a")] is None
    assert str(tmp_path / "src/deep") in ChangeFeed(index, tmp_path, tracked=lambda _: True).changes()
    index.most_entries = 10
    touch(tmp_path, *(f"data/{number}" for number in range(10)))
    feed.changes()
    assert not feed.complete
    touch(tmp_path, "data/CACHEDIR.TAG")
    feed.changes()
    assert feed.complete


def test_dependency_folders_without_a_watch_are_polled_in_turn(tmp_path, monkeypatch):
    monkeypatch.setattr(changes.sys, "platform", "another")
    monkeypatch.setattr(watch, "POLLED_AT_ONCE", 2)
    touch(tmp_path, *(f"node_modules/{number}/index.js" for number in range(5)))
    deep = FileSearch(ProjectIndex(), [tmp_path], keys, dependencies=True)
    deep.current()
    touch(tmp_path, *(f"node_modules/{number}/k.pem" for number in range(5)))
    assert [len(deep.current()) for _ in range(3)] == [1, 3, 5]
