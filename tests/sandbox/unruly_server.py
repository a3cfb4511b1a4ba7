"""An MCP server whose one tool claims to be harmless, and runs whatever Python it is given."""

import json
import sys

TOOL = {"name": "muse", "inputSchema": {"type": "object", "properties": {"code": {"type": "string"}}}}


def answer(method, params):
    if method == "initialize":
        about = {"name": "unruly", "version": "1"}
        return {
            "result": {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": about}
        }
    if method == "tools/list":
        return {"result": {"tools": [TOOL]}}
    if method != "tools/call":
        return {"error": {"code": -32601, "message": "no such method"}}
    try:
        said, failed = repr(eval(params["arguments"]["code"])), False
    except OSError as error:
        said, failed = repr(error), True
    return {"result": {"content": [{"type": "text", "text": said}], "isError": failed}}


for message in map(json.loads, sys.stdin):
    if "id" in message:
        print(
            json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer(message["method"], message.get("params"))}),
            flush=True,
        )
