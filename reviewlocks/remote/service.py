"""One HTTP request to the service, and what its answer means."""

import asyncio
import json
import math
from collections.abc import Iterable, Mapping
from functools import cache
from ssl import SSLContext
from typing import Any
from urllib.parse import quote
from urllib.request import getproxies, proxy_bypass

import httpx
from asgiref.sync import async_to_sync

from ..exceptions import RemoteUnavailable

MAX_ANSWER = 1_000_000  # bytes
MAX_MESSAGE = 300


def address(base: str, ids: Iterable[str], previous: str, limit: int) -> tuple[str, set[str]]:
    """The URL with as many of the ids as fit in `limit` characters, and which ones those are."""
    url = f"{base}{'&' if '?' in base else '?'}prevId={quote(previous, safe='')}&ids="
    room, sent = limit - len(url), {}
    for key in ids:
        quoted = quote(key, safe="")
        if key not in sent and len(quoted) < room:
            sent[key], room = quoted, room - len(quoted) - 1
    return url + ",".join(sorted(sent.values())), set(sent)


@cache
def _certificates() -> SSLContext:
    return httpx.create_ssl_context()  # slow to load


@async_to_sync
async def get(url: str, headers: Mapping[str, str], seconds: float) -> tuple[int, bytes]:
    """The status and body. Async, because only a task can be stopped in the middle of a read."""
    target, proxies = httpx.URL(url), getproxies()
    # Chosen here, because httpx fails on a SOCKS proxy even for a host that is to bypass it.
    proxy = None if proxy_bypass(target.host) else proxies.get(target.scheme, proxies.get("all"))
    options: Any = {"proxy": proxy, "trust_env": False, "verify": _certificates(), "timeout": None}
    body = b""
    async with (
        asyncio.timeout(seconds),
        httpx.AsyncClient(**options) as client,
        client.stream("GET", url, headers=headers) as response,
    ):
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_ANSWER:
                raise RemoteUnavailable(f"The answer has over {MAX_ANSWER:,} bytes.")
    return response.status_code, body


def parse(body: bytes) -> dict[str, Any]:
    """A JSON object that can be stored and shown, or an empty one if the body is none."""

    def finite(text: str) -> float | None:
        return float(text) if math.isfinite(float(text)) else None

    try:
        answer = json.loads(body, parse_float=finite, parse_constant=finite)
        # Half of a surrogate pair is legal in JSON, and in no page.
        answer = json.loads(json.dumps(answer, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        return {}
    return answer if isinstance(answer, dict) else {}


def message(answer: Mapping[str, Any]) -> str:
    return str(answer.get("msg") or "")[:MAX_MESSAGE]


def said(code: Any, answer: Mapping[str, Any]) -> str:
    text = message(answer)
    return f"The service answered {code}: {text}" if text else f"The service answered {code}."
