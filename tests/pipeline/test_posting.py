"""A question's post to a webhook, from a host in this process to a receiver on loopback."""

import hmac
import json
from contextlib import asynccontextmanager

import pytest
from starlette.requests import Request
from starlette.responses import Response
from support.raw_client import refusal
from support.stage import eventually, on_loopback

from mcp_warrant.approvals import webhook
from mcp_warrant.core.call import Principal

pytestmark = pytest.mark.anyio
KEY = "quince21Meadow77Anchor"


@pytest.fixture
def notified(unopened, monkeypatch):
    @asynccontextmanager
    async def opened(*statuses, **settings):
        """The receiver answers with each status in turn, then with 204. For None, it never answers."""
        posts, statuses = [], list(statuses)

        async def receiver(scope, receive, send):
            request = Request(scope, receive)
            posts.append((request, await request.body()))
            status = statuses.pop(0) if statuses else 204
            await (Response(status_code=status)(scope, receive, send) if status else receive())

        monkeypatch.setattr(webhook, "PAUSES", (0, 0, 0, 0))
        async with on_loopback(receiver) as url, unopened.open(plan={"webhook": (url, KEY)}, wait=0.01, **settings):
            yield posts

    return opened


async def ask(bench, text="private", principal=Principal("ada")):  # noqa: B008
    return refusal(await bench.call("store", {"path": "a", "text": text}, principal=principal))["approval_id"]


async def test_the_post_is_signed_holds_no_arguments_and_is_sent_before_the_host_ends(unopened, notified):
    async with notified(console_url="https://console.example") as posts:
        question = await ask(unopened, principal=Principal("<!a`&>"))
    ((request, body),) = posts
    link = f"https://console.example/questions/{question}"
    assert json.loads(body) == {
        "version": 1,
        "event": "question",
        "id": question,
        "principal": "<!a`&>",
        "server": "srv",
        "tool": "store",
        "asked_at": "2027-01-15T08:00:00+00:00",
        "expires_at": "2027-01-15T08:15:00+00:00",
        "url": link,
        "text": f"`&lt;!a'&amp;&gt;` needs a yes to call `srv/store`: {link}",
    }
    assert (request.method, request.headers["content-type"]) == ("POST", "application/json")
    assert request.headers["x-warrant-signature"] == "sha256=" + hmac.digest(KEY.encode(), body, "sha256").hex()


async def test_without_a_console_it_names_the_command(unopened, notified):
    async with notified() as posts:
        question = await ask(unopened)
    assert json.loads(posts[0][1])["text"].endswith(f": mcp-warrant approve {question}")


@pytest.mark.parametrize(
    ("statuses", "attempts", "problem"),
    [((503, 429), 3, None), ((404,), 1, "HTTP 404"), ((500,) * 5, 4, "HTTP 500"), ((None,) * 5, 4, "TimeoutError")],
)
async def test_only_a_passing_failure_is_tried_again(
    unopened, notified, monkeypatch, caplog, statuses, attempts, problem
):
    monkeypatch.setattr(webhook, "_REQUEST_SECONDS", 0.3 if None in statuses else 60)
    async with notified(*statuses) as posts:
        question = await ask(unopened)
        await eventually(lambda: caplog.messages or (not problem and len(posts) == attempts))
    logged = [f"Question {question} could not be posted to approval.notify ({problem})"]
    assert (caplog.messages, None in statuses or len(posts) == attempts) == (logged * bool(problem), True)


async def test_posts_that_wait_are_bounded(unopened, notified, monkeypatch, caplog):
    monkeypatch.setattr(webhook, "MOST_WAITING", 1)
    monkeypatch.setattr(webhook, "_LAST_SECONDS", 0)
    async with notified(None) as posts:
        await ask(unopened)
        await eventually(lambda: posts)
        dropped = await ask(unopened, "another")
    assert caplog.messages == [f"Question {dropped} is not posted to approval.notify: too many posts are waiting"]
    assert len(posts) == 1
