"""What the groups of routes share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import anyio
from fastapi import Depends, Path, Query, Request, Response

from memtrace_analysis.text import formats
from memtrace_analysis.web.service.library import Library

T = TypeVar("T")


async def _library(request: Request) -> Library:
    library: Library = request.app.state.library
    return library


Runs = Annotated[Library, Depends(_library)]
RunId = Annotated[str, Path(description="A run's id, with `-N` added for attempt N.")]
PlaceKey = Annotated[str, Query(description="One of the run's places, such as `gpu-0` or `host-0`.")]
LATEST_NS = 2**62  # leaves room for arithmetic in 64 bits


def json_response(document: Any, status: int = 200) -> Response:
    return Response(formats.to_json(document), status, media_type="application/json")


async def apart(request: Request, work: Callable[[], T]) -> T:
    """Run what may be slow on threads of its own, so that pages and charts never queue behind it."""
    return await anyio.to_thread.run_sync(work, limiter=request.app.state.slow_threads)
