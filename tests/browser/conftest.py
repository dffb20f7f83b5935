import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

expect.set_options(timeout=20_000)


def find_chromium():
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


@pytest.fixture(scope="package")
def chromium():
    if not (program := find_chromium()):
        assert not os.environ.get("CI"), "CI must have Chromium."
        pytest.skip("no Chromium was found on PATH or in $CHROMIUM")
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        # Playwright keeps an event loop on this thread, which Django would take for async code.
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def problems():
    """The console's errors. A test that causes some on purpose clears them."""
    found = []
    yield found
    assert found == []


@pytest.fixture
def visit(chromium, live_server, transactional_db, problems):
    """Opens a browser of its own for a user, and signs them in."""
    contexts = []

    def visit(user, path="/review/exams/", fake_timers=False, **options):
        context = chromium.new_context(base_url=live_server.url, **options)
        contexts.append(context)
        context.on("console", lambda m: m.type == "error" and problems.append(m.text))
        context.on("weberror", lambda error: problems.append(str(error.error)))
        if fake_timers:
            context.clock.install()
        page = context.new_page()
        page.goto(f"/accounts/login/?next={path}")
        if user:
            sign_in(page, user)
        return page

    yield visit
    for context in contexts:
        context.close()


def sign_in(page, user):
    page.fill("[name=username]", user.username)
    page.fill("[name=password]", "pass-" + user.username)
    with page.expect_navigation():
        page.press("[name=password]", "Enter")
