"""warrant.yaml, read and checked, with the places and values that follow from it."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from mcp_warrant.config.credentials import secrets_behind, secrets_of
from mcp_warrant.config.files import read_text
from mcp_warrant.config.launch import Launch, Remote, launch_of, locate
from mcp_warrant.config.model import Settings
from mcp_warrant.config.validation import validate
from mcp_warrant.config.variables import UnsetVariable, expand
from mcp_warrant.core.errors import ConfigError
from mcp_warrant.yaml_file import YamlFile, parse_yaml, require_small


@dataclass(frozen=True)
class Config:
    file: Path
    settings: Settings
    yaml: YamlFile
    text: str
    """As on disk, with any BOM and the file's own line ends."""

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def lock_file(self) -> Path:
        return self.file.with_suffix(".lock")

    @property
    def policy_source(self) -> str | Path:
        with self._using("policy"):
            policy = self.settings.policy
            return policy if policy.startswith("builtin:") else locate(policy, self.folder)

    @property
    def state_folder(self) -> Path:
        """Local, also where the store is PostgreSQL."""
        if self.settings.state is not None and self.database_url is None:
            return locate(self.settings.state, self.folder)
        tag = hashlib.sha256(os.fsencode(self.file)).hexdigest()[:12]
        return user_state_folder() / f"{self.folder.name[:40]}-{tag}"

    @property
    def database_url(self) -> str | None:
        with self._using("state"):
            state = expand(self.settings.state or "")
        if state.startswith(("postgresql://", "postgres://")):
            return state
        if "://" in state or (self.settings.state and not state):
            raise self.yaml.error("state: must be a folder or a postgresql:// URL", "state")
        return None

    @property
    def shared_key(self) -> str | None:
        with self._using("key"):
            return None if self.settings.key is None else expand(self.settings.key)

    def root(self, server: str) -> str:
        """What the server's relative path arguments are relative to."""
        entry = self.settings.servers[server]
        with self._using("servers", server):
            return str(locate(entry.root or entry.cwd or ".", self.folder))

    def launch(self, server: str) -> Launch | Remote:
        """Raises `ConfigError` if a variable that this server needs is unset."""
        with self._using("servers", server):
            self.root(server)
            return launch_of(self.settings.servers[server], self.folder)

    def handed_secrets(self) -> list[str]:
        found = [secret for server in self.settings.servers.values() for secret in secrets_of(server)]
        found += [*secrets_behind("key", self.settings.key or ""), *secrets_behind("path", self.settings.state or "")]
        return list(dict.fromkeys(found))

    @contextmanager
    def _using(self, *keys: str) -> Iterator[None]:
        try:
            yield
        except UnsetVariable as unset:
            raise self.yaml.error(f"{'.'.join(keys)}: {unset}", *keys) from None


def user_state_folder() -> Path:
    return platformdirs.user_state_path("mcp-warrant", appauthor=False)


def absolute(path: Path) -> Path:
    """One spelling for a config, from whichever folder and through whichever link its folder is reached."""
    path = path.expanduser()
    return path.parent.resolve() / path.name


def load_config(path: Path) -> Config:
    file = absolute(path)
    if not file.is_file():
        raise ConfigError("no such file; make one with `mcp-warrant init -- COMMAND`, or pass --config", file)
    require_small(file.stat().st_size, file)
    return parse_config(read_text(file), file)


def parse_config(text: str, file: Path) -> Config:
    """The config that `file` would be if it held this text."""
    yaml = parse_yaml(text.removeprefix("\ufeff"), file)
    return Config(file, validate(yaml), yaml, text)
