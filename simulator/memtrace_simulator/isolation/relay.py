"""The command's only way out: an HTTP server that passes GET and HEAD on to the model hub.

It is also the command's HTTP proxy. As such it refuses everything, which gives the names of the hosts that were tried.
"""

import contextlib
import functools
import http.client
import json
import re
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, unquote, urlsplit

from memtrace_simulator import weight_files
from memtrace_simulator.isolation.hub import Hub

_NOT_PASSED_ON = {"host", "connection", "keep-alive", "transfer-encoding", "proxy-authorization", "proxy-connection"}
_PATHS_INFO = re.compile(r"(/api/.+)/paths-info/([^/]+)")
_MODEL_FILE = re.compile(r"/(?!datasets/|spaces/).+/resolve/.+")
_LARGEST_BODY = 1 << 20

_hub = functools.cache(Hub)  # loading certificates takes time, and many commands never ask


def serve(listener: socket.socket, blocked: list[str]) -> None:
    """Adds to `blocked` what it refuses."""
    while True:
        threading.Thread(target=_answer, args=[listener.accept()[0], blocked], daemon=True).start()


def _answer(connection: socket.socket, blocked: list[str]) -> None:
    with connection, contextlib.suppress(OSError):  # the client has hung up
        _Request(connection, blocked)


class _Request(BaseHTTPRequestHandler):
    def __init__(self, connection: socket.socket, blocked: list[str]) -> None:
        self._blocked = blocked
        self._address = "http://{}:{}".format(*connection.getsockname())
        super().__init__(connection, ("", 0), None)  # type: ignore[arg-type]  # it needs no server

    def log_message(self, format: str, *args: object) -> None:
        """Its stderr is the command's."""

    def _handle(self) -> None:
        path = urlsplit(self.path).path
        length = self.headers.get("Content-Length", "")
        body = self.rfile.read(min(int(length), _LARGEST_BODY)) if length.isdigit() else b""
        try:
            if not self.path.startswith("/"):
                host = self.path if self.command == "CONNECT" else urlsplit(self.path).netloc.rpartition("@")[2]
                self._refuse(host, "blocks the network; --allow-network lifts this")
            elif self.command in ("GET", "HEAD"):
                self._pass_on(path)
            elif self.command == "POST" and (match := _PATHS_INFO.fullmatch(path)):
                paths = parse_qs(body.decode()).get("paths", [])
                self._reply(200, _hub().paths_info(match[1], match[2], paths, self._request_headers()))
            else:
                self._refuse(f"{self.command} {path} on the model hub", "only reads from the model hub")
        except (OSError, ValueError, http.client.HTTPException) as error:
            self._reply(502, {"error": f"memtrace dry-run cannot reach {_hub().endpoint}: {error}"})

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_CONNECT = _handle

    def _request_headers(self) -> dict[str, str]:
        headers = {name.lower(): value for name, value in self.headers.items()}
        return {name: value for name, value in headers.items() if name not in {*_NOT_PASSED_ON, "content-length"}}

    def _pass_on(self, path: str) -> None:
        if self.command == "GET" and self._asks_for_weights(path):
            reason = "does not download weights. To get placeholders, import torch first and use huggingface_hub"
            self._refuse(f"the download of {unquote(path[1:])}", reason)
            return
        with _hub().read(self.command, self.path, self._request_headers()) as response:
            self.send_response_only(response.status)
            for name, value in response.headers.items():
                if name.lower() not in _NOT_PASSED_ON:  # `Link` has the address of a listing's next page
                    self.send_header(name, value.replace(_hub().endpoint, self._address))
            with contextlib.suppress(OSError, http.client.HTTPException):  # too late for an error status
                self.end_headers()
                shutil.copyfileobj(response, self.wfile)

    def _asks_for_weights(self, path: str) -> bool:
        is_part = re.fullmatch(r"bytes=\d*-\d+", self.headers.get("Range", ""))
        if is_part or not _MODEL_FILE.fullmatch(path) or not weight_files.holds_weights(path, None):
            return False
        with _hub().read("HEAD", self.path, self._request_headers()) as response:
            size = response.headers.get("Content-Length")
            return response.status < 400 and weight_files.holds_weights(path, int(size) if size else None)

    def _refuse(self, target: str, reason: str) -> None:
        # `datasets` makes this name from HF_ENDPOINT, and does without the service.
        if not target.startswith("datasets-server.127."):
            self._blocked.append(target)
        self._reply(405 if self.path.startswith("/") else 403, {"error": f"memtrace dry-run {reason}"})

    def _reply(self, status: int, content: object) -> None:
        body = json.dumps(content).encode()
        self.send_response_only(status, content["error"] if isinstance(content, dict) and status < 500 else None)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
