"""A question's act in a few verbs, as a list of questions shows it."""

import pytest
from support.project import STRING
from support.raw_client import refusal

from mcp_warrant.core.effects import Effect

pytestmark = pytest.mark.anyio
SCHEMA = {"properties": {"a": {}, "b": {}, "text": STRING}}
READS, REMOVES = Effect("file_read", "a"), Effect("file_write", "a", removes=True)


async def asked(bench, arguments, *effects, **fields):
    bench.add("probe", "destructive", SCHEMA, *effects, **fields)
    return await bench.operator.approval(refusal(await bench.call("probe", arguments))["approval_id"])


@pytest.mark.parametrize(
    ("effects", "deeds"),
    [
        ([], "call srv/probe"),
        ([READS], "read x"),
        ([READS, Effect("file_write", "b")], "write y"),
        ([Effect("file_write", "b", "text", replaces="a")], "edit y"),
        ([Effect("file_write", "b"), REMOVES], "move x, to y"),
        ([Effect("file_write", "b", "text"), REMOVES], "remove x, write y"),
    ],
)
async def test_it_names_what_changes_before_what_is_read(bench, effects, deeds):
    question = await asked(bench, {"a": "x", "b": "y", "text": "t"}, *effects)
    assert ", ".join(map(" ".join, question.deeds)).replace(f"{bench.root}/", "") == deeds


@pytest.mark.parametrize(("names", "rest"), [("1234", []), ("123456", [["and 2 more", ""]])])
async def test_it_names_four_and_counts_the_rest(bench, names, rest):
    question = await asked(bench, {"a": list(names)}, REMOVES)
    assert list(map(list, question.deeds)) == [["remove", bench.path(name)] for name in "1234"] + rest
    assert list(question.places) == list(map(bench.path, names))


async def test_an_authors_sentence_takes_its_place_with_each_value_bounded(bench):
    sentence = "Drop {a} and {b}?".format_map
    question = await asked(bench, {"a": "x" * 5000, "b": ["é"]}, sentence=sentence)
    assert (list(question.deeds), question.sentence.endswith('(5,000 characters in all) and ["é"]?')) == ([], True)
    assert '  "b": [\n    "é"\n  ]\n}' in question.details
