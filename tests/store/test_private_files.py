import stat

import pytest

from mcp_warrant.system.files import make_private_folder, replace_file
from mcp_warrant.system.locks import FileLock


@pytest.mark.parametrize(("before", "after"), [(0o775, 0o700), (0o555, 0o500), (0o1777, 0o1777)])
def test_a_folder_is_closed_to_others_unless_it_is_shared_by_design(tmp_path, before, after):
    tmp_path.chmod(before)
    make_private_folder(tmp_path)
    assert stat.S_IMODE(tmp_path.stat().st_mode) == after


def test_a_replacement_that_fails_keeps_the_old_file_and_leaves_no_draft(tmp_path):
    file = tmp_path / "file"
    replace_file(file, b"old")
    with pytest.raises(TypeError):
        replace_file(file, "not bytes")
    assert (list(tmp_path.iterdir()), file.read_bytes()) == ([file], b"old")


def test_a_lock_has_one_holder(tmp_path):
    first, second = FileLock(tmp_path / "lock"), FileLock(tmp_path / "lock")
    assert [first.acquire(), second.acquire(), first.acquire()] == [True, False, True]
    first.release()
    assert second.acquire()
    second.release()
