"""The entry point. Command modules import what is heavy inside their functions, so that `run` starts quickly."""

import sys
from typing import Annotated

import typer

from mcp_warrant.cli import (
    approvals,
    calls,
    clients,
    console,
    demo,
    doctor,
    journal,
    policy,
    registration,
    run,
    serve,
    undo,
)
from mcp_warrant.cli.common import BAD_USAGE, NEGATIVE
from mcp_warrant.core.errors import ConfigError, WarrantError
from mcp_warrant.core.text import visible

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for module in (registration, clients, run, serve, calls, approvals, journal, policy, undo, console, doctor, demo):
    app.add_typer(module.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("mcp-warrant", version("mcp-warrant"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A trusted host for MCP tool calls."""


def main() -> None:
    try:
        app(prog_name="mcp-warrant")
    except (WarrantError, OSError) as error:
        print("mcp-warrant:", visible(str(error), keep="\n"), file=sys.stderr)
        sys.exit(BAD_USAGE if isinstance(error, ConfigError) else NEGATIVE)
