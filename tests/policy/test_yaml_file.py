import pytest

from mcp_warrant.core.errors import ConfigError
from mcp_warrant.yaml_file import parse_yaml, read_yaml

CLEAN = "a:\n  - 1\n  - two: |\n      x\n      y\nb: true\n"


def test_scalars_follow_the_core_schema():
    text = '[yes, off, true, "true", ~, 010, 0x10, 0o10, 1e3, 1_000, 12:30, 2026-01-01, !!str 1, "\\ud83d\\ude00"]'
    expected = ["yes", "off", True, "true", None, 10, 16, 8, 1000.0, "1_000", "12:30", "2026-01-01", "1", "😀"]
    assert parse_yaml(text, "f").data == expected


def test_a_value_has_its_own_line_or_that_of_what_holds_it():
    file = parse_yaml(CLEAN, "f")
    assert [file.line("a", 0), file.line("a", 1, "two"), file.line("b", "absent"), file.part("a").line(1)] == [
        2,
        3,
        6,
        3,
    ]


@pytest.mark.parametrize(
    "saved",
    ["\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), f"# note\n\n---\n{CLEAN}\n\n", CLEAN.rstrip(), CLEAN + "---\n"],
)
def test_a_file_as_editors_save_it_reads_like_a_clean_one(tmp_path, saved):
    (tmp_path / "f").write_bytes(saved.encode())
    assert read_yaml(tmp_path / "f").data == parse_yaml(CLEAN, "f").data


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("a: 1\na: 2", "f:2: duplicate key 'a', first on line 1"),
        ("a: 1\nb: &x 2", "f:2: YAML anchors"),
        ("a:\n  - **/.env", "f:2: .*quote a value that starts with \\*"),
        ("<<: {a: 1}", "f:1: YAML merge keys"),
        ("a: !!python/object:os.system x", "f:1: the YAML tag"),
        ("a: 1\n---\nb: 2", "f:3: a second YAML document"),
        ("a:\n\t- b", r"f:2: invalid YAML: .*\\t"),
        ("a: 1\nb: \0", "f:2: .*U\\+0000"),
        ('a: "\\UFFFFFFFF"', "f:1: invalid YAML"),
        ("a:\u00a01\nb: 2", "line 1 holds a no-break space"),
        ("[1]: 2", "f:1: a key must be text"),
        pytest.param("[" * 5000, "limit of 32 levels", id="deep"),
        pytest.param("#" * 1_048_577, "larger than the limit", id="large"),
    ],
)
def test_bad_yaml_is_refused_with_its_cause_and_line(text, problem):
    with pytest.raises(ConfigError, match=problem):
        parse_yaml(text, "f")


def test_a_missing_or_undecodable_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match="absent: can't be read"):
        read_yaml(tmp_path / "absent")
    (tmp_path / "wide").write_text(CLEAN, encoding="utf-16")
    with pytest.raises(ConfigError, match="wide:1: is not UTF-8"):
        read_yaml(tmp_path / "wide")
