from support import real_servers
from support.raw_client import YES, code


def test_the_command_takes_back_a_real_servers_move_once(project):
    project.configure({"files": real_servers.filesystem(project.root)})
    old, new = project.root / "notes.txt", project.root / "moved.txt"
    with project.connect(answer=YES) as model:
        assert code(model.call("move_file", source=str(old), destination=str(new))) is None
    assert f"Moves {old}" in model.questions[0]
    assert "Undo: possible" in model.questions[0]
    (seq,) = (entry["seq"] for entry in project.journal() if entry.get("outcome") == "ok")

    assert project.cli("undo", seq).stdout == f"removed {new}\nrestored {old}\n"
    assert (old.read_text(), new.exists()) == ("first line\nsecond line\n", False)
    again = project.cli("undo", seq)
    assert (again.returncode, "undone already" in again.stderr) == (1, True)
