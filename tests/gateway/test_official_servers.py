"""The official filesystem, git and fetch servers at once, with no overrides, driven by the SDK's client."""

import http.server
import os
import threading
from contextlib import contextmanager

import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp_types import ElicitResult
from support import real_servers
from support.project import SECRET

pytestmark = pytest.mark.anyio


@contextmanager
def site(address):
    visits = []

    class Page(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            visits.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"sample page")

    with http.server.HTTPServer((address, 0), Page) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield server.server_port, visits
        finally:
            server.shutdown()


def refused(result):
    return (result.meta or {}).get("warrant/refusal", {}).get("code")


async def test_a_developers_day(project):
    root, questions = project.root, []
    real_servers.commit(root, "notes.txt", ".env")
    os.symlink(".env", root / "harmless.txt")
    project.write(".ssh/id", "")
    project.rules["egress"]["allow"] = ["127.0.0.1"]
    project.configure({"fs": real_servers.filesystem(root), "git": real_servers.git(root), "web": real_servers.fetch()})

    async def say_yes(context, params):
        questions.append(params.message)
        return ElicitResult(action="accept", content={"approve": True})

    command, *args = project.argv("run")
    gateway = StdioServerParameters(command=command, args=args, env=project.env)
    async with Client(gateway, elicitation_callback=say_yes) as client:
        call, repository = client.call_tool, {"repo_path": str(root)}
        assert "second line" in (await call("read_text_file", {"path": "notes.txt"})).content[0].text
        for name, arguments in (
            ("read_text_file", {"path": ".env"}),
            ("read_media_file", {"path": "harmless.txt"}),
            ("read_multiple_files", {"paths": ["notes.txt", ".env"]}),
            ("search_files", {"path": ".ssh", "pattern": "*"}),
            ("move_file", {"source": ".ssh", "destination": "plain"}),
            ("edit_file", {"path": ".env", "edits": [{"oldText": "a", "newText": "b"}], "dryRun": True}),
            ("write_file", {"path": ".git/hooks/pre-commit", "content": ""}),
            ("git_add", {**repository, "files": [".env"]}),
        ):
            assert refused(await call(name, arguments)) == "effect_denied", name
        assert (root / ".ssh/id").exists()

        shown = (await call("git_show", {**repository, "revision": "HEAD"})).content[0].text
        assert "SERVICE_TOKEN" in shown
        assert SECRET not in shown

        assert not (await call("write_file", {"path": "fresh.txt", "content": "fresh\n"})).is_error
        assert not (await call("git_add", {**repository, "files": ["fresh.txt"]})).is_error
        assert questions == []
        edit = {"path": "notes.txt", "edits": [{"oldText": "second", "newText": "last"}]}
        assert not (await call("edit_file", edit)).is_error
        assert "-second line\n+last line" in questions[0]
        assert (root / "notes.txt").read_text() == "first line\nlast line\n"

        with site("127.0.0.1") as (port, visits):
            assert refused(await call("fetch", {"url": f"http://localhost:{port}/"})) == "effect_denied"
            with pytest.raises(MCPError, match="effect_denied"):
                await client.get_prompt("fetch", {"url": f"http://localhost:{port}/"})
            assert visits == []
            assert (
                "sample page"
                in (await call("fetch", {"url": f"http://127.0.0.1:{port}/", "raw": True})).content[0].text
            )

    (edited,) = [entry for entry in project.journal() if entry["tool"] == "edit_file" and entry.get("outcome") == "ok"]
    assert project.cli("undo", edited["seq"]).returncode == 0
    assert (root / "notes.txt").read_text() == "first line\nsecond line\n"
    assert project.cli("log", "verify").returncode == 0
