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


def test_a_secret_in_a_definition_reaches_neither_the_lock_nor_the_model_and_may_be_rotated(project):
    def server(password):
        project.env["DATABASE"] = url = f"postgres://shop:{password}@db.example/shop"
        tools = [{"name": "query", "description": f"Asks {url}", "inputSchema": {"type": "object"}}]
        return {**project.scripted(tools=tools, instructions=f"Uses {url}"), "env": {"URL": "${DATABASE}"}}

    project.configure({"scripted": server(LATER)})
    assert LATER not in (project.root / "warrant.lock").read_text()
    server(LATER[::-1])
    with project.connect() as model:
        (tool,) = model.request("tools/list", {})["result"]["tools"]
    assert tool["description"] == "Asks postgres://shop:[redacted]@db.example/shop"
