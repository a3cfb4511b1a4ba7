"""What `uninstall` needs: a client's file as it was, and a record of what `install` did to it."""

import hashlib
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from mcp_warrant.clients.client_file import ClientFile
from mcp_warrant.clients.gateway_entry import gateway_in
from mcp_warrant.config.files import read_text, save
from mcp_warrant.config.loading import user_state_folder
from mcp_warrant.core import strict_json
from mcp_warrant.core.errors import ConfigError

VERSION = 1
Keys = tuple[str, ...]


@dataclass(frozen=True)
class Backup:
    original: ClientFile
    moved: tuple[Keys, ...]
    """The servers that went behind the gateway, each as the keys that lead to its entry."""
    installed_digest: str
    """Of the file as `install` left it."""

    @property
    def tables(self) -> list[Keys]:
        return list(dict.fromkeys(place[:-1] for place in self.moved))

    def restored(self, current: ClientFile, tables: Collection[Keys]) -> ClientFile:
        """An untouched file comes back byte for byte; an edited one keeps its edits."""
        if strict_json.digest(current.text) == self.installed_digest and all(keys in tables for keys in self.tables):
            return self.original
        for keys in self.tables:
            if keys in tables and (gateway := gateway_in(current.servers(keys))):
                current = self._restore_table(current, keys, gateway)
        return current

    def _restore_table(self, current: ClientFile, keys: Keys, gateway: str) -> ClientFile:
        for name, entry in self.original.servers(keys).items():
            if (*keys, name) in self.moved and name not in current.servers(keys):
                current = current.with_entry(keys, name, entry)
        return current.without(keys, gateway)


def backup_path(client_file: Path) -> Path:
    """Not beside the file: it may hold secrets, and a project's folder is in version control."""
    tag = hashlib.sha256(os.fsencode(client_file.resolve())).hexdigest()[:12]
    return user_state_folder() / "backups" / f"{tag}-{client_file.name}"


def _record_path(client_file: Path) -> Path:
    return Path(f"{backup_path(client_file)}.record")


def read_backup(client_file: Path) -> Backup | None:
    path = _record_path(client_file)
    if not path.exists():
        return None
    try:
        record = strict_json.parse(read_text(path))
        version, moved, digest = record["version"], tuple(map(tuple, record["moved"])), record["installed_digest"]
    except (strict_json.MalformedJson, LookupError, TypeError):
        raise ConfigError(f"this record is damaged; the backup is {backup_path(client_file)}", path) from None
    if version != VERSION:
        raise ConfigError(f"record version {version} is newer than this mcp-warrant reads; upgrade it", path)
    return Backup(ClientFile(client_file, read_text(backup_path(client_file))), moved, digest)


def keep_backup(before: ClientFile, after: ClientFile, moved: list[Keys]) -> None:
    """On a further `install`, the backup is the file as it would be without any."""
    earlier = read_backup(before.path)
    original = earlier.restored(before, earlier.tables) if earlier else before
    for *keys, name in moved:
        # The server may have been put back by hand, and edited, since it was first moved.
        if original.servers(keys).get(name) != before.servers(keys)[name]:
            original = original.with_entry(keys, name, before.servers(keys)[name])
    record = {
        "version": VERSION,
        "moved": list(dict.fromkeys([*(earlier.moved if earlier else ()), *moved])),
        "installed_digest": strict_json.digest(after.text),
    }
    backup_path(before.path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    save(backup_path(before.path), original.text.encode(), private=True)
    save(_record_path(before.path), strict_json.dump(record).encode(), private=True)


def forget_backup(backup: Backup, restored: ClientFile) -> None:
    """Unless it is still needed: Claude Code keeps the servers of all projects in one file."""
    if not any(gateway_in(restored.servers(keys)) for keys in backup.tables):
        _record_path(restored.path).unlink()
        backup_path(restored.path).unlink()
