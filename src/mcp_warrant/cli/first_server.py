"""What `init` does."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import typer

from mcp_warrant.cli.review import review_servers
from mcp_warrant.cli.review_view import warn
from mcp_warrant.clients.gateway_entry import NAME, gateway_entry
from mcp_warrant.config.credentials import labelled, literal_secrets
from mcp_warrant.config.files import save
from mcp_warrant.config.loading import Config
from mcp_warrant.config.starter import load_or_start, name_for, unused, with_server
from mcp_warrant.core.errors import ConfigError
from mcp_warrant.core.strict_json import JsonObject
from mcp_warrant.core.text import visible
from mcp_warrant.policy.loading import starter_policy
from mcp_warrant.registry.lock import read_lock
from mcp_warrant.sandbox.probe import probe


def add_server(path: Path, argv: Sequence[str], name: str | None, *, yes: bool) -> int:
    """Returns the exit status."""
    config = load_or_start(path)
    command, *args = (_as_seen_from(config.folder, word) for word in argv)
    name = _choose_name(config, [command, *args], name)
    entry: JsonObject = {"command": command, "args": args}
    if name not in config.settings.servers:
        entry["sandbox"] = _sandbox_works(name)
    config = with_server(config, name, entry)
    write_starter_policy(config)
    save(config.file, config.text.encode())
    typer.echo(f"Server {name} is in {config.file}.")
    if any(literal_secrets(label, value) for label, value in labelled(args)):
        warn("an argument looks like a secret; write it as ${NAME} there before you commit the file")
    status = review_servers(config, [name], yes=yes)
    if status:
        typer.echo(f"{name} stays held until `mcp-warrant review` accepts it.", err=True)
    else:
        typer.echo("\nPut this in your client's MCP config, in place of the server's own entry:")
        typer.echo(json.dumps({"mcpServers": {NAME: gateway_entry(config.file)}}, indent=2))
    return status


def write_starter_policy(config: Config) -> Path | None:
    """Only beside a config that is itself new, and never over a file."""
    policy = config.policy_source
    if config.file.exists() or not isinstance(policy, Path) or policy.exists():
        return None
    save(policy, starter_policy().encode())
    return policy


def _as_seen_from(folder: Path, word: str) -> str:
    """The server will start in the config's folder, but a path was typed in this one."""
    is_path = ("." in word or os.sep in word) and not os.path.isabs(word) and os.path.exists(word)
    return os.path.abspath(word) if is_path and Path.cwd() != folder else word


def _choose_name(config: Config, argv: list[str], wanted: str | None) -> str:
    """Running `init` again, to retry or to correct a server that never started, adds no second entry."""
    servers, reviewed = config.settings.servers, read_lock(config.lock_file)
    same = [name for name, server in servers.items() if [server.command, *server.args] == argv]
    if wanted is None:
        return same[0] if same else unused(name_for(argv), servers)
    if wanted in servers and wanted in reviewed and wanted not in same:
        raise ConfigError(f"there is a server named {wanted} already; edit it, or choose another --name", config.file)
    return wanted


def _sandbox_works(name: str) -> bool:
    problem = probe()
    if problem is None:
        typer.echo(f"The sandbox is on for {name}: it reaches only the files and hosts that the policy allows.")
    else:
        typer.secho(visible(f"The sandbox is OFF for {name}: {problem}", keep="\n"), fg="yellow", err=True)
        typer.echo("Its calls are still checked, but the server itself runs with all of your rights.", err=True)
    return problem is None
