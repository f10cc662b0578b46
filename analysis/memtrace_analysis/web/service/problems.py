"""Refusals, as JSON for programs and as a page for people."""

from __future__ import annotations

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.exceptions import HTTPException

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.text import units
from memtrace_analysis.web import assets
from memtrace_analysis.web.templating import render


class Refused(MemtraceError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def respond(request: Request, error: Exception) -> Response:
    status, message = _explain(error)
    message = "\n".join(map(units.plain, message.split("\n")))
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    if "text/html" in request.headers.get("accept", "") and not request.scope["path"].startswith("/api/"):
        # The style is inline, because whoever lacks the token cannot fetch it.
        return HTMLResponse(render("refusal.html", message=message, style=assets.style()), status, headers)
    suggestions = list(getattr(error, "suggestions", ()))
    return JSONResponse({"error": message} | ({"suggestions": suggestions} if suggestions else {}), status, headers)


def _explain(error: Exception) -> tuple[int, str]:
    if isinstance(error, MemtraceError):
        return getattr(error, "status", 400), str(error)
    if isinstance(error, RequestValidationError):
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        return 400, f"{faults}. /api/v1/openapi.json describes the requests."
    if isinstance(error, HTTPException):
        return error.status_code, f"{error.detail}. /api/v1/openapi.json describes the requests."
    if isinstance(error, OSError):
        return 500, f"The service cannot go on: {error.strerror or error}."
    return 500, f"Internal error: {type(error).__name__}: {error}\nThis is a bug; the service's terminal has more."
