"""A JSON-RPC client over a child's pipes, for saying what the SDK's client would not."""

import itertools
import json
import queue
import subprocess
import threading

LEGACY, MODERN = "2025-11-25", "2026-07-28"
YES = {"action": "accept", "content": {"approve": True}}
NO = {"action": "decline"}
PATIENCE = 60


def refusal(result):
    return result.get("_meta", {}).get("warrant/refusal", {})


def code(result):
    """The refusal's code, or None for a call that ran."""
    return refusal(result).get("code")


def text(result):
    return "\n".join(block.get("text", "") for block in result["content"])


class RawClient:
    """`answer` is the reply to each question, or a function of its message. Without one, the client can't ask."""

    def __init__(self, argv, *, era=LEGACY, answer=None, env=None, stderr=None):
        self.era, self.answer = era, answer
        self.capabilities = {"elicitation": {}} if answer else {}
        self.questions, self.notifications = [], []
        self._ids, self._inbox, self._responses = itertools.count(1), queue.Queue(), {}
        self.process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr, env=env)
        threading.Thread(target=self._read, daemon=True).start()
        if era != MODERN:
            hello = {"protocolVersion": era, "capabilities": self.capabilities}
            self.greeting = self.request("initialize", {**hello, "clientInfo": {"name": "raw", "version": "0"}})
            self.send(method="notifications/initialized")

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                self._inbox.put(line)
        self._inbox.put(None)

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def next_message(self):
        line = self._inbox.get(timeout=PATIENCE)
        if line is None:
            raise EOFError("the server's output ended")
        return json.loads(line)

    def begin(self, method, params=None):
        params, request_id = dict(params or {}), next(self._ids)
        if self.era == MODERN:
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities": self.capabilities,
                **params.get("_meta", {}),
            }
        self.send(id=request_id, method=method, params=params)
        return request_id

    def response(self, request_id):
        """The whole response. Questions that come first are answered, and notifications kept."""
        while request_id not in self._responses:
            message = self.next_message()
            if "method" not in message:
                self._responses[message.get("id")] = message
            elif "id" not in message:
                self.notifications.append(message)
            elif message["method"] == "elicitation/create":
                self.send(id=message["id"], result=self._answer(message["params"]))
            else:
                self.send(id=message["id"], error={"code": -32601, "message": "unsupported"})
        return self._responses.pop(request_id)

    def request(self, method, params=None):
        return self.response(self.begin(method, params))

    def tool_names(self):
        return [tool["name"] for tool in self.request("tools/list")["result"]["tools"]]

    def call(self, name, /, **arguments):
        """The tool's result, after any questions."""
        params = {"name": name, "arguments": arguments}
        result = self.request("tools/call", params)["result"]
        while result.get("resultType") == "input_required":
            result = self.request("tools/call", params | self.answers_to(result))["result"]
        return result

    def answers_to(self, result):
        responses = {key: self._answer(asked["params"]) for key, asked in result["inputRequests"].items()}
        return {"inputResponses": responses, "requestState": result["requestState"]}

    def _answer(self, params):
        self.questions.append(params["message"])
        return self.answer(params["message"]) if callable(self.answer) else self.answer

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.process.stdin.close()
            self.process.wait(PATIENCE)
        except BrokenPipeError:
            pass
        finally:
            self.process.kill()
            self.process.wait()
