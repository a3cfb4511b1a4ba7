"""The public surface, as a set of lines. A later release may add lines, and may drop none."""

import inspect
from dataclasses import fields, is_dataclass

import typer

import mcp_warrant
from mcp_warrant.cli.app import app
from mcp_warrant.core.refusal import Code

MADE_BY_THE_HOST = {"Guard", "GateResult", "Decision"}


def surface():
    python = (line for name in mcp_warrant.__all__ for line in _python(name, getattr(mcp_warrant, name)))
    codes = (f"refusal {code}" for code in Code)
    return sorted({*python, *_commands("mcp-warrant", typer.main.get_command(app)), *codes})


def _python(name, thing):
    yield f"python {name}"
    if inspect.isclass(thing) and issubclass(thing, Exception):
        yield from (f"python {name} is {base.__name__}" for base in thing.__mro__[1:-2])
        return
    if inspect.iscoroutinefunction(thing):
        yield f"python {name} is async"
    if callable(thing) and name not in MADE_BY_THE_HOST:
        for position, parameter in enumerate(inspect.signature(thing).parameters.values()):
            place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"position {position}"
            default = getattr(parameter.default, "__name__", None) or repr(parameter.default)
            yield f"python {name}({parameter.name}) {place}, {'required' if default == '_empty' else default}"
    if inspect.isclass(thing):
        members = {*vars(thing), *(field.name for field in fields(thing))} if is_dataclass(thing) else vars(thing)
        for member in (member for member in members if not member.startswith("_")):
            value = getattr(thing, member, None)
            yield from _python(f"{name}.{member}", value if inspect.isroutine(value) else None)


def _commands(name, command):
    yield f"command {name}"
    for parameter in command.params:
        spellings = parameter.opts if parameter.param_type_name == "option" else [parameter.name.upper()]
        yield from (f"command {name} {spelling}{' required' * parameter.required}" for spelling in spellings)
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {word}", subcommand)
