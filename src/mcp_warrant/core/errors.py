"""Errors, classified by who has to act."""

from mcp_warrant.core.strict_json import JsonObject


class WarrantError(Exception):
    """The root of this package's errors. The message names the cause and needs no traceback."""


class ConfigError(WarrantError, ValueError):
    """The operator or the server's author has something to mend."""

    def __init__(self, problem: str, file: object = None, line: int | None = None) -> None:
        place = f"{file}:{line}: " if file and line else f"{file}: " if file else ""
        super().__init__(place + problem)


class ToolError(WarrantError):
    """Raised by a `Host` tool: the call failed, and this message is for the model."""


class UnknownTool(WarrantError):
    """The caller named a tool that no server has."""

    def __init__(self, name: str) -> None:
        super().__init__(f"Unknown tool: {name[:128]!r}. List the tools and use one of those names.")


class UpstreamError(WarrantError):
    """A server answered with a JSON-RPC error, which is relayed as one."""

    def __init__(self, error: JsonObject) -> None:
        super().__init__(error.get("message", "the server answered with an error"))
        self.error = error
