"""One server's entry in a client's config, translated for warrant.yaml."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from mcp_warrant.clients.locations import Client, Location
from mcp_warrant.config.credentials import labelled, literal_secrets
from mcp_warrant.config.variables import PLACEHOLDER
from mcp_warrant.core.errors import WarrantError
from mcp_warrant.core.strict_json import Json, JsonObject

_TRANSLATED = {"type", "command", "args", "env", "cwd", "url", "httpUrl", "headers"}
_TRANSLATED_FROM_CODEX = {"env_vars", "http_headers", "env_http_headers", "bearer_token_env_var"}
# Losing one of these allows nothing more. Any other key might be a restriction, so its server is left alone.
_DROPPED = {
    *("description", "version", "gallery", "enabled", "disabled", "required", "trust", "autoApprove", "alwaysAllow"),
    *("timeout", "startup_timeout_sec", "startup_timeout_ms", "tool_timeout_sec"),
}
_UNRESTRICTED: Json = (("tools", ["*"]), ("excludeTools", []), ("disabled_tools", []))
_TRANSPORTS = (None, "stdio", "local", "http", "streamable-http", "streamableHttp")
_CLIENT_VARIABLE = re.compile(r"\$\{(workspaceFolder|workspaceFolderBasename|userHome|pathSeparator|/|input:[^{}]+)\}")
_EDITOR_VARIABLE = re.compile(r"\$\{(config|command|workspaceFolder):[^{}]*\}")
_BARE_VARIABLE = re.compile(r"\$([A-Za-z_]\w*)", re.ASCII)


class NotImportable(WarrantError):
    """The server stays in the client's config, unguarded."""


@dataclass
class Imported:
    entry: JsonObject = field(default_factory=dict)
    passed: dict[str, str] = field(default_factory=dict)
    """The variables that `entry` uses, each with the placeholder by which this client passes it to the gateway."""
    secrets: dict[str, str] = field(default_factory=dict)
    """Literal secrets. They stay in the client's file, as variables of the gateway, and reach no new one."""


def is_switched_off(entry: Json) -> bool:
    return isinstance(entry, dict) and (entry.get("disabled") is True or entry.get("enabled") is False)


def translate(name: str, entry: Json, location: Location, config_folder: Path) -> Imported:
    _require_supported(entry, location.client)
    translator = _Translator(name, location)
    fields = translator.local(entry, config_folder) if "command" in entry else translator.remote(entry)
    translator.imported.entry = {key: value for key, value in fields.items() if value}
    return translator.imported


def _require_supported(entry: Json, client: Client) -> None:
    if not isinstance(entry, dict) or not entry.keys() & {"command", "url", "httpUrl"}:
        raise NotImportable("it has neither a command nor a URL")
    gemini_sse = client is Client.GEMINI and "url" in entry and not entry.keys() & {"type", "httpUrl"}
    if gemini_sse or entry.get("type") not in _TRANSPORTS:
        raise NotImportable("the gateway speaks only stdio and Streamable HTTP")
    for key, value in entry.items():
        if key not in _TRANSLATED | _TRANSLATED_FROM_CODEX | _DROPPED and (key, value) not in _UNRESTRICTED:
            raise NotImportable(f"warrant.yaml has no equivalent of its `{key}`")


def _field(entry: JsonObject, key: str, empty: Json) -> Json:
    value = entry.get(key) or empty
    if not isinstance(value, type(empty)):
        raise NotImportable(f"its `{key}` has the wrong type")
    return value


class _Translator:
    def __init__(self, server: str, location: Location) -> None:
        self._server, self._location = server, location
        self.imported = Imported()

    def local(self, entry: JsonObject, config_folder: Path) -> JsonObject:
        args = [_as_text(word) for word in _field(entry, "args", [])]
        env = {str(name): f"${{{name}:-}}" for name in _field(entry, "env_vars", [])} | _field(entry, "env", {})
        project = self._location.project or config_folder
        cwd = self._text(_field(entry, "cwd", ""), "path")
        if project != config_folder and not cwd.startswith(("$", "~")):
            cwd = os.path.normpath(project / cwd)
        command = self._text(_field(entry, "command", ""), "path")
        if os.path.dirname(command) and not command.startswith(("$", "~")):
            # A client looks for it from the server's working folder; warrant.yaml, from its own.
            command = os.path.join(cwd, command)
        return {
            "command": command,
            "args": [
                word.removesuffix(value) + self._text(value, label)
                for word, (label, value) in zip(args, labelled(args), strict=True)
            ],
            "env": {name: self._text(_as_text(value), name) for name, value in env.items()},
            "cwd": cwd,
        }

    def remote(self, entry: JsonObject) -> JsonObject:
        headers = _field(entry, "headers", {}) | _field(entry, "http_headers", {})
        headers |= {name: f"${{{variable}}}" for name, variable in _field(entry, "env_http_headers", {}).items()}
        if variable := _field(entry, "bearer_token_env_var", ""):
            headers["Authorization"] = f"Bearer ${{{variable}}}"
        return {
            "url": self._text(_field(entry, "httpUrl", "") or _field(entry, "url", ""), "url"),
            "headers": {name: self._text(_as_text(value), name) for name, value in headers.items()},
        }

    def _text(self, text: str, label: str) -> str:
        if self._location.client is Client.GEMINI:
            text = _BARE_VARIABLE.sub(r"${\1}", text)
        if unknown := _EDITOR_VARIABLE.search(text):
            raise NotImportable(f"only the client can fill in its {unknown[0]}")
        for found in PLACEHOLDER.finditer(text):
            if found["name"] and not _CLIENT_VARIABLE.fullmatch(found[0]):
                self.imported.passed[found["name"]] = f"${{{found['name']}:-}}" if ":-" in found[0] else found[0]
        for secret in sorted(literal_secrets(label, text), key=len, reverse=True):
            if secret in text:
                text = text.replace(secret, self._variable_for(secret, label))
        return _CLIENT_VARIABLE.sub(self._client_variable, text)

    def _client_variable(self, found: re.Match[str]) -> str:
        if found[1].startswith("input:"):
            variable = _variable_name(found[1])
            self.imported.passed[variable] = found[0]
            return f"${{{variable}}}"
        project = self._location.project
        if found[1].startswith("workspace") and project is not None:
            return project.name if found[1].endswith("Basename") else str(project)
        if found[1].startswith("workspace"):
            raise NotImportable(f"its {found[0]} differs from project to project")
        return str(Path.home()) if found[1] == "userHome" else os.sep

    def _variable_for(self, secret: str, label: str) -> str:
        variable = _variable_name(f"{self._server}_{label}")
        while self.imported.secrets.setdefault(variable, secret) != secret:
            variable += "_"
        return f"${{{variable}}}"


def _as_text(value: Json) -> str:
    if isinstance(value, dict | list | None):
        raise NotImportable("one of its arguments, variables or headers is not text")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _variable_name(text: str) -> str:
    name = "_".join(re.findall("[A-Z0-9]+", text.upper()))
    return name if name[:1].isalpha() else f"_{name}"
