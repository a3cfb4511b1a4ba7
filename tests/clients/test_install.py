import http.server
import json
import os
import subprocess
import sys
import threading
from functools import partial

import pytest
import tomlkit
from support import real_servers
from support.project import SECRET, definition
from support.raw_client import YES, RawClient, code, text
from support.reviewing import command

from mcp_warrant.clients.backup import backup_path
from mcp_warrant.clients.client_file import ClientFile
from mcp_warrant.config.loading import load_config

TOKEN = "t0ken7Of3The9Client5"


def server(project, name="notes", tool=None, **more):
    entry = project.scripted(name, tools=[definition(tool or f"list_{name}")])
    return {"command": entry["command"], "args": entry["args"], **more}


def write(file, servers, keys=("mcpServers",)):
    for key in reversed(keys):
        servers = {key: servers}
    data = {"theme": "dark", **servers}
    file.parent.mkdir(parents=True, exist_ok=True)
    commented = f"# Mine\n{tomlkit.dumps(data)}" if file.suffix == ".toml" else f"// Mine\n{json.dumps(data, indent=2)}"
    file.write_bytes(commented.replace("\n", "\r\n").encode())
    return file


def entries(file, keys=("mcpServers",)):
    return ClientFile.read(file).servers(keys)


def snapshot(project):
    files = (*project.root.rglob("*"), *project.home.rglob("*"))
    return {file: file.read_bytes() for file in files if file.is_file()}


def test_one_command_guards_three_real_servers(project):
    real_servers.commit(project.root, "notes.txt")
    servers = {"fs": real_servers.filesystem("."), "git": real_servers.git("."), "web": real_servers.fetch()}
    file = write(project.root / ".mcp.json", servers)
    installed = project.cli("install", "--yes")
    assert installed.returncode == 0, installed.stderr
    assert all(f"{name}: offers" in installed.stderr for name in servers)
    (entry,) = entries(file).values()
    pages = partial(http.server.SimpleHTTPRequestHandler, directory=project.root)
    with (
        http.server.HTTPServer(("127.0.0.1", 0), pages) as site,
        RawClient([entry["command"], *entry["args"]], answer=YES, env=project.env) as client,
    ):
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        assert "first line" in text(client.call("read_text_file", path="notes.txt"))
        assert code(client.call("read_text_file", path=".env")) == "effect_denied"
        assert code(client.call("write_file", path="notes.txt", content="changed\n")) is None
        assert len(client.questions) == 1
        assert "+changed" in text(client.call("git_diff_unstaged", repo_path="."))
        url = f"http://127.0.0.1:{site.server_port}/notes.txt"
        assert code(client.call("fetch", url=url)) == "effect_denied"
        project.write("policy.yaml", "hushspec: 1.0.0\nrules: {egress: {allow: [127.0.0.1]}}")
        assert "changed" in text(client.call("fetch", url=url))
        site.shutdown()


def test_every_client_is_found_and_restored_byte_for_byte(project):
    root, home = project.root, project.home
    places = {
        root / ".mcp.json": ("mcpServers",),
        root / ".cursor/mcp.json": ("mcpServers",),
        root / ".vscode/mcp.json": ("servers",),
        root / ".codex/config.toml": ("mcp_servers",),
        root / ".gemini/settings.json": ("mcpServers",),
        home / ".claude.json": ("projects", str(root), "mcpServers"),
        home / "Library/Application Support/Claude/claude_desktop_config.json": ("mcpServers",),
        home / ".config/Code/User/mcp.json": ("servers",),
        home / ".copilot/mcp-config.json": ("mcpServers",),
        home / ".cursor/mcp.json": ("mcpServers",),
        home / ".codex/config.toml": ("mcp_servers",),
        home / ".gemini/settings.json": ("mcpServers",),
    }
    for file, keys in places.items():
        write(file, {"notes": server(project)}, keys).chmod(0o640)
    before = snapshot(project)
    ran = command(project, "install", typed="y\ny\n")
    assert ran.status == 0
    assert list(load_config(project.config).settings.servers) == ["notes"]
    for file, keys in places.items():
        assert entries(file, keys).keys() == {"warrant"}
        assert entries(file, keys)["warrant"]["args"][-1] == str(project.config)
        assert "Mine" in file.read_text()
        assert file.stat().st_mode & 0o777 == 0o640
        assert backup_path(file).read_bytes() == before[file]
    installed = snapshot(project)
    assert command(project, "install", "--yes").status == 0
    assert snapshot(project) == installed
    assert command(project, "uninstall", "--yes").status == 0
    assert all(file.read_bytes() == before[file] for file in places)


@pytest.mark.parametrize("typed", [None, "n\n", "y\nn\n"])
def test_the_change_is_shown_first_and_a_no_writes_nothing(project, typed):
    write(project.root / ".mcp.json", {"notes": server(project)})
    before = snapshot(project)
    ran = command(project, "install", typed=typed)
    assert ran.status == 1
    assert '"warrant": {' in ran.out
    assert ("starting" in ran.err) == (typed == "y\nn\n")
    assert snapshot(project) == before


