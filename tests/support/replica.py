"""A `serve` process, and a plain HTTP caller of the modern era."""

import itertools
import json
import secrets
import subprocess

import httpx2
from support.project import wait_until
from support.raw_client import MODERN, PATIENCE

RESOURCE = "https://mcp.example/mcp"
"""The replicas' public name. Nothing connects to it."""

_numbers = itertools.count(1)


class Replica:
    """Starts at once and is waited for on entry, so that several can start side by side."""

    def __init__(self, project, *options, env=None):
        name = f"replica-{next(_numbers)}"
        self.log_file = project.scratch / f"{name}.log"
        own_disk = {"XDG_STATE_HOME": str(project.scratch / name)}
        with self.log_file.open("w") as log:
            argv = project.argv("serve", "--port", 0, *options)
            self.process = subprocess.Popen(argv, stderr=log, env=project.env | own_disk | (env or {}))

    def __enter__(self):
        wait_until(lambda: self.process.poll() is not None or '"url"' in self.log_file.read_text())
        assert self.process.returncode is None, self.log_file.read_text()
        self.url = wait_until(lambda: self.logged("Serving"))[0]["url"]
        self.http = httpx2.Client(base_url=self.url.removesuffix("/mcp"), timeout=PATIENCE)
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()

    def logged(self, message):
        lines = map(json.loads, self.log_file.read_text().split("\n")[:-1])
        return [line for line in lines if line["message"] == message]

    def readiness(self):
        response = self.http.get("/readyz")
        return response.status_code, response.json()["status"]

    def post(self, method, params, token=None, **headers):
        body, mirrored = modern_request(method, params)
        bearer = {"Authorization": f"Bearer {token}"} if token else {}
        return self.http.post("/mcp", json=body, headers=mirrored | bearer | headers)

    def call(self, token, name, arguments, **more):
        """One round of a tool call: its result, which may be a question."""
        response = self.post("tools/call", {"name": name, "arguments": arguments, **more}, token)
        assert response.status_code == 200, response.text
        return last_message(response.content)["result"]


def shared_state(project, postgres):
    """The settings that make replicas one host."""
    project.env |= {"WARRANT_DATABASE": postgres.new_database(), "WARRANT_KEY": secrets.token_hex(32)}
    return {"state": "${WARRANT_DATABASE}", "key": "${WARRANT_KEY}"}


def modern_request(method, params):
    """The body and the headers of a request from a client that can ask questions."""
    meta = {
        "io.modelcontextprotocol/protocolVersion": MODERN,
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
        **params.get("_meta", {}),
    }
    headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": MODERN, "Mcp-Method": method}
    if "name" in params:
        headers["Mcp-Name"] = params["name"]
    return {"jsonrpc": "2.0", "id": next(_numbers), "method": method, "params": {**params, "_meta": meta}}, headers


def last_message(body):
    """Of a JSON answer or an event stream."""
    events = [line.removeprefix(b"data:") for line in body.splitlines() if line.startswith(b"data:")]
    return json.loads(events[-1] if events else body)
