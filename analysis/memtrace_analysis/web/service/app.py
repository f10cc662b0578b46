"""The service as an ASGI application."""

from __future__ import annotations

from typing import Any

from fastapi import FastAPI, Security
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.web.service import answer_routes, errors, memory_routes, page_routes, run_routes, schemas
from memtrace_analysis.web.service.guard import Guard
from memtrace_analysis.web.service.store import RunStore
from torch_memtrace import __version__


def create_app(store: RunStore) -> Guard:
    app = FastAPI(
        title="memtrace",
        summary="Which rank, op, device and line holds a PyTorch job's memory.",
        version=__version__,
        openapi_url="/api/v1/openapi.json",
        docs_url=None,  # both viewers load their scripts from a CDN
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.store = store
    # The guard checks the token. This only puts it in the description.
    token = Security(HTTPBearer(auto_error=False, description="The token in the URL that memtrace serve printed."))
    refusals: dict[int | str, dict[str, Any]] = {"4XX": {"model": schemas.Problem, "description": "Refused"}}
    for api in (run_routes, answer_routes, memory_routes):
        app.include_router(api.router, prefix="/api/v1", dependencies=[token], responses=refusals)
    app.include_router(page_routes.router)
    for kind in (MemtraceError, RequestValidationError, HTTPException, OSError, Exception):
        app.add_exception_handler(kind, errors.respond)
    return Guard(app, store.settings)
