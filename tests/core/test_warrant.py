from dataclasses import replace

import pytest

from mcp_warrant.core.call import Call, Principal, Tool
from mcp_warrant.core.effects import Tier
from mcp_warrant.core.fingerprint import warrant_hash
from mcp_warrant.core.records import Approval, WarrantState
from mcp_warrant.core.refusal import Code, Refusal
from mcp_warrant.core.warrant import mint, mismatch, require_live

KEY, NONCE = b"k" * 32, bytes(range(12))
TOOL = Tool("srv", "note", "note", {}, "pin", Tier.REVERSIBLE, "/")


def call(tool=TOOL, principal="kit", policy="policy", **arguments):
    return Call.freeze(tool, Principal(principal), policy, {"a": 1, "b": 2} | arguments)


WARRANT = mint(KEY, call(), NONCE, 100, 10)


def question(asked_at, answered_at=None, expires_at=1000):
    texts = ["id", "call_key", "principal", "server", "tool", "pin", "policy_digest", "sentence", "details", "basis"]
    times = {"asked_at": asked_at, "answered_at": answered_at, "expires_at": expires_at}
    return Approval(**dict.fromkeys(texts, ""), paths=(), **times)


def refused(record, now, questions=()):
    with pytest.raises(Refusal) as refusal:
        require_live(record, now, questions)
    return refusal.value


def test_a_warrant_that_an_earlier_process_minted_is_spelled_the_same():
    minted = mint(KEY, call(), NONCE, 100, 10)
    assert minted.text == "wrt_000102030405060708090a0b31d1005190b4061a366e23a158511d44"
    assert (minted.record.hash, minted.record.minted_at, minted.record.expires_at) == (
        warrant_hash(minted.text),
        100,
        110,
    )
    assert minted.record.fields["arguments.a"] == "b7eeb8644da911c5"
    assert minted.text not in repr(minted)
    assert mismatch(KEY, minted.text, minted.record, call()) is None


@pytest.mark.parametrize(
    ("other", "differs"),
    [
        ({"principal": "pat", "a": 0}, "principal"),
        ({"tool": replace(TOOL, name="other")}, "op"),
        ({"tool": replace(TOOL, server="other")}, "op"),
        ({"tool": replace(TOOL, pin="other")}, "the tool's definition"),
        ({"policy": "other"}, "the policy"),
        ({"b": "2"}, "arguments.b"),
        ({"c": None}, "arguments.c"),
    ],
)
def test_a_warrant_is_bound_to_each_part_of_its_call(other, differs):
    minted = mint(KEY, call(), NONCE, 100, 10)
    refusal = mismatch(KEY, minted.text, minted.record, call(**other))
    assert refusal.code is Code.WARRANT_MISMATCH
    assert f"({differs} differs)" in refusal.reason


@pytest.mark.parametrize("edit", [{"minted_at": 99}, {"expires_at": 111}])
def test_a_warrant_is_bound_to_its_times(edit):
    assert "the stored record" in mismatch(KEY, WARRANT.text, replace(WARRANT.record, **edit), call()).reason


def test_a_warrant_is_bound_to_the_hosts_key_and_to_its_nonce():
    assert mismatch(b"another key", WARRANT.text, WARRANT.record, call())
    assert mismatch(KEY, WARRANT.text.replace("wrt_0", "wrt_1"), WARRANT.record, call())
    assert mismatch(KEY, "wrt_\ud800", WARRANT.record, call())


def test_the_record_holds_no_warrant_that_came_as_an_arguments_name():
    assert WARRANT.text not in repr(mint(KEY, call(**{WARRANT.text: 1}), NONCE, 100, 10).record)


def test_only_a_live_record_passes():
    assert require_live(WARRANT.record, 109.9, ()) is WARRANT.record
    spent, burned = (replace(WARRANT.record, state=state) for state in (WarrantState.SPENT, WarrantState.BURNED))
    assert refused(None, 100).code is Code.WARRANT_UNKNOWN
    assert refused(spent, 100).code is refused(burned, 100).code is Code.WARRANT_SPENT
    assert ["burned" in refused(record, 100).reason for record in (spent, burned)] == [False, True]


@pytest.mark.parametrize(
    ("questions", "expiry"),
    [
        ([], 110),
        ([question(105, 125)], 130),
        ([question(105, 105)], 110),
        ([question(90, 103)], 113),
        ([question(80, 90)], 110),
        ([question(110, 150)], 110),
        ([question(105, expires_at=135)], 140),
        ([question(129, 140), question(105, 125)], 141),
    ],
)
def test_a_warrants_clock_stops_while_a_person_thinks(questions, expiry):
    assert require_live(WARRANT.record, expiry - 0.01, questions) is WARRANT.record
    assert refused(WARRANT.record, expiry, questions).code is Code.WARRANT_EXPIRED


def test_a_repeat_is_the_same_write_whoever_makes_it():
    assert call(replace(TOOL, pin="other"), "pat", "other").repeat_key == call().repeat_key
    others = call(), call(a=2), call(replace(TOOL, name="other")), call(replace(TOOL, server="other"))
    assert len({other.repeat_key for other in others}) == 4


def test_a_frozen_call_hands_out_copies():
    frozen = call(deep=[[1]])
    frozen.arguments()["deep"][0].append(2)
    assert frozen.arguments()["deep"] == [[1]]


def test_a_frozen_call_does_not_hold_its_arguments_to_the_default_depth():
    deep = []
    for _ in range(80):
        deep = [deep]
    assert call(deep=deep).arguments()["deep"] == deep
