"""What a person does in the console, for Playwright."""

from urllib.parse import urlencode, urljoin

import pytest
from support.project import OVERRIDES, STRING, TOOLS, definition
from support.raw_client import code, refusal

on_both_databases = pytest.mark.parametrize("world", ["sqlite", "postgres"], indirect=True)
SCRIPT = {
    "tools": [*TOOLS, definition("mail", to=STRING)],
    "overrides": {**OVERRIDES, "mail": {"tier": "destructive", "effects": []}},
}
PHONE = {"width": 360, "height": 740}


def card_of(page, result):
    assert code(result) == "approval_required"
    return page.locator(f"[data-id='{refusal(result)['approval_id']}']")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def ready(target):
    """A page shows before its script runs, and until then its forms work as they do without scripts."""
    target.wait_for()
    target.page.wait_for_load_state()
    return target


def press(within, name):
    ready(button(within, name)).click()


def enter(page, link, path):
    """Open the launch link, and go straight to one page."""
    page.request.get(link, max_redirects=0)
    page.goto(urljoin(link, path))


def visit(page, name):
    page.get_by_role("navigation", name="Pages", exact=True).get_by_role("link", name=name).click()


def search(page, q="", **filters):
    """The calls that are found."""
    page.goto(urljoin(page.url, "/timeline?" + urlencode({"q": q, **filters})))
    return page.locator("details.call")


def opened(call):
    call.locator("summary").first.click()
    return call


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")


def is_whole(element):
    """No ancestor cuts it off, and it lies within the window's width."""
    return element.evaluate(
        """element => {
            const own = element.getBoundingClientRect();
            for (let around = element.parentElement; around; around = around.parentElement) {
                const clips = getComputedStyle(around).overflowX !== "visible";
                if (clips && own.right > around.getBoundingClientRect().right + 1) return false;
            }
            return own.width > 0 && own.right <= innerWidth && element.scrollWidth <= Math.ceil(own.width) + 1;
        }"""
    )
