"""Only our own page may use the server, and the page may load nothing from elsewhere."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK = "127.0.0.1"

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class _SameOrigin:
    """Another port of this machine is another origin too."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers = Headers(raw=scope.get("headers", []))
        own = f"http://{headers.get('host')}"
        answer = self.app if headers.get("origin", own) == own else PlainTextResponse("Invalid origin header", 403)
        await answer(scope, receive, send_with_headers)


GUARDS = (Middleware(TrustedHostMiddleware, [LOOPBACK, "localhost"], www_redirect=False), Middleware(_SameOrigin))
