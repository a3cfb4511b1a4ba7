"""Postures, budgets, origins and signed versions: what a policy keeps between calls."""

import hushspec
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from support.bench import Person
from support.project import SECRET
from support.raw_client import refusal, text

from mcp_warrant.approvals.voiding import follow_policy
from mcp_warrant.core.call import Principal
from mcp_warrant.core.refusal import Refusal
from mcp_warrant.pipeline.ports import Answer
from mcp_warrant.policy.active import Rulebook
from mcp_warrant.store.policy_state import standing_owners

pytestmark = pytest.mark.anyio
ALL = ["tool_call", "file_access", "file_write", "egress", "shell"]
PAGE = {"url": "https://docs.example/"}
ADA, KIT = Principal("ada", {"seen": "public"}), Principal("kit", {"seen": "private"})
BY_CLAIM = {"context": {"origin": {"visibility": {"claim": "seen"}}}}


async def rule(bench, name, arguments, **caller):
    bench.clock.now += 1
    return refusal(await bench.call(name, arguments, **caller)).get("rule")


def origins(**public):
    profiles = [{"id": "public", "match": {"visibility": "public"}, **public}]
    return {"profiles": [*profiles, {"id": "private", "match": {"visibility": "private"}}]}


async def test_each_no_moves_its_own_callers_posture_once(bench):
    states = {"open": {"capabilities": ALL}, "wary": {"capabilities": ALL}, "shut": {"capabilities": []}}
    moves = [{"from": "open", "to": "wary", "on": "user_denial"}, {"from": "wary", "to": "shut", "on": "user_denial"}]
    bench.extend(posture={"initial": "open", "states": states, "transitions": moves})
    await rule(bench, "store", {"path": "a", "text": "1"}, person=Person(Answer.NO), principal=ADA)
    assert [await rule(bench, "browse", PAGE, principal=ADA) for _ in range(3)] == [None] * 3
    await rule(bench, "store", {"path": "a", "text": "2"}, person=Person(Answer.NO), principal=ADA)
    assert await rule(bench, "browse", PAGE, principal=ADA) == "extensions.posture.states.shut.capabilities"
    assert (await rule(bench, "browse", PAGE, principal=KIT), len(bench.ran)) == (None, 4)


async def test_a_budget_counts_what_a_command_reaches_and_a_timeout_renews_it(bench):
    states = {"open": {"capabilities": ALL, "budgets": {"egress_calls": 2, "tool_calls": 4}}}
    hourly = [{"from": "open", "to": "open", "on": "timeout", "after": "1h"}]
    bench.extend(posture={"initial": "open", "states": states, "transitions": hourly})
    assert await rule(bench, "shell", {"command": "curl https://docs.example/"}) is None
    spent = "extensions.posture.states.open.budgets."
    assert [await rule(bench, "browse", PAGE) for _ in range(2)] == [None, spent + "egress_calls"]
    assert [await rule(bench, "note", {"text": ""}) for _ in range(3)] == [None, None, spent + "tool_calls"]
    bench.clock.now += 3600
    assert (await rule(bench, "browse", PAGE), len(bench.ran)) == (None, 5)


async def test_a_profiles_budget_is_kept_for_the_callers_whom_it_matches(unopened):
    async with unopened.open(rules=BY_CLAIM) as bench:
        bench.extend(origins=origins(budgets={"egress_calls": 1}))
        rules = [await rule(bench, "browse", PAGE, principal=each) for each in (ADA, KIT, KIT, ADA)]
        (owner,) = await bench.store.transact(standing_owners)
    assert (rules, len(bench.ran)) == ([None] * 3 + ["extensions.origins.profiles.public.budgets.egress_calls"], 3)
    assert (owner.keys(), owner["principal"], owner["profile"]) == ({"policy", "principal", "profile"}, "ada", "public")


async def test_a_profile_can_withhold_a_result_that_held_a_secret(unopened):
    async def echo(admitted):
        return {"content": [{"type": "text", "text": SECRET * admitted.call.arguments()["limit"]}]}

    async with unopened.open(rules=BY_CLAIM) as bench:
        bench.extend(origins=origins(data={"block_sensitive_outputs": True, "allow_external_sharing": True}))
        bench.handler, leaking, plain = echo, {"path": "a", "limit": 1}, {"path": "a", "limit": 0}
        withheld = await bench.call("view", leaking, principal=ADA)
        assert refusal(withheld)["rule"] == "extensions.origins.profiles.public.data.block_sensitive_outputs"
        assert "Do not repeat the call" in text(withheld)
        assert "its result is withheld" in (await bench.journal("outcome"))[0]["detail"]
        assert await rule(bench, "view", plain, principal=ADA) is None
        assert text(await bench.call("view", leaking, principal=KIT)) == "[redacted]"


async def test_a_signed_policy_cannot_go_back_at_its_place_or_under_its_name(bench):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    key, write = Ed25519PrivateKey.generate().private_bytes(*form).decode(), bench.project.write
    keys = write("trusted.pub", hushspec.signing.public_key_from_private_key(key))

    async def follow(place, name, version):
        file = write(place, f'hushspec: "1.0.0"\nname: {name}\nmetadata: {{policy_version: {version}}}')
        write(f"{place}.sig", hushspec.sign_policy(hushspec.resolve_file(str(file))[1], key).to_json())
        rules = Rulebook(file, bench.root, keys=keys).last_good
        await bench.store.transact(lambda transaction: follow_policy(transaction, bench.clock(), rules))

    await follow("a.yaml", "one", 2)
    await follow("b.yaml", "two", 1)
    for place, name in (("a.yaml", "three"), ("c.yaml", "one")):
        with pytest.raises(Refusal, match="version 2 has been in force"):
            await follow(place, name, 1)
