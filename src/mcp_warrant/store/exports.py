"""The export format: a header, one line for each entry, and a signed checkpoint. All are JSON."""

import re
from collections.abc import Iterable

from mcp_warrant.core import strict_json
from mcp_warrant.core.chain import Checkpoint, Head, Heads, Tampered, Walk, heads_from_json, heads_to_json
from mcp_warrant.store.journal import Authentic
from mcp_warrant.store.keys import Keys, Purpose

FORMAT, VERSION = "mcp-warrant-journal", 1
LONGEST_LINE = 64 * 1024 * 1024
_ENTRY_START = re.compile(r'\{"seq":([0-9]{1,19}),"chain":([0-9]{1,9}),')
_ENTRY_END = re.compile(r',"hash":"([0-9a-f]{64})"\}')


def header_line(start: Heads) -> str:
    return strict_json.dump({"format": FORMAT, "version": VERSION, "start": heads_to_json(start)})


def entry_line(row: Authentic) -> str:
    return f'{row.line[:-1]},"hash":"{row.head.hash}"}}'


def closing_line(keys: Keys, walk: Walk, now: float) -> str:
    return keys.sign(Purpose.EXPORT, Checkpoint(now, walk.heads, walk.start))


def walk_export(lines: Iterable[str], keys: Keys) -> Walk:
    """Raises Tampered, naming the line."""
    walk, closed = None, False
    for number, raw in enumerate(lines, 1):
        line = raw.strip()
        try:
            if not line:
                continue
            if closed:
                raise Tampered("text follows the checkpoint")
            if walk is None:
                walk = Walk(_read_header(line))
            elif line.startswith('{"checkpoint"'):
                _require_signed(walk, keys.read_signed(Purpose.EXPORT, line))
                closed = True
            else:
                _step(walk, line)
        except Tampered as error:
            raise Tampered(f"line {number}: {error}") from None
    if walk is None:
        raise Tampered("the export is empty")
    if not closed:
        raise Tampered(f"line {number}: the export ends without its signed checkpoint, so it was cut")
    return walk


def _read_header(line: str) -> Heads:
    try:
        header = strict_json.parse(line)
    except strict_json.MalformedJson:
        header = None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise Tampered("this is not the header that `mcp-warrant log export` writes, in UTF-8")
    if header.get("version") != VERSION:
        raise Tampered(f"format version {header.get('version')!r:.20} is unknown to this mcp-warrant; upgrade it")
    start = heads_from_json(header.get("start"))
    if line != header_line(start):
        raise Tampered("the header was edited or reformatted")
    return start


def _step(walk: Walk, line: str) -> None:
    cut = line.rfind(',"hash":')
    start, end = _ENTRY_START.match(line), _ENTRY_END.fullmatch(line, max(cut, 0))
    if not (start and end and line.isascii()):
        raise Tampered("this is not an entry as it was exported")
    walk.step(int(start[2]), Head(int(start[1]), end[1]), line[:cut] + "}")


def _require_signed(walk: Walk, signed: Checkpoint) -> None:
    for chain in sorted({*signed.heads, *walk.heads}):
        if chain not in walk.heads:
            raise Tampered(f"chain {chain} is missing")
        if walk.heads[chain] != signed.heads.get(chain):
            raise Tampered(f"chain {chain} does not end as the checkpoint says: it was cut, added to or rewritten")
    if walk.start != signed.start:
        raise Tampered("the export does not start as the checkpoint says: its first entries were cut")