def test_nothing_is_written_if_any_file_does_not_parse(project):
    write(project.root / ".mcp.json", {"notes": server(project)})
    project.write(".cursor/mcp.json", '{\n"mcpServers": {')
    before = snapshot(project)
    ran = command(project, "install", "--yes")
    assert (ran.status, snapshot(project)) == (2, before)
    assert "mcp.json:2: " in ran.err
    assert command(project, "install", "--yes", "--client", "claude-code").status == 0


def test_placeholders_stay_text_and_literal_secrets_reach_no_new_file(project, monkeypatch):
    monkeypatch.setenv("NOTES_KEY", SECRET)
    notes = server(project, env={"KEY": "${env:NOTES_KEY}", "API_TOKEN": TOKEN})
    check = f'test "$KEY" = "$(cut -d= -f2 .env)" && test ${{#API_TOKEN}} = {len(TOKEN)} && exec "$0" "$@"'
    notes |= {"command": "sh", "args": ["-c", check, notes["command"], *notes["args"]]}
    file = write(project.home / ".cursor/mcp.json", {"notes": notes})
    ran = command(project, "install", "--yes")
    assert ran.status == 0, ran.err
    assert entries(file)["warrant"]["env"] == {"NOTES_API_TOKEN": TOKEN, "NOTES_KEY": "${env:NOTES_KEY}"}
    assert "${env:NOTES_KEY}" in project.config.read_text()
    assert {path for path, data in snapshot(project).items() if TOKEN.encode() in data} == {file, backup_path(file)}
    assert [path.name for path, data in snapshot(project).items() if SECRET.encode() in data] == [".env"]
    assert backup_path(file).stat().st_mode & 0o777 == 0o600
    assert TOKEN not in ran.out + ran.err + command(project, "uninstall", "--yes").out


def test_servers_that_cannot_be_guarded_stay_and_colliding_names_get_a_prefix(project):
    left = {
        "broken": {"command": "no-such-program"},
        "old": {"type": "sse", "url": "https://old.example"},
        "off": server(project, "off", disabled=True),
    }
    working = {"notes": server(project, tool="search"), "my mail": server(project, "mail", tool="search")}
    file = write(project.root / ".mcp.json", left | working)
    ran = command(project, "install", "--yes")
    assert ran.status == 1
    assert ran.err.count("stays unguarded") == 2
    assert {name: entry for name, entry in entries(file).items() if name != "warrant"} == left
    listed = [tool["listed_as"] for tool in json.loads(command(project, "tools", "--json").out)]
    assert listed == ["search", "my_mail_search"]


@pytest.mark.parametrize(("name", "keys"), [(".mcp.json", ("mcpServers",)), (".codex/config.toml", ("mcp_servers",))])
def test_later_edits_survive_a_second_install_and_uninstall(project, name, keys):
    notes, mail = server(project), server(project, "mail", env={"MAIL_TOKEN": TOKEN})
    file = write(project.root / name, {"notes": notes}, keys)
    command(project, "install", "--yes")
    file.write_bytes(ClientFile.read(file).with_entry(keys, "mail", mail).text.encode())
    assert command(project, "install", "--yes").status == 0
    assert entries(file, keys).keys() == {"warrant"}
    file.write_bytes(file.read_bytes().replace(b"dark", b"light"))
    assert command(project, "uninstall", "--yes").status == 0
    assert entries(file, keys) == {"notes": notes, "mail": mail}
    assert "light" in file.read_text()
    assert "Mine" in file.read_text()


def test_uninstall_leaves_an_entry_that_it_has_no_backup_for(project):
    file = write(project.root / ".mcp.json", {"warrant": {"command": "mcp-warrant", "args": ["run"]}})
    assert command(project, "uninstall", "--yes").status == 1
    assert "warrant" in entries(file)


def test_install_offers_shell_completion_and_it_completes(project):
    write(project.root / ".mcp.json", {"notes": server(project)})
    assert "--install-completion" in command(project, "install", "--yes").out
    request = {"_MCP_WARRANT_COMPLETE": "complete_bash", "COMP_WORDS": "mcp-warrant unin", "COMP_CWORD": "1"}
    completed = subprocess.run([sys.executable, "-m", "mcp_warrant"], env=os.environ | request, capture_output=True)
    assert completed.stdout.split() == [b"uninstall"]


def test_uninstall_leaves_another_project_guarded(project, monkeypatch):
    (other := project.scratch / "other").mkdir()
    tables = [("projects", str(folder), "mcpServers") for folder in (project.root, other)]
    scopes = {folder: {"mcpServers": {"notes": server(project)}} for _, folder, _ in tables}
    file = write(project.home / ".claude.json", scopes, ["projects"])
    monkeypatch.chdir(other)
    command(project, "install", "--yes")
    monkeypatch.chdir(project.root)
    command(project, "uninstall", "--yes")
    assert [list(entries(file, keys)) for keys in tables] == [["notes"], ["warrant"]]
    monkeypatch.chdir(other)
    command(project, "uninstall", "--yes")
    assert [list(entries(file, keys)) for keys in tables] == [["notes"], ["notes"]]
    assert not backup_path(file).exists()
