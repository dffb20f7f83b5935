"""The Content-Security-Policy, and whose address a request comes from."""

from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest, HttpResponse

View = Callable[[HttpRequest], HttpResponse]

POLICY = "default-src 'self'; object-src 'none'; base-uri 'none'; frame-ancestors 'none'"
# Swagger UI has inline styles and images.
API_DOCS_POLICY = f"{POLICY}; style-src 'self' 'unsafe-inline'; img-src 'self' data:"


def content_security_policy(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        api_docs = getattr(request.resolver_match, "url_name", None) == "api-docs"
        response.headers["Content-Security-Policy"] = API_DOCS_POLICY if api_docs else POLICY
        return response

    return middleware


def client_address(request: HttpRequest) -> str | None:
    """Each of our proxies appends its caller to X-Forwarded-For. A client may forge the rest."""
    callers = request.headers.get("X-Forwarded-For", "").split(",")
    if 0 < settings.PROXY_COUNT <= len(callers):
        client = callers[-settings.PROXY_COUNT].strip()
        with suppress(ValueError):
            return str(ip_address(client))
        with suppress(ValueError):  # some proxies add the port
            return str(ip_address(urlsplit(f"//{client}").hostname or ""))
    return request.META.get("REMOTE_ADDR")
