import json

from support import real_servers
from support.project import SECRET
from support.raw_client import code, text

LATER = "fig29Meadow74Signal18"


def test_secrets_neither_reach_the_model_nor_leave_through_it(project):
    project.configure({"files": real_servers.filesystem(project.root), "scripted": project.scripted()})
    copy = project.write("copy.txt", f"on port 8080: {SECRET} {LATER}")
    with project.connect() as model:
        assert text(model.call("read_text_file", path=str(copy))) == f"on port 8080: [redacted] {LATER}"
        project.write("app/.env", f"PORT=8080\nTOKEN={LATER}\n")
        result = model.call("read_text_file", path=str(copy))
        assert result["structuredContent"] == {"content": "on port 8080: [redacted] [redacted]"}
        assert code(model.call("note", text=f"try {LATER}")) == "effect_denied"
    assert project.received() == []
    journal = project.journal()
    assert [entry["scrubbed"] for entry in journal if "scrubbed" in entry] == [2, 4]
    assert LATER not in json.dumps(journal)


def test_a_project_too_large_to_search_refuses_calls(project):
    project.configure({"scripted": project.scripted()}, limits={"project_entries": 2})
    with project.connect() as model:
        refused = model.call("note", text="hello")
    assert (code(refused), "limits.project_entries" in text(refused)) == ("tool_denied", True)
    assert project.received() == []
