"""`init`, `review` and `tools`."""

from typing import Annotated

import typer

from mcp_warrant.cli.common import DEFAULT_CONFIG, ConfigOption, JsonOption

commands = typer.Typer()

YesOption = Annotated[bool, typer.Option("--yes", help="Accept what is shown, without asking.")]


@commands.command()
def init(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="What starts the server.")],
    name: Annotated[str | None, typer.Option(metavar="N", help="Your name for the server.")] = None,
    yes: YesOption = False,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Add a server to a new or existing config, then review it."""
    from mcp_warrant.cli.first_server import add_server

    raise typer.Exit(add_server(config, command, name, yes=yes))


@commands.command()
def review(
    yes: YesOption = False,
    check: Annotated[bool, typer.Option("--check", help="Write nothing; exit 1 if the lock is out of date.")] = False,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Show new and changed definitions, and write the lock."""
    from mcp_warrant.cli import review as reviewing
    from mcp_warrant.config.loading import load_config

    if yes and check:
        raise typer.BadParameter("--check accepts nothing, so it does not go with --yes")
    loaded = load_config(config)
    servers = list(loaded.settings.servers)
    raise typer.Exit(reviewing.check(loaded) if check else reviewing.review_servers(loaded, servers, yes=yes))


@commands.command()
def tools(as_json: JsonOption = False, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """List the reviewed tools with their tiers and effects. Starts nothing."""
    from mcp_warrant.cli.review_view import show_tools, warn
    from mcp_warrant.config.loading import load_config
    from mcp_warrant.core import strict_json
    from mcp_warrant.registry.lock import effect_data, read_lock
    from mcp_warrant.registry.reviewed import join

    loaded = load_config(config)
    reviewed = join(loaded, read_lock(loaded.lock_file))
    for warning in reviewed.warnings:
        warn(warning)
    if not as_json:
        show_tools(list(reviewed.tools.values()))
        return
    rows = [
        {
            "server": tool.server,
            "name": tool.name,
            "listed_as": tool.listed_as,
            "tier": tool.tier.value,
            "ask": tool.ask.value,
            "effects": [effect_data(effect) for effect in tool.effects],
        }
        for tool in reviewed.tools.values()
    ]
    print(strict_json.dump(rows))
