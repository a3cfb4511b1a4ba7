"""The values that check themselves as they are made."""

import math

import pytest

from mcp_warrant.core.call import Principal, remote_principal
from mcp_warrant.core.effects import Effect
from mcp_warrant.core.errors import ConfigError
from mcp_warrant.core.settings import HostSettings
from mcp_warrant.core.text import readable_texts

CLAIMS = {
    "scope": "read write",
    "scp": "a b",
    "name": "Ada Example",
    "groups": ["dev", None],
    "realm": {"roles": ["admin"], "a.b": {"c": 1}},
    "https://id.example/app": {"tier": "gold"},
}


@pytest.mark.parametrize(
    ("claim", "values"),
    [
        ("scope", ["read", "write"]),
        ("scp", ["a", "b"]),
        ("name", ["Ada Example"]),
        ("groups", ["dev"]),
        ("realm.roles", ["admin"]),
        ("realm.a.b.c", [1]),
        ("https://id.example/app.tier", ["gold"]),
        ("name.first", []),
        ("absent", []),
    ],
)
def test_a_claim_is_found_also_under_names_with_dots(claim, values):
    assert Principal("ada", CLAIMS).values(claim) == values


@pytest.mark.parametrize("subject", ["", "local", "a\nb", "a" * 256])
def test_a_token_cannot_name_the_local_caller_or_nobody(subject):
    with pytest.raises(ValueError, match="subject"):
        remote_principal(subject, {})


@pytest.mark.parametrize("subject", ["a", "a" * 255])
def test_a_remote_caller_keeps_its_subject_and_claims(subject):
    principal = remote_principal(subject, CLAIMS)
    assert (principal.id, principal.claims) == (subject, CLAIMS)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"kind": "sql", "arg": "q", "dialect": "oracle"}, "one of postgres, mysql, sqlite"),
        ({"kind": "sql", "arg": "q", "forbid": "users"}, "a list of tables"),
        ({"kind": "file_read", "arg": ""}, "`arg` is missing"),
    ],
)
def test_a_malformed_effect_is_refused(fields, cause):
    with pytest.raises(ConfigError, match=cause):
        Effect(**fields)


def test_an_effect_keeps_no_list_that_its_author_could_change():
    assert Effect("sql", "q", forbid=["users"]).forbid == ("users",)
    assert Effect("code_exec", "").arg == ""


@pytest.mark.parametrize("seconds", [0, True, "5", math.inf, math.nan])
def test_a_lifetime_is_a_finite_number_above_zero(seconds):
    with pytest.raises(ConfigError, match=r"^warrant_ttl must"):
        HostSettings(warrant_ttl=seconds)


@pytest.mark.parametrize(
    ("block", "texts"),
    [
        ({"type": "image", "data": "AAAA"}, ["type", "image"]),
        ({"type": "audio", "data": "AAAA"}, ["type", "audio"]),
        ({"uri": "a:b", "blob": "AAAA"}, ["uri", "a:b"]),
        ({"type": "text", "data": "words", "blob": 7}, ["type", "text", "data", "words", "blob", "7"]),
    ],
)
def test_only_the_base64_of_a_picture_sound_or_resource_is_no_text(block, texts):
    assert readable_texts([block]) == texts
