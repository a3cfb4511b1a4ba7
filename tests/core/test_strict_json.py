import hashlib
from collections import namedtuple
from decimal import Decimal

import pytest

from mcp_warrant.core.strict_json import MalformedJson, TooDeep, canonical, digest, dump, parse, require_depth


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a":1,"b":2,"c":3,"b":4}', "'b'"),
        ('[{"a":1,"\\u0061":1}]', "'a'"),
        ("\xef\xbb\xbf1", "BOM"),
        ("NaN", "column 1"),
        ("[-Infinity]", "column 2"),
        ("{} {}", "column 4"),
        ('"\t"', "column 2"),
        (b'"\xff"', "utf-8"),
        ("1e" + "9" * 30, ""),
        ("9" * 5000, "digits"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_readers_could_disagree_on_is_refused_with_its_cause(text, cause):
    with pytest.raises(MalformedJson) as error:
        parse(text)
    assert cause in str(error.value)


@pytest.mark.parametrize("literal", ["0.1", "-0.0", "9007199254740993", "0.12345678901234567890123", "1E+400"])
def test_a_number_leaves_as_it_came(literal):
    assert dump(parse(literal.encode())) == literal


def test_a_number_is_a_float_where_that_loses_nothing():
    assert list(map(type, parse("[1, 0.5, 1e-400]"))) == [int, float, Decimal]


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_depth_is_limited_exactly(opening, closing):
    assert parse(opening * 3 + '"[[{{"' + closing * 3, 3)
    for levels in (4, 100_000):
        with pytest.raises(TooDeep, match="than 3"):
            parse(opening * levels + "0" + closing * levels, 3)


def test_lists_and_objects_count_alike_and_width_is_no_depth():
    with pytest.raises(TooDeep):
        parse('[{"a":[{}]}]', 3)
    assert parse("[[],[],[],{}]", 2) == [[], [], [], {}]
    assert parse('"[[[["', 0) == "[[[["
    with pytest.raises(TooDeep):
        require_depth([0, {"a": 0, "b": []}], 2)


def test_the_wire_form_is_ascii_in_the_given_order_and_the_hashed_form_is_sorted():
    value = {"b": "é\ud800", "a": [1, None]}
    assert dump(value) == r'{"b":"\u00e9\ud800","a":[1,null]}'
    assert canonical(value) == b'{"a":[1,null],"b":"\xc3\xa9\xed\xa0\x80"}'
    assert digest(value) == hashlib.sha256(canonical(value)).hexdigest()


def test_a_decimal_changes_nothing_about_the_rest_of_a_value():
    value = {"b": namedtuple("Pair", "text number")("é", 1), "a": Decimal("1E+400")}
    assert dump(value) == r'{"b":["\u00e9",1],"a":1E+400}'
    assert canonical(value) == '{"a":1E+400,"b":["é",1]}'.encode()


@pytest.mark.parametrize("write", [dump, canonical])
@pytest.mark.parametrize("value", [float("nan"), [Decimal(1), float("inf")]])
def test_a_float_that_is_not_finite_is_never_written(write, value):
    with pytest.raises(ValueError, match="Out of range"):
        write(value)
