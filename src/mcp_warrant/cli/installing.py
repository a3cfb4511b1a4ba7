"""What `install` and `uninstall` do."""

import difflib
import json
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import typer

from mcp_warrant.cli.common import NEGATIVE
from mcp_warrant.cli.first_server import write_starter_policy
from mcp_warrant.cli.inspection import inspect_servers
from mcp_warrant.cli.review import Review
from mcp_warrant.cli.review_view import coloured, warn
from mcp_warrant.clients.backup import Keys, backup_path, forget_backup, keep_backup, read_backup
from mcp_warrant.clients.client_file import ClientFile
from mcp_warrant.clients.gateway_entry import gateway_in, is_gateway
from mcp_warrant.clients.locations import Client, Location, locations
from mcp_warrant.clients.plan import Plan, plan, with_prefixes
from mcp_warrant.config.credentials import masked
from mcp_warrant.config.files import read_text, save
from mcp_warrant.config.loading import Config, absolute
from mcp_warrant.config.starter import load_or_start
from mcp_warrant.core.errors import ConfigError
from mcp_warrant.core.text import visible
from mcp_warrant.registry.lock import Lock, read_lock

Files = list[tuple[Location, ClientFile]]


def install(path: Path, clients: Sequence[Client], *, yes: bool) -> int:
    """Returns the exit status: 1 if a server stays unguarded."""
    config, files = load_or_start(path), _client_files(path, clients)
    lock, proposal = read_lock(config.lock_file), plan(config, files)
    for line in proposal.left:
        warn(line)
    if not proposal.moves:
        typer.echo("There is no server to import." if files else "No client config was found.")
        return NEGATIVE if proposal.left or not files else 0
    _show(config, proposal)
    if not (yes or _confirm("Start these servers to review them?")):
        return NEGATIVE
    new_policy = write_starter_policy(config)
    try:
        done = _review(config, lock, files, proposal, yes=yes)
    finally:
        if new_policy and not config.file.exists():
            new_policy.unlink()
    if done is None:
        return NEGATIVE
    _write(done)
    return NEGATIVE if proposal.left or len(done.moves) < len(proposal.moves) else 0


def _client_files(config_path: Path, clients: Sequence[Client]) -> Files:
    """Raises `ConfigError` if any of them does not parse."""
    found = locations([absolute(config_path).parent, Path.cwd()], clients)
    read = {file: ClientFile.read(file) for file in {location.file for location in found}}
    return [(location, read[location.file]) for location in found if read[location.file].servers(location.keys)]


def _show(config: Config, proposal: Plan) -> None:
    secrets = {name: value for move in proposal.moves for name, value in move.imported.secrets.items()}
    _show_diff(config.file, config.text if config.file.exists() else "", proposal.config.text)
    for edit in proposal.edits.values():
        _show_diff(edit.before.path, edit.before.text, edit.after.text, secrets.values())
    typer.echo(f"Each of these clients gets every server in {config.file.name}, under its one policy.")
    if any(move.location.project is None for move in proposal.moves):
        typer.echo(f"Some of these files apply in all of your projects; the starter policy opens only {config.folder}.")
    if secrets:
        typer.echo(f"Secrets stay in the clients' files. For a later `review` or `call`, set {', '.join(secrets)}.")


def _show_diff(path: Path, before: str, after: str, secrets: Iterable[str] = ()) -> None:
    spellings = {spelling for secret in secrets for spelling in (secret, json.dumps(secret)[1:-1])}
    lines = list(difflib.unified_diff(before.splitlines(), after.splitlines(), n=0))[2:]
    shown = (coloured(visible(masked(line, spellings), keep="\t")) for line in lines if not line.startswith("@@"))
    if lines:
        typer.echo("\n".join([typer.style(visible(str(path)), bold=True), *shown, ""]))


def _confirm(question: str) -> bool:
    if not sys.stdin.isatty():
        typer.echo("Nothing was written: there is no terminal to ask in. Use one, or pass --yes.", err=True)
    return sys.stdin.isatty() and typer.confirm(question)


def _review(config: Config, lock: Lock, files: Files, proposal: Plan, *, yes: bool) -> Plan | None:
    """Saves the config and the lock. A server that does not start stays in its client, as it was."""
    text_as_read = config.text if config.file.exists() else None
    for move in proposal.moves:
        os.environ.update(move.imported.secrets)
    offers = inspect_servers(proposal.config, dict.fromkeys(move.server for move in proposal.moves)).offers
    failed = [(move.location, move.name) for move in proposal.moves if move.server not in offers]
    for location, name in failed:
        warn(f"{name} in {location.file} stays unguarded: it did not start. Mend that, and run `install` again.")
    working = plan(config, files, failed)
    if not working.moves:
        return None
    # Without the failed servers, a numbered name may have moved up.
    inspected_as = {(move.location, move.name): move.server for move in proposal.moves}
    offers = {move.server: offers[inspected_as[move.location, move.name]] for move in working.moves}
    review = Review(with_prefixes(working.config, lock, offers), lock, offers)
    review.show()
    if review.has_news and not (yes or review.ask()):
        return None
    for edit in working.edits.values():
        _require_unchanged(edit.before)
    review.save(text_as_read)
    return working


def _require_unchanged(file: ClientFile) -> None:
    if read_text(file.path) != file.text:
        raise ConfigError("was edited meanwhile; close the client, and run this again. Nothing was written", file.path)


def _write(done: Plan) -> None:
    for path, edit in done.edits.items():
        keep_backup(edit.before, edit.after, edit.moved)
        save(path, edit.after.text.encode())
        typer.echo(f"{path} now starts the gateway. Its backup is {backup_path(path)}.")
    typer.echo(
        f"Restart your client. The servers are in {done.config.file}; `sandbox: true` under one confines it too.\n"
        "`mcp-warrant uninstall` puts them back. For shell completion, run `mcp-warrant --install-completion`."
    )


def uninstall(path: Path, clients: Sequence[Client], *, yes: bool) -> int:
    """Returns the exit status: 1 if a gateway entry stays."""
    guarded: dict[ClientFile, list[Keys]] = {}
    for location, file in _client_files(path, clients):
        if gateway_in(file.servers(location.keys)):
            guarded.setdefault(file, []).append(location.keys)
    restorations = []
    for file, tables in guarded.items():
        if backup := read_backup(file.path):
            restorations.append((file, backup, restored := backup.restored(file, tables)))
            _show_diff(file.path, file.text, restored.text, _gateway_secrets(file, tables))
        else:
            warn(f"{file.path} has a gateway entry that `install` did not write on this machine; edit it yourself")
    if not restorations:
        typer.echo("There is nothing to restore.")
        return NEGATIVE if guarded else 0
    if not (yes or _confirm("Restore these files?")):
        return NEGATIVE
    for file in guarded:
        _require_unchanged(file)
    for file, backup, restored in restorations:
        save(file.path, restored.text.encode())
        forget_backup(backup, restored)
        typer.echo(visible(f"Restored {file.path}."))
    typer.echo("Restart your client. The config, the lock, the policy and the journal stay where they are.")
    return NEGATIVE if len(restorations) < len(guarded) else 0


def _gateway_secrets(file: ClientFile, tables: list[Keys]) -> list[str]:
    entries = (entry for keys in tables for entry in file.servers(keys).values() if is_gateway(entry))
    values = (str(value) for entry in entries for value in (entry.get("env") or {}).values())
    return [value for value in values if value and "${" not in value]
