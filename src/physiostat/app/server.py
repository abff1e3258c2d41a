"""Serve a Shiny app behind the guards that patient data needs."""

import io
import ipaddress
import re
import socket
import sys
import webbrowser
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass
from typing import TextIO
from urllib.parse import urlsplit

import uvicorn
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from physiostat.errors import InputError, check_range

LOOPBACK = "127.0.0.1"
MEGABYTE = 1_000_000
_HEADERS = {
    # No inline script and no eval: a page's scripts are files in `static`.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; font-src 'self' data:; object-src 'none'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'self'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_PLACE_IN_CODE = re.compile(r'^ *File "[^"\n]+\.py", line \d+, in [\w<>]+$', re.MULTILINE)
_KIND_OF_ERROR = re.compile(r"^[\w.]+(?:Error|Exception)\b", re.MULTILINE)


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"


@dataclass(frozen=True)
class Guarded:
    """An ASGI app that answers only its own pages, under its own name."""

    app: ASGIApp
    host: str
    max_upload_mb: float

    def _is_own_name(self, host_header: str) -> bool:
        """Another name could be a stranger's, pointed at this machine to get round Origin."""
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
        except ValueError:
            return False
        if is_loopback(name) or is_loopback(self.host):
            return is_loopback(name)
        return bool(_address(name)) or name in (self.host.lower(), socket.gethostname().lower())

    def _refusal(self, headers: Headers) -> tuple[str, int] | None:
        host = headers.get("host", "")
        if not self._is_own_name(host):
            return "This server does not answer to that name.", 403
        own_origins = (f"http://{host}", f"https://{host}")
        follows_link = headers.get("sec-fetch-dest") == "document"
        is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if headers.get("origin", own_origins[0]) not in own_origins or (
            is_foreign and not follows_link
        ):
            return "Requests from other sites are refused.", 403
        if "transfer-encoding" in headers:
            return "An upload must state its size.", 411
        if int(headers.get("content-length", 0)) > self.max_upload_mb * MEGABYTE:
            return f"An upload can be at most {self.max_upload_mb:g} MB.", 413
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = scope["type"] != "lifespan" and self._refusal(Headers(scope=scope))
        if not refusal:
            await self.app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await PlainTextResponse(*refusal)(scope, receive, send_with_headers)


class ValueFreeLog(io.TextIOBase):
    """Passes on where an error arose and its kind. Its message could quote a patient's value."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        for line in _PLACE_IN_CODE.findall(text) + _KIND_OF_ERROR.findall(text):
            print(line, file=self._stream, flush=True)
        return len(text)


def serve(
    shiny_app: ASGIApp,
    host: str = LOOPBACK,
    port: int = 0,
    open_browser: bool = True,
    max_upload_mb: float = 0,
) -> None:
    """Serve until interrupted. Port 0 takes a free one. By default nothing can be uploaded."""
    check_range("port", port, 0, 65535)
    if not host.strip():
        raise InputError(f"host is empty; it must be an address such as {LOOPBACK}.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Try another --port or --host."
        ) from None
    name = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    url = f"http://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}/"
    print(f"Open {url} in a browser. Ctrl+C stops the server.", flush=True)
    if not is_loopback(host):
        print("Other computers can reach it, with no password and no encryption.", flush=True)
    if open_browser:
        webbrowser.open(url)
    with listener, redirect_stderr(ValueFreeLog(sys.stderr)), suppress(KeyboardInterrupt):
        config = uvicorn.Config(
            Guarded(shiny_app, host, max_upload_mb),
            interface="asgi3",
            log_level="error",
            access_log=False,
            use_colors=False,
            server_header=False,
            ws_max_size=MEGABYTE,
            timeout_graceful_shutdown=5,
        )
        uvicorn.Server(config).run([listener])
