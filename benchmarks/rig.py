"""A reviewed project on the checkout's disk, and a client that adds little time of its own."""

import json
import os
import re
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from support.project import Project
from support.raw_client import RawClient
from support.real_servers import TOOLS_FOLDER

from benchmarks.figures import seconds
from benchmarks.rivals import FASTMCP_ENV

READ = "view", {"path": "notes.txt"}
WRITE = "note", {"text": "a short note"}


class Client(RawClient):
    """Reads on the caller's thread."""

    def _read(self):
        pass

    def next_message(self):
        return json.loads(self.process.stdout.readline())

    def run(self, tool, arguments):
        return succeeded(self.request("tools/call", {"name": tool, "arguments": arguments}))

    def latency(self, call):
        return seconds(self.run, *call)


def succeeded(response):
    """A refusal is quick, and must not pass for a call."""
    if "result" not in response or response["result"].get("isError"):
        raise RuntimeError(f"a call failed: {str(response)[:500]}")
    return response["result"]


class Rig(ExitStack):
    """Removes its folders and ends its processes on exit."""

    def folder(self):
        TOOLS_FOLDER.mkdir(exist_ok=True)  # Not /tmp, which may be memory, where a flush is free.
        return Path(self.enter_context(tempfile.TemporaryDirectory(dir=TOOLS_FOLDER)))

    def project(self, review=True, **script):
        """Under builtin:coding, with one scripted server, whose config entry is `server`."""
        project = Project(self.folder())
        project.env |= FASTMCP_ENV
        project.env.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed program has its bytecode.
        project.server = project.scripted(record=os.devnull, **script)
        configure(project, review=review)
        return project

    def gateway(self, project):
        return self.client(project, project.argv("run"))

    def client(self, project, argv):
        client = self.enter_context(Client(argv, env=project.env, stderr=subprocess.DEVNULL))
        client.tool_names()
        return client


def configure(project, **options):
    project.configure({"scripted": project.server}, policy="builtin:coding", **options)


def direct(project):
    return [project.server["command"], *project.server["args"]]


def source_text(characters):
    """ASCII that reads like code, has near misses of the secret patterns, and holds no secret."""
    line = (
        'def task_{0}(token, key="sk-{0}"):\n    return fetch(f"https://api.example/v1/{{key}}")  # AKIA, ghp_ ----\n'
    )
    return "".join(map(line.format, range(characters // len(line) + 1)))[:characters]


def memory(pid, field):
    """In bytes; 0 once the process has ended."""
    found = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0
