"""Lets a request in or refuses it by its headers, bounds its upload, and cancels it when its client leaves."""

import asyncio
import ipaddress
import json
import secrets
from collections import Counter
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from captionzoo.web.limits import (
    LARGE_ROUTES,
    MAX_TEXT_BYTES,
    MAX_UPLOAD_BYTES,
    QUEUES,
    SLOWEST_BYTES_A_SECOND,
    STALL_SECONDS,
)

SAFETY_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


@dataclass
class Guard:
    """ASGI middleware around the whole server."""

    app: ASGIApp
    token: str | None
    in_flight: Counter[str] = field(default_factory=Counter)  # by path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *SAFETY_HEADERS]
            await send(message)

        path = scope["path"]
        if refused := self._refusal(path, Headers(scope=scope)):
            await refused(scope, receive, send_safely)
            return
        queue = path if path in QUEUES else ""
        self.in_flight[queue] += 1
        try:
            body = await _whole_body(receive, _body_limit(path))
            if isinstance(body, Response):
                await body(scope, receive, send_safely)
            else:
                await self._answer_unless_left(scope, body, receive, send_safely)
        finally:
            self.in_flight[queue] -= 1

    async def _answer_unless_left(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        messages = asyncio.Queue[Message]()
        messages.put_nowait({"type": "http.request", "body": body})
        answering = asyncio.ensure_future(self.app(scope, messages.get, send))
        leaving = asyncio.ensure_future(receive())  # after the body, only the end of the connection is left to hear of
        leaving.add_done_callback(lambda _: answering.cancel())
        try:
            await answering
        except asyncio.CancelledError:
            if not leaving.done():
                raise
        finally:
            leaving.cancel()

    def _refusal(self, path: str, headers: Headers) -> Response | None:
        host = headers.get("host", "")
        # Any site can point its own name at 127.0.0.1. It cannot know a token, so with one every name is safe.
        if not self.token and not _names_loopback(host):
            return refusal(403, "Without a token, this server answers only to localhost and loopback addresses.")
        if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            return refusal(403, "This server takes no requests from other sites' pages.")
        if self.token and path.startswith("/api/"):
            given = headers.get("authorization", "")
            if not secrets.compare_digest(given.encode(), f"Bearer {self.token}".encode()):
                return refusal(401, 'Send the token as "Authorization: Bearer TOKEN".', {"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > (limit := _body_limit(path)):
            return _too_large(limit)
        if path in QUEUES and self.in_flight[path] >= QUEUES[path]:
            return refusal(429, f"{QUEUES[path]} such requests are waiting. Try again shortly.", {"Retry-After": "1"})
        return None


def refusal(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    """The API's one kind of error."""
    # In ASCII, since a message may quote half of a surrogate pair, which UTF-8 cannot hold.
    return Response(json.dumps({"detail": message}), status, headers, "application/json")


def is_loopback(name: str) -> bool:
    """Whether a host's name or address means this machine alone."""
    try:
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


async def _whole_body(receive: Receive, limit: int) -> bytes | Response:
    """The body, or the refusal of one that stalls, breaks off or grows too large."""
    body = bytearray()
    now = asyncio.get_running_loop().time
    deadline = now() + STALL_SECONDS
    while True:
        try:
            async with asyncio.timeout_at(deadline):
                message = await receive()
        except TimeoutError:
            return refusal(408, "The upload stalled. Check the connection, and try again.", {"Connection": "close"})
        if message["type"] == "http.disconnect":
            return refusal(400, "The client has left.")
        body += message["body"]
        if len(body) > limit:
            return _too_large(limit)
        if not message["more_body"]:
            return bytes(body)
        deadline = min(deadline + len(message["body"]) / SLOWEST_BYTES_A_SECOND, now() + STALL_SECONDS)


def _too_large(limit: int) -> Response:
    return refusal(413, f"This route takes at most {limit / 1e6:g} MB. Send a smaller picture or less text.")


def _body_limit(path: str) -> int:
    return MAX_UPLOAD_BYTES if path in LARGE_ROUTES else MAX_TEXT_BYTES


def _names_loopback(host_header: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False
