"""Commands that review, run in this process, and a lock made without starting a server."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

import pytest

from mcp_warrant.cli.app import main
from mcp_warrant.config.loading import load_config
from mcp_warrant.registry.lock import read_lock, write_lock
from mcp_warrant.registry.proposal import propose


class Terminal(io.StringIO):
    def isatty(self):
        return True


@dataclass
class Ran:
    status: int
    out: str
    err: str


def command(project, *words, typed=None):
    """With `typed`, the input is a terminal."""
    argv = ["mcp-warrant", words[0], "--config", str(project.config), *map(str, words[1:])]
    stdin, out, err = io.StringIO() if typed is None else Terminal(typed), io.StringIO(), io.StringIO()
    with (
        patch.object(sys, "argv", argv),
        patch.object(sys, "stdin", stdin),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as exited,
    ):
        main()
    return Ran(exited.value.code, out.getvalue(), err.getvalue())


def accept(project, **offers):
    config = load_config(project.config)
    write_lock(config.lock_file, propose(config.settings.servers, read_lock(config.lock_file), offers))
    return config
