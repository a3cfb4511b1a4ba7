"""`log` and its subcommands."""

import asyncio
import json
import sys
import time
import tracemalloc

import pytest
from support.stores import Place, admit, append

from mcp_warrant.cli.app import main
from mcp_warrant.core.journal import Event
from mcp_warrant.core.refusal import Code
from mcp_warrant.store.journal import PAGE
from mcp_warrant.store.verification import verify_store


@pytest.fixture
def log(project, capsys, monkeypatch):
    """Runs `log` over an old refusal, a refusal with hostile text, and the intent of a writer that is gone."""

    async def fill():
        async with Place(project.state).open() as store:
            await append(store, time=time.time() - 7200, server="git", tool="log", code=Code.HALTED)
            await append(store, tool="a\x1b[2J\nb", code=Code.TOOL_DENIED, arguments={"path": "[red]é\u202e"})
            await admit(store, "c")

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["mcp-warrant", "log", *map(str, words), "--config", str(project.config)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0, *capsys.readouterr()

    project.configure(review=False)
    asyncio.run(fill())
    return run


def seqs(output):
    return [json.loads(line)["seq"] for line in output.splitlines()]


def test_the_table_shows_untrusted_text_as_text_and_a_dead_writers_intent_as_unknown(log):
    status, table, _ = log()
    heading, old, hostile, intent, outcome = table.splitlines()
    assert status == 0
    assert heading.split() == ["SEQ", "TIME", "WHO", "EVENT", "TOOL", "RESULT", "DETAIL"]
    assert old.split()[3:] == ["refusal", "git/log", "halted"]
    assert hostile.split()[3:] == ["refusal", r"a\x1b[2J\nb", "tool_denied", 'path="[red]é\\u202e"']
    assert intent.split()[3:] == ["ada", "intent", "files/write"]
    assert outcome.split()[3:7] == ["ada", "outcome", "files/write", "unknown"]
    assert "--limit shows more" in log("--limit", 1)[2]
    assert log("--tool", "none")[1] == "No entries.\n"


def test_filters(log):
    for options, expected in [
        ([], [1, 2, 3, 4]),
        (["--limit", 2], [3, 4]),
        (["--since", "1h"], [2, 3, 4]),
        (["--since", "2999-01-01"], []),
        (["--event", "refusal", "--server", "git"], [1]),
        (["--code", "tool_denied"], [2]),
        (["--outcome", "unknown", "--tool", "write"], [4]),
        (["--principal", "ada", "--call", "c"], [3, 4]),
        (["--search", "[RED]é"], [2]),
    ]:
        assert seqs(log("--json", *options)[1]) == expected, options


def test_bad_usage_exits_2(log):
    for words in (
        ["--since", "soon"],
        ["--event", "nope"],
        ["--json", "verify"],
        ["verify", "absent"],
        ["archive", "x"],
    ):
        assert log(*words)[0] == 2, words


def test_an_export_verifies_as_an_editor_saves_it_and_garbage_is_named(log, tmp_path):
    file, (_, text, _) = tmp_path / "export", log("export")
    file.write_bytes(("\ufeff" + text.replace("\n", " \r\n\r\n")).encode())
    assert log("verify", file) == log("verify") == (0, "Verified 4 entries.\n", "")
    for content, problem in [
        (text.replace("halted", "floor").encode(), "line 2: entry 1 was edited"),
        (text.encode("utf-16"), "line 1: this is not the header"),
        (text.encode() + b"\xff\x00", "line 7: text follows"),
        (b"", "empty"),
    ]:
        file.write_bytes(content)
        status, _, error = log("verify", file)
        assert (status, problem in error) == (1, True), error


def test_a_tampered_journal_fails_verify_and_gets_no_signed_export(log, project):
    Place(project.state).sql("UPDATE journal SET line = 'x' WHERE seq = 2")
    for words in (["verify"], ["export"], []):
        status, output, error = log(*words)
        assert (status, "entry 2" in error, "signature" in output) == (1, True, False)


def test_archive(log, tmp_path):
    file = tmp_path / "archive"
    assert log("archive", file, "--before", "1h")[1] == f"Moved 1 entry to {file}.\n"
    assert seqs(log("--json")[1]) == [2, 3, 4]
    assert log("verify")[1] == "Verified 3 entries. Those up to 1 are in earlier archives.\n"
    assert log("verify", file)[1] == "Verified 1 entry.\n"


def test_verify_draws_a_progress_bar_on_a_terminal(log, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "Verifying" in log("verify")[2]


@pytest.mark.anyio
async def test_verifying_takes_no_more_memory_for_a_longer_journal(tmp_path):
    peaks, progress = [], []
    async with Place(tmp_path).open() as store:
        for pages in (2, 8):
            await append(store, pages * PAGE, event=Event.INTENT)
            tracemalloc.start()
            report = await verify_store(store, lambda *step: progress.append(step))
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert (report.entries, progress[-1]) == (10 * PAGE, (9 * PAGE, 10 * PAGE))
    assert peaks[1] < 1.5 * peaks[0]
