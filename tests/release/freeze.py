"""Stores what this version writes, for later versions to open. Run once, at a release:

PYTHONPATH=tests python -m release.freeze
"""

import json
import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from release.surface import surface
from support.project import SCRIPTED_SERVER, Project
from support.raw_client import YES

RELEASES = Path(__file__).parent / "stored"
CENTURY = 100 * 365 * 86_400
NOTE = {"op": "note", "arguments": {"text": "sample"}}
LOST = {"op": "shell", "arguments": {"command": "true"}}
OVERWRITE = {"op": "store", "arguments": {"path": "notes.txt", "text": "sample"}}


def sample_project(scratch):
    """Its server is named by variables, so that no stored file depends on one machine."""
    project = Project(scratch)
    server = project.scripted(behaviour={"shell": {"crash": True}})
    project.env |= {"PYTHON": sys.executable, "SERVER": str(SCRIPTED_SERVER), "SCRIPT": server["args"][-1]}
    return project, {**server, "command": "${PYTHON}", "args": ["${SERVER}", "${SCRIPT}"]}


def write(client, mutation):
    warrant = client.call("propose_write", mutation=mutation)["structuredContent"]["warrant"]
    return warrant, client.call("execute_write", warrant=warrant, mutation=mutation)


def freeze(scratch, target):
    project, server = sample_project(scratch)
    project.configure({"sample": server}, state="../state", writes="two-step", warrant_ttl=CENTURY)
    with project.connect(answer=YES) as client:
        client.call("view", path="notes.txt")
        client.call("view", path=".env")
        spent, _ = write(client, NOTE)
        write(client, OVERWRITE)
        write(client, LOST)
    shutil.copytree(project.root, target / "project", ignore=shutil.ignore_patterns(".env"))
    (target / "export.jsonl").write_text(project.cli("log", "export").stdout)
    expected = {"spent": spent, "tools": json.loads(project.cli("tools", "--json").stdout), "log": project.journal()}
    (target / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    (target / "surface.txt").write_text("\n".join(surface()) + "\n")
    shutil.copytree(project.state, target / "state", ignore=shutil.ignore_patterns(".gitignore"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="sample-") as folder:
        freeze(folder, RELEASES / version("mcp-warrant"))
