"""`install` and `uninstall`."""

from typing import Annotated

import typer

from mcp_warrant.cli.common import DEFAULT_CONFIG, ConfigOption
from mcp_warrant.cli.registration import YesOption
from mcp_warrant.clients.locations import Client

commands = typer.Typer()

ClientOption = Annotated[list[Client] | None, typer.Option("--client", help="Only this client. May be repeated.")]


@commands.command()
def install(client: ClientOption = None, yes: YesOption = False, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Import and review the servers that your clients have, and point the clients at the gateway."""
    from mcp_warrant.cli import installing

    raise typer.Exit(installing.install(config, client or (), yes=yes))


@commands.command()
def uninstall(client: ClientOption = None, yes: YesOption = False, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Give the clients their own servers back."""
    from mcp_warrant.cli import installing

    raise typer.Exit(installing.uninstall(config, client or (), yes=yes))
