from collections.abc import Callable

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
