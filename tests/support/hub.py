"""A model hub on loopback, which redirects each weight file to a second server, as the real one does to its CDN."""

import contextlib
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "c" * 40


@dataclass
class Request:
    method: str
    path: str
    authorization: str | None
    sent_bytes: int


@dataclass
class Server:
    files: dict[str, bytes]  # by "owner/name/file"
    cdn: "Server | None" = None
    log: list[Request] = field(default_factory=list)
    port: int = 0

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self):
        hub, path = self.server.hub, unquote(urlsplit(self.path).path)
        status, headers, body = 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT}, b""
        if match := re.fullmatch(r"/api/\w+/([^/]+/[^/]+)(/tree)?.*", path):
            files = {k.removeprefix(f"{match[1]}/"): v for k, v in hub.files.items() if k.startswith(f"{match[1]}/")}
            tree = [{"type": "file", "path": k, "size": len(v), "oid": _etag(v)} for k, v in files.items()]
            info = {"id": match[1], "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
            status, headers, body = 200, {}, json.dumps(tree if match[2] else info).encode()
        elif (content := hub.files.get(re.sub(r"^/(datasets/)?(.+)/resolve/[^/]+", r"\2", path))) is not None:
            status, headers, body = 200, {"ETag": _etag(content), "X-Repo-Commit": COMMIT}, content
            if hub.cdn and not path.endswith(".json"):
                linked = {"X-Linked-Etag": headers.pop("ETag"), "X-Linked-Size": len(content)}
                status, headers, body = 302, {**headers, **linked, "Location": hub.cdn.url + self.path}, b""
            elif part := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
                headers["Content-Range"] = f"bytes {part[1]}-{part[2]}/{len(content)}"
                status, body = 206, content[int(part[1]) : int(part[2]) + 1]
        sent = b"" if self.command == "HEAD" else body
        hub.log.append(Request(self.command, path, self.headers["Authorization"], len(sent)))
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(sent)

    do_GET = do_HEAD = do_POST = do_PUT = answer


def _etag(content):
    return hashlib.sha1(content).hexdigest()


@contextlib.contextmanager
def serving(files, cdn=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.hub = Server(files, cdn, port=server.server_port)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.hub
        finally:
            server.shutdown()


@contextlib.contextmanager
def hub_with(files):
    with serving(files) as cdn, serving(files, cdn) as hub:
        yield hub
