from contextlib import contextmanager

from playwright.sync_api import expect

from reviewlocks.store import client
from tests.reviews.helpers import exams


def banner(page):
    return page.locator("[data-review-lock]")


def comment(page):
    return page.get_by_label("Comment")


@contextmanager
def heartbeat(page):
    """Wait until the page has shown the answer to a heartbeat that the block causes."""
    with page.expect_response(lambda r: r.url.endswith(("heartbeat/", "review-lock/"))) as reply:
        yield
    reply.value.finished()


def press_next(page):
    with page.expect_navigation():
        page.get_by_role("button", name="Next report").click()
    return page


def settled(page):
    """Wait out the page's first second, in which nothing acts."""
    page.wait_for_load_state()
    expect(page.locator("[data-acts][aria-disabled]")).to_have_count(0)
    return page


def open_other_actions(page):
    page.locator(".leave summary").click()


def pages_seen():
    """Whether each page that the server has heard from is still open."""
    redis = client.redis()
    keys = redis.keys(exams().store._key("pages:*"))
    return sorted(
        score > 0 for key in keys for _, score in redis.zrange(key, 0, -1, withscores=True)
    )
