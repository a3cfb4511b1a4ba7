import pytest

from mcp_warrant.core.argument_path import EACH, describe, escape, put, select, shared_steps, steps
from mcp_warrant.core.effects import Effect
from mcp_warrant.core.errors import ConfigError


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("path", ("path",)),
        ("paths[]", ("paths", EACH)),
        ("sources[].file", ("sources", EACH, "file")),
        ("a.b[]", ("a", "b", EACH)),
        ("grid[][].X.y", ("grid", EACH, EACH, "X", "y")),
        (r"a\.b\[c\]\\.d", ("a.b[c]\\", "d")),
        ("ends\\", ("ends\\",)),
    ],
)
def test_a_path_splits_into_keys_and_lists(path, expected):
    assert steps(path) == expected


@pytest.mark.parametrize(
    "path", ["", ".", ".a", "a.", "a..b", "[]", "a[", "a[0]", "a[b", "a]", "a[]b", "a[][0]", "a.[]", "a[]."]
)
def test_a_malformed_path_is_named(path):
    with pytest.raises(ConfigError) as error:
        steps(path)
    assert repr(path) in str(error.value)


def test_any_key_can_be_escaped():
    assert steps(escape("X.b[c]\\d")) == ("X.b[c]\\d",)
    assert escape("X-plain") == "X-plain"


def test_shared_steps_end_at_the_first_difference():
    assert shared_steps("jobs[].file.name", "jobs[].folder.name") == ["jobs", EACH]
    assert shared_steps("jobs", "jobs[].file") == ["jobs"]


@pytest.mark.parametrize(
    ("path", "arguments", "expected"),
    [
        ("a", {"a": ["x"], "b": 1}, [(("a",), ["x"])]),
        ("a", {"a": ""}, [(("a",), "")]),
        ("a", {"a": None}, []),
        ("a.b", {"a": "text"}, []),
        ("a[]", {"a": ["x", "y"]}, [(("a", 0), "x"), (("a", 1), "y")]),
        ("a[]", {"a": [["x"]]}, [(("a", 0), ["x"])]),
        ("a[]", {"a": "alone"}, [(("a",), "alone")]),
        ("a.b", {"a": [{"b": 1}, {}, [{"b": 2}]]}, [(("a", 0, "b"), 1), (("a", 2, 0, "b"), 2)]),
    ],
)
def test_select_finds_each_value_in_any_shape_of_a_union(path, arguments, expected):
    assert list(select(path, arguments)) == expected


def test_a_place_is_described_replaced_and_removed():
    arguments = {"a": [{"b": 1, "c": 2}]}
    assert describe(("a", 0, "b")) == "a[0].b"
    put(arguments, ("a", 0, "b"), 0)
    for _ in range(2):
        put(arguments, ("a", 0, "c"), None)
    assert arguments == {"a": [{"b": 0}]}


def test_an_effect_names_the_kinds_if_its_own_is_unknown():
    with pytest.raises(ConfigError, match=r"'file_delete'.*file_read, file_write"):
        Effect("file_delete", "path")


@pytest.mark.parametrize("field", ["arg", "content", "base", "replaces"])
def test_an_effect_refuses_a_malformed_path_in_any_field(field):
    with pytest.raises(ConfigError, match=r"a\.\.b"):
        Effect("file_write", **{"arg": "path", field: "a..b"})
