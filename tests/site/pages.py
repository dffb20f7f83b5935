"""Fills in and sends a page's form as a browser does."""

import re
from html import unescape
from html.parser import HTMLParser


class _Entries(HTMLParser):
    def __init__(self):
        super().__init__()
        self.entries, self.open = {}, None

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        name, kind = given.get("name"), given.get("type")
        if tag == "input" and name and kind != "submit":
            if kind not in ("checkbox", "radio") or "checked" in given:
                value = given.get("value", "on" if kind == "checkbox" else "")
                self.entries.setdefault(name, []).append(re.sub(r"[\r\n]", "", value))
        elif tag in ("textarea", "select"):
            self.open, self.entries[name] = name, [""]
        elif tag == "option" and "selected" in given:
            self.entries[self.open] = [given["value"]]

    def handle_data(self, data):
        if self.lasttag == "textarea" and self.open:
            self.entries[self.open] = [re.sub(r"\r?\n", "\r\n", data.removeprefix("\n"))]

    def handle_endtag(self, tag):
        if tag in ("textarea", "select"):
            self.open = None


def entries(page):
    """What the page's forms would post if nothing were typed."""
    parser = _Entries()
    parser.feed(page.text)
    return parser.entries


def notices(page):
    """The admin's messages, a line each."""
    listed = re.search(r'<ul class="messagelist">(.*?)</ul>', page.text, re.DOTALL)
    items = re.findall(r"<li[^>]*>(.*?)</li>", listed[1] if listed else "", re.DOTALL)
    return "\n".join(unescape(re.sub(r"<[^>]+>", "", item)).strip() for item in items)


def save(client, url, **typed):
    return client.post(url, entries(client.get(url)) | typed, follow=True)


LOANS, POSTINGS = "/admin/lending/loan/", "/admin/lending/posting/"


def choose(client, action, ids, url=LOANS):
    """Open an action's confirmation page. Returns a function that sends it, any number of times."""
    form = entries(client.post(url, {"action": action, "_selected_action": ids, "index": 0}))
    assert "shown" in form
    return lambda sender=client, **typed: notices(sender.post(url, form | typed, follow=True))


def run(client, action, ids, url=LOANS, **typed):
    return choose(client, action, ids, url)(**typed)
