"""Changes and drafts, as a terminal shows them."""

import shlex
from collections.abc import Iterable, Iterator, Sequence

import typer

from mcp_warrant.config.credentials import labelled, literal_secrets, masked
from mcp_warrant.config.loading import Config
from mcp_warrant.core.call import Ask, Tool
from mcp_warrant.core.effects import Effect
from mcp_warrant.core.text import visible
from mcp_warrant.registry.difference import Difference
from mcp_warrant.registry.drift import Change
from mcp_warrant.registry.lock import Lock, LockedTool, effect_data
from mcp_warrant.registry.reviewed import overridden

_COLOURS = {"+": "green", "-": "red", "?": "yellow"}


def show_changes(config: Config, changes: Iterable[Change], proposed: Lock) -> None:
    for change in changes:
        subject = f"server {change.server}" if change.tool is None else f"tool {change.server}/{change.tool}"
        lines = [typer.style(visible(f"{change.kind} {subject}"), bold=True)]
        if change.tool is None and change.kind != "removed":
            lines.append(f"  {_launch(config, change.server)}")
        lines += (line for difference in change.differences for line in _difference(difference))
        if change.tool is not None and change.kind != "removed":
            lines += draft_lines(config, change.server, proposed[change.server].tools[change.tool])
        typer.echo("\n".join(lines) + "\n")


def _launch(config: Config, name: str) -> str:
    server = config.settings.servers[name]
    words = [server.command or server.url or "", *server.args]
    words = [masked(word, literal_secrets(*pair)) for word, pair in zip(words, labelled(words), strict=True)]
    return visible(f"{config.file.name}:{config.yaml.line('servers', name)}: {shlex.join(words)}")


def _difference(difference: Difference) -> list[str]:
    if len(difference.lines) == 1:
        (line,) = difference.lines
        return [f"  {coloured(f'{line[0]} {difference.field}:{line[1:]}')}"]
    return [f"  {difference.field}:", *(f"    {coloured(line)}" for line in difference.lines)]


def coloured(diff_line: str) -> str:
    return typer.style(diff_line, fg=_COLOURS.get(diff_line[:1]))


def draft_lines(config: Config, server: str, tool: LockedTool) -> Iterator[str]:
    override = config.settings.servers[server].tools.get(tool.definition["name"])
    if is_doubtful(config, server, tool):
        yield typer.style(f"  draft, DOUBTFUL: {summary(tool)}", fg="yellow", bold=True)
    else:
        yield typer.style(f"  draft: {summary(tool)}", fg="cyan")
    yield from (f"    {visible(reason)}" for reason in tool.reasons)
    if overridden(tool, override) != tool:
        yield typer.style(f"  your override: {summary(overridden(tool, override))}", fg="cyan")


def is_doubtful(config: Config, server: str, tool: LockedTool) -> bool:
    """An operator who has set the tier has settled the doubt."""
    override = config.settings.servers[server].tools.get(tool.definition["name"])
    return tool.doubtful and not (override and override.tier)


def summary(tool: LockedTool) -> str:
    asks = " (asks only before an overwrite)" if tool.ask is Ask.OVERWRITE else ""
    return f"{tool.tier}{asks}; effects: {effects_text(tool.effects)}"


def effects_text(effects: Iterable[Effect]) -> str:
    """The form in which `review` also reads them."""
    texts = []
    for effect in effects:
        options = effect_data(effect)
        words = [options.pop("kind"), options.pop("arg")]
        words += (key if value is True else f"{key}={value}" for key, value in options.items())
        texts.append(" ".join(words))
    return visible(", ".join(texts)) or "none"


def show_tools(tools: Sequence[Tool]) -> None:
    if not tools:
        typer.echo("No tool has been reviewed; run `mcp-warrant review`.")
        return
    rows = [("SERVER", "TOOL", "TIER", "EFFECTS")]
    rows += ((tool.server, visible(tool.listed_as), tool.tier.value, effects_text(tool.effects)) for tool in tools)
    widths = [min(40, max(map(len, column))) for column in zip(*rows, strict=True)]
    typer.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def warn(text: str) -> None:
    typer.secho(f"warning: {visible(text)}", fg="yellow", err=True)
