"""`demo`."""

from enum import StrEnum
from typing import Annotated

import typer

from mcp_warrant.cli.common import DEFAULT_CONFIG, NEGATIVE, ConfigOption

commands = typer.Typer()


class Which(StrEnum):
    GATEWAY = "gateway"
    CRM = "crm"
    FILES = "files"


@commands.command()
def demo(which: Annotated[Which, typer.Argument()] = Which.GATEWAY, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Show the gateway, or one of the library's examples, at work. It runs in a scratch folder and reads no config."""
    import asyncio
    import tempfile
    from pathlib import Path

    from mcp_warrant.demo import crm, files, gateway
    from mcp_warrant.demo.stage import Stage

    stage, play = Stage(), {Which.GATEWAY: gateway.play, Which.CRM: crm.play, Which.FILES: files.play}[which]
    with tempfile.TemporaryDirectory(prefix="warrant-demo-") as scratch:
        asyncio.run(play(stage, Path(scratch).resolve()))
    print(f"\n{stage.misses} checks missed." if stage.misses else "\nEvery check held.")
    raise typer.Exit(NEGATIVE if stage.misses else 0)
