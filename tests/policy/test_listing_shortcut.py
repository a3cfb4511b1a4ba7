from hypothesis import given
from hypothesis import strategies as st

from mcp_warrant.policy.globs import PathSet

NAMES = ["a", ".env", ".env.b", "b.pem", "\u00e9.pem", "e\u0301.pem", "*", "a\nb"]
WILD = ["**", "*", "*.pem", ".env.*", "?", "?.p?m", "\0*", "a**"]


def paths(names):
    return st.lists(st.sampled_from(names), min_size=1, max_size=3).map("/".join)


@given(
    st.lists(st.tuples(st.sampled_from(["/", "**/"]), paths(NAMES + WILD)).map("".join), max_size=3),
    st.lists(paths(NAMES), min_size=8),
)
def test_the_shortcut_changes_no_answer(patterns, tried):
    plain = PathSet(patterns)
    quick = plain.matcher()
    assert [quick(f"/{path}") for path in tried] == [plain.first_match(f"/{path}") is not None for path in tried]


def test_the_shortcut_keeps_case_folding():
    assert PathSet(["**/*.pem"], ignore_case=True).matcher()("/a/KEY.PEM")
