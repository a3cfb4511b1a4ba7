import itertools
import os

from mcp_warrant.system.filenames import real_path


def test_a_path_resolves_as_it_does_for_python(tmp_path):
    (tmp_path / "folder/deep").mkdir(parents=True)
    (tmp_path / "file").touch()
    (tmp_path / "\udcff").mkdir()
    links = {"down": "folder/deep", "dangling": "missing/a", "loop": "loop", "far": tmp_path / "\udcff"}
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    names = ["", ".", "..", "folder", "deep", "file", "missing", "x" * 300, *links]
    for start, steps in itertools.product(["", "/"], itertools.product(names, repeat=3)):
        path = start + "/".join([str(tmp_path), *steps])
        assert real_path(path) == os.path.realpath(path)
