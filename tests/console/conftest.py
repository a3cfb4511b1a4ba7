import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support.raw_client import PATIENCE

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


# Not for the session: while Playwright runs, its event loop keeps async tests from running theirs.
@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def tab(browser):
    """Fails its test if a script breaks, the content security policy blocks something, or a dialog opens."""
    complaints = []
    with browser.new_context() as context:
        tab = context.new_page()
        tab.set_default_timeout(PATIENCE * 1000)
        tab.on("pageerror", complaints.append)
        tab.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        tab.on("console", lambda line: "Content Security Policy" in line.text and complaints.append(line.text))
        yield tab
    assert complaints == []
