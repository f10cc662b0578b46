"""What the route modules share."""

import functools
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, ParamSpec, TypeVar

import anyio
from fastapi import Depends, Path, Request, Response

from memtrace_analysis.text import formats
from memtrace_analysis.web.service.open_run import OpenRun
from memtrace_analysis.web.service.store import RunStore

P = ParamSpec("P")
T = TypeVar("T")


async def _store(request: Request) -> RunStore:
    store: RunStore = request.app.state.store
    return store


Store = Annotated[RunStore, Depends(_store)]
RunId = Annotated[str, Path(alias="run", description="A run's id, with `-N` added for attempt N.")]


def _open(run_id: RunId, store: Store) -> OpenRun:
    return store.open(run_id)


RequestedRun = Annotated[OpenRun, Depends(_open)]


def json_response(document: Any, status: int = 200) -> Response:
    return Response(formats.to_json(document), status, media_type="application/json")


def slow(function: Callable[P, T]) -> Callable[P, Awaitable[T]]:
    """Run `function` in a separate thread pool, so that pages and charts never queue behind it."""

    @functools.wraps(function)
    async def run(*arguments: P.args, **keywords: P.kwargs) -> T:
        return await anyio.to_thread.run_sync(lambda: function(*arguments, **keywords), limiter=_slow_threads())

    return run


@functools.cache
def _slow_threads() -> anyio.CapacityLimiter:
    return anyio.CapacityLimiter(32)  # made on first use, because it needs the event loop
