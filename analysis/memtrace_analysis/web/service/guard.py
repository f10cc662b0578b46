"""What every request must pass: the Host header, the token, its origin and its size."""

from __future__ import annotations

import ipaddress
import re
import secrets
import socket

from fastapi import Request
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from memtrace_analysis.text import units
from memtrace_analysis.web import assets
from memtrace_analysis.web.service.errors import Refused, respond
from memtrace_analysis.web.service.settings import Settings

_HOST = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9._-]+))(?::[0-9]{1,5})?")
_HEADERS = {
    "Content-Security-Policy": f"{assets.for_page(served=True).policy}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        request, cookie = Request(scope), None

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in (_HEADERS | ({"Set-Cookie": cookie} if cookie else {})).items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            self._check_host(request)
            cookie = self._check_token(request)
            self._check_origin(request)
            self._check_length(request)
        except Refused as refusal:
            await respond(request, refusal)(scope, receive, send_with_headers)
        else:
            await self._app(scope, receive, send_with_headers)

    def _check_host(self, request: Request) -> None:
        if not is_our_host(request.headers.get("host", ""), self._settings.host):
            raise Refused(403, "The Host header does not name this service. Use the URL that memtrace serve printed.")

    def _check_token(self, request: Request) -> str | None:
        """Returns the cookie to set, if the token came in the URL."""
        # Cookies are shared between ports, so each service has a name of its own.
        name, token = f"memtrace-{request.scope['server'][1]}", self._settings.token
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        offers = [request.query_params.get("token"), request.cookies.get(name)]
        if scheme.lower() == "bearer":
            offers.append(bearer)
        right = [secrets.compare_digest((offer or "").encode(errors="replace"), token.encode()) for offer in offers]
        if not any(right):
            raise Refused(
                401,
                "The token is missing or wrong. Open the URL that memtrace serve printed, "
                "or send its token as: Authorization: Bearer TOKEN",
            )
        return f"{name}={token}; Path=/; HttpOnly; SameSite=Strict" if right[0] else None

    def _check_origin(self, request: Request) -> None:
        """A page on another port of this host counts as the same site, and its requests would carry the cookie."""
        origin, headers = request.headers.get("origin"), request.headers
        embedded = headers.get("sec-fetch-site") == "same-site" and headers.get("sec-fetch-dest") != "document"
        if embedded or (origin is not None and origin.partition("://")[2].lower() != headers["host"].lower()):
            raise Refused(403, "Requests from other web pages are refused.")

    def _check_length(self, request: Request) -> None:
        """An upload is counted as it arrives. Any other body is read whole, so it must say that it is small."""
        if request.method == "POST" and request.scope["path"] in ("/api/v1/runs", "/api/v1/uploads"):
            return
        if "transfer-encoding" in request.headers:
            raise Refused(411, "Send the request with a Content-Length.")
        if int(request.headers.get("content-length", 0)) > self._settings.max_body_bytes:
            raise Refused(413, f"A request may take at most {units.format_size(self._settings.max_body_bytes)}.")


def is_our_host(header: str, bound: str) -> bool:
    """Any port will do, as a tunnel can change it. An attacker can point a DNS name here, but not an address."""
    match = _HOST.fullmatch(header.lower())
    if match is None:
        return False
    name = match["ipv6"] or match["name"]
    if is_loopback(name) or name == bound.lower():
        return True
    return not is_loopback(bound) and (_address(name) is not None or name == socket.gethostname().lower())


def is_loopback(name: str) -> bool:
    address = _address(name)
    return name == "localhost" if address is None else address.is_loopback


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None
