"""The templates. Every value is escaped as HTML, and its control and direction characters are shown as escapes."""

import os
import time
from collections.abc import Iterable, Sequence
from itertools import groupby

import jinja2
import simplejson
from markupsafe import Markup

from mcp_warrant.core.text import visible

_KIND_OF_LINE = {"+": "added", "-": "removed", "@": "remark", "\\": "remark", "?": "remark", "$": "run", ">": "run"}


def _shown(value: object) -> object:
    if isinstance(value, Markup):
        return value
    return "" if value is None else visible(str(value), keep="\n\t")


def _runs(lines: Iterable[str]) -> list[tuple[str, str]]:
    """Neighbouring lines of a diff that are of one kind, each run with its kind."""
    return [(kind, "\n".join(run)) for kind, run in groupby(lines, _kind)]


def _kind(line: str) -> str:
    return "heading" if line[:1].isalpha() else _KIND_OF_LINE.get(line[:1], "context")


def _shared_folder(paths: Sequence[str]) -> str:
    folders = [path if os.path.isdir(path) else os.path.dirname(path) for path in paths if os.path.isabs(path)]
    return os.path.commonpath(folders) if folders else ""


def _clock(seconds: float) -> str:
    moment = time.localtime(seconds)
    return time.strftime("%H:%M:%S" if moment[:3] == time.localtime()[:3] else "%Y-%m-%d %H:%M", moment)


templates = jinja2.Environment(
    loader=jinja2.PackageLoader("mcp_warrant.console"),
    autoescape=True,
    finalize=_shown,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters |= {
    "runs": _runs,
    "shared_folder": _shared_folder,
    "clock": _clock,
    "json": lambda value: simplejson.dumps(value, indent=2, ensure_ascii=False),
    "thousands": "{:,}".format,
}
