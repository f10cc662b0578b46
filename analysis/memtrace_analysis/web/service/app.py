"""The service as an ASGI application."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import anyio
from fastapi import FastAPI, Security
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.web.service import (
    api_answers,
    api_places,
    api_runs,
    documents,
    drops,
    page_answers,
    page_parts,
    pages,
    problems,
)
from memtrace_analysis.web.service.guard import Guard
from memtrace_analysis.web.service.library import Library
from torch_memtrace import __version__

_SLOW_THREADS = 32


def create_app(library: Library) -> Guard:
    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.slow_threads = anyio.CapacityLimiter(_SLOW_THREADS)
        yield

    app = FastAPI(
        title="memtrace",
        summary="Which rank, op, device and line holds a PyTorch job's memory.",
        version=__version__,
        lifespan=lifespan,
        openapi_url="/api/v1/openapi.json",
        docs_url=None,  # both viewers load their scripts from a CDN
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.library = library
    # The guard checks the token. This only puts it in the description.
    token = Security(HTTPBearer(auto_error=False, description="The token in the URL that memtrace serve printed."))
    refusals: dict[int | str, dict[str, Any]] = {"4XX": {"model": documents.Problem, "description": "Refused"}}
    for api in (api_runs, api_answers, api_places):
        app.include_router(api.router, prefix="/api/v1", dependencies=[token], responses=refusals)
    for private in (pages, page_parts, page_answers, drops):
        app.include_router(private.router)
    for kind in (MemtraceError, RequestValidationError, HTTPException, OSError, Exception):
        app.add_exception_handler(kind, problems.respond)
    return Guard(app, library.settings)
