"""What the core puts before a person, a model or the journal."""

import hashlib

import pytest

from mcp_warrant.core.errors import ConfigError, UnknownTool, UpstreamError
from mcp_warrant.core.fingerprint import Fingerprint, fingerprint, without_warrants
from mcp_warrant.core.journal import Entry, Event
from mcp_warrant.core.refusal import Code, Refusal
from mcp_warrant.core.text import clip, excerpt, visible

WARRANT = "wrt_" + "aB3" * 6
MARK = hashlib.sha256(WARRANT.encode()).hexdigest()[:8]


def test_a_fingerprint_comes_only_from_hashing():
    assert str(fingerprint(WARRANT)) == MARK
    assert str(fingerprint("\ud800")) != str(fingerprint("\ud801"))
    with pytest.raises(TypeError, match="fingerprint"):
        Fingerprint(WARRANT, object())


def test_warrants_are_taken_out_of_text_even_when_glued_together():
    label = f"[warrant {MARK}]"
    assert without_warrants(f"a {WARRANT}{WARRANT}, wrt_short") == f"a {label}{label}, wrt_short"


def test_an_entry_leaves_out_only_what_is_absent():
    assert Entry(event=Event.ANSWER, time=0, approved=False).to_json() == {
        "event": "answer",
        "time": 0,
        "approved": False,
    }
    assert Entry(event=Event.INTENT, time=1, warrant=fingerprint(WARRANT)).to_json()["warrant"] == MARK


def test_what_draws_nothing_is_shown_as_an_escape():
    assert visible("éX \x1b\n\u202e\u3164\ufe0f") == r"éX \x1b\n\u202e\u3164\ufe0f"
    assert visible("a\n\t", keep="\n") == "a\n\\t"
    assert visible("\U00017000") == "\U00017000"  # A letter that has no name.


def test_a_cut_says_how_much_there_was():
    assert clip("abc", 3) == excerpt("abc", 3) == "abc"
    assert clip("abcde", 3).startswith("abc… (2 ")
    assert excerpt("abcde", 3).startswith("abc… (5 ")
    assert excerpt("a\nb", 4) == r"a\nb"
    assert excerpt("\n\n\n", 4).startswith(r"\n\n… (3 ")
    assert excerpt("a" * 201).startswith("a" * 200 + "…")


@pytest.mark.parametrize(
    ("place", "expected"),
    [((), "wrong"), (("a.yaml",), "a.yaml: wrong"), (("a.yaml", 3), "a.yaml:3: wrong"), ((None, 3), "wrong")],
)
def test_a_config_error_starts_with_its_place(place, expected):
    assert str(ConfigError("wrong", *place)) == expected


def test_an_unknown_tools_name_is_quoted_and_bounded():
    assert repr("a\n" * 64) in str(UnknownTool("a\n" * 1000))


def test_an_upstream_error_is_kept_whole():
    error = {"code": 7, "message": "no luck", "data": [1]}
    assert (str(UpstreamError(error)), UpstreamError(error).error) == ("no luck", error)
    assert "error" in str(UpstreamError({}))


def test_a_refusal_of_any_code_has_a_next_step():
    for code in Code:
        refusal = Refusal(code, "because of X.")
        assert refusal.next_step
        assert f"({code}): because of X. {refusal.next_step}" in str(refusal)


def test_a_refusal_names_its_rule_and_its_own_next_step():
    refusal = Refusal(Code.FLOOR, "because", rule="a.b", next_step="Do this.", approval_id="7")
    assert str(refusal).endswith("(floor, rule a.b): because. Do this.")
    assert (refusal.reason, refusal.rule, refusal.approval_id) == ("because", "a.b", "7")
