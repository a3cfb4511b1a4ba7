"""What every command shares."""

from pathlib import Path
from typing import Annotated

import typer

NEGATIVE, BAD_USAGE = 1, 2
DEFAULT_CONFIG = Path("warrant.yaml")

ConfigOption = Annotated[Path, typer.Option("--config", metavar="FILE", help="The config file.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
