"""Listen, say where, and serve until interrupted."""

from __future__ import annotations

import contextlib
import errno
import signal
import socket
from collections.abc import Callable

import uvicorn

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.web.service.app import create_app
from memtrace_analysis.web.service.settings import Settings
from memtrace_analysis.web.service.store import RunStore

_DEFAULT_PORT = 8321
_SHUTDOWN_SECONDS = 2


def run_service(settings: Settings, port: int | None, announce: Callable[[str], None], *, may_be_empty: bool) -> None:
    """With no `port`, use the default one, or any if that is taken. `announce` is given the URL."""
    # Uvicorn shuts down on SIGTERM and then raises it again, which would leave the uploads on disk.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.closing(RunStore(settings)) as store, _listen(settings.host, port) as listener:
        if not store.runs()[0] and not may_be_empty:
            store.add(settings.path)
        config = uvicorn.Config(
            create_app(store),
            log_level="warning",
            access_log=False,  # it would hold the token
            server_header=False,
            proxy_headers=False,
            ws="none",
            lifespan="off",
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        with contextlib.suppress(KeyboardInterrupt):
            announce(f"http://{_url_host(settings.host)}:{listener.getsockname()[1]}/?token={settings.token}")
            _Server(config, store).run([listener])


class _Server(uvicorn.Server):
    """Stops users' SQL first, since the process cannot exit while a thread runs it."""

    def __init__(self, config: uvicorn.Config, store: RunStore) -> None:
        super().__init__(config)
        self._store = store

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._store.stopping.set_result(None)
        await super().shutdown(sockets)


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, _DEFAULT_PORT if port is None else port), family=family)
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return _listen(host, 0)
        reason = (error.strerror or str(error)).partition(" (while")[0]
        raise MemtraceError(
            f"Cannot listen on {host}, port {_DEFAULT_PORT if port is None else port}: {reason}. "
            "Give another --host or --port; --port 0 takes any free one."
        ) from None


def _url_host(host: str) -> str:
    if host in ("0.0.0.0", "::"):
        return socket.gethostname()
    return f"[{host}]" if ":" in host else host
