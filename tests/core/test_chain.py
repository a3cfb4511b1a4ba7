import hashlib

import pytest

from mcp_warrant.core.chain import GENESIS, Head, Tampered, Walk, heads_from_json, heads_to_json, link

FIRST = Head(1, link(GENESIS, "one"))
OTHER = Head(2, link(GENESIS, "other"))
SECOND = Head(3, link(FIRST, "two"))


def test_a_hash_covers_the_line_and_the_hash_before_it():
    assert SECOND.hash == hashlib.sha256(hashlib.sha256(b"one").hexdigest().encode() + b"two").hexdigest()


def test_a_walk_follows_interleaved_chains():
    walk = Walk({})
    for step in ((0, FIRST, "one"), (7, OTHER, "other"), (0, SECOND, "two")):
        walk.step(*step)
    assert (walk.start, walk.heads, walk.entries) == ({}, {0: SECOND, 7: OTHER}, 3)


def test_a_walk_can_start_where_an_archive_ended():
    walk = Walk({0: FIRST})
    walk.step(0, SECOND, "two")
    assert (walk.start, walk.heads) == ({0: FIRST}, {0: SECOND})


@pytest.mark.parametrize(
    ("chain", "head", "line"),
    [(0, SECOND, "edited"), (5, SECOND, "two"), (5, FIRST, "one"), (0, SECOND._replace(seq=1), "two")],
    ids=["edited", "its predecessor missing", "repeated", "out of order"],
)
def test_a_walk_names_the_entry_that_does_not_follow(chain, head, line):
    walk = Walk({})
    walk.step(0, FIRST, "one")
    with pytest.raises(Tampered, match=f"entry {head.seq} "):
        walk.step(chain, head, line)


def test_heads_have_one_stored_form():
    stored = heads_to_json({7: OTHER, 0: FIRST})
    assert stored == [[0, 1, FIRST.hash], [7, 2, OTHER.hash]]
    assert heads_from_json(stored) == {0: FIRST, 7: OTHER}


@pytest.mark.parametrize("stored", [None, {}, [1], [[0, 1]], [[0, True, "a"]], [[0, 1, "a"], (0, 1, "a")]])
def test_malformed_heads_are_tampering(stored):
    with pytest.raises(Tampered, match="chains"):
        heads_from_json(stored)
