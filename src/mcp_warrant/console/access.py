"""Who may use the console: the browser that opened the launch link, from the console's own pages."""

import hmac
import secrets
from collections.abc import Collection
from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response

ADDRESS = "127.0.0.1"
_FORM_BYTES = 16 * 1024
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With no-referrer, a browser would send `Origin: null` with the console's own forms.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Access:
    """Its three secrets live only in this process's memory, so no tool result or refusal can hold them."""

    def __init__(self, port: int) -> None:
        self._host = ADDRESS if port == 80 else f"{ADDRESS}:{port}"
        self.origin = f"http://{self._host}"
        self._cookie = f"warrant_console_{port}"
        self._launch, self._session, self.form_token = (secrets.token_urlsafe(32) for _ in range(3))
        self.launch_url = f"{self.origin}/?key={self._launch}"

    async def screen(self, request: Request, pass_on: RequestResponseEndpoint, open_paths: Collection[str]) -> Response:
        """`open_paths` are those of the approvers' login, to which a browser comes back without its cookie."""
        response = self._own_answer(request, open_paths) or await pass_on(request)
        response.headers.update(_HEADERS)
        return response

    def _own_answer(self, request: Request, open_paths: Collection[str]) -> Response | None:
        if request.headers.getlist("host") != [self._host]:
            return PlainTextResponse(f"The console answers only as {self.origin}.", 403)
        if request.scope["path"] in open_paths:
            return None
        reads = request.method in ("GET", "HEAD")
        if request.headers.get("origin", self.origin if reads else None) != self.origin:
            return PlainTextResponse("The request did not come from the console's own pages.", 403)
        if reads and _same(request.query_params.get("key"), self._launch):
            response = RedirectResponse("/", 303)
            response.set_cookie(self._cookie, self._session, httponly=True, samesite="strict")
            return response
        if not _same(request.cookies.get(self._cookie), self._session):
            return PlainTextResponse("Open the link that `mcp-warrant console` printed when it started.", 403)
        return None

    async def form(self, request: Request) -> dict[str, str]:
        """The fields of a form that the console itself drew."""
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > _FORM_BYTES:
                raise HTTPException(413, "The form is too large.")
        fields = dict(parse_qsl(body.decode(errors="replace")))
        if not _same(fields.get("token"), self.form_token):
            raise HTTPException(403, "This form is not from this launch of the console. Reload the page.")
        return fields


def _same(given: str | None, secret: str) -> bool:
    return given is not None and given.isascii() and hmac.compare_digest(given, secret)
