"""Reads from the model hub, with the user's proxy and certificate settings."""

import http.client
import json
import os
import posixpath
import re
import ssl
import urllib.request
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

_REDIRECTS = (301, 302, 303, 307, 308)
_MOST_REDIRECTS = 10
_TIMEOUT_S = 60
# The hub puts these on its redirect. A client that is never redirected needs them on the answer.
_FILE_HEADERS = ("X-Repo-Commit", "X-Linked-Etag", "X-Linked-Size")


class Hub:
    def __init__(self) -> None:
        self.endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
        # Without urllib's usual handlers, redirects and error statuses come back as plain responses.
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.ProxyHandler())
        self._opener.add_handler(urllib.request.UnknownHandler())
        self._opener.add_handler(urllib.request.HTTPHandler())
        self._opener.add_handler(urllib.request.HTTPSHandler(context=_certificates()))

    def read(self, method: str, path: str, headers: dict[str, str]) -> http.client.HTTPResponse:
        """Follows redirects. The names in `headers` are in lower case."""
        url, of_file = self.endpoint + path, dict[str, str]()
        for _ in range(_MOST_REDIRECTS):
            if urlsplit(url)[:2] != urlsplit(self.endpoint)[:2]:
                headers = {name: value for name, value in headers.items() if name not in ("authorization", "cookie")}
            request = urllib.request.Request(url, headers=headers, method=method)
            response: http.client.HTTPResponse = self._opener.open(request, timeout=_TIMEOUT_S)
            of_file = {name: response.headers[name] for name in _FILE_HEADERS if name in response.headers} | of_file
            if response.status not in _REDIRECTS or "Location" not in response.headers:
                for name, value in of_file.items():
                    del response.headers[name]
                    response.headers[name] = value
                return response
            response.close()
            url = urljoin(url, response.headers["Location"])
        raise OSError(f"too many redirects for {path}")

    def paths_info(self, repository: str, revision: str, paths: list[str], headers: dict[str, str]) -> list[Any]:
        """What the hub's `paths-info` gives, which is a POST, from the listings of the parent directories."""
        found = []
        for parent in sorted({posixpath.dirname(path) for path in paths}):
            page: str | None = f"{repository}/tree/{revision}/{quote(parent, safe='')}".rstrip("/")
            while page:
                with self.read("GET", page, headers | {"accept-encoding": "identity"}) as response:
                    if response.status == 404:
                        break
                    if response.status != 200:
                        raise OSError(f"status {response.status} for {page}")
                    found += [entry for entry in json.load(response) if entry["path"] in paths]
                    link = re.search(r'<([^>]+)>;\s*rel="next"', response.headers.get("Link", ""))
                    page = link[1].removeprefix(self.endpoint) if link else None
        return found


def _certificates() -> ssl.SSLContext:
    """The system's, SSL_CERT_FILE's and SSL_CERT_DIR's, and those that `requests` would be given."""
    context = ssl.create_default_context()
    for bundle in filter(None, map(os.environ.get, ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"))):
        if os.path.isfile(bundle):
            context.load_verify_locations(bundle)
    return context
