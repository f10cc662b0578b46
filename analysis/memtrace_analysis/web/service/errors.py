"""Errors, as JSON for programs and as HTML for people."""

from __future__ import annotations

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.exceptions import HTTPException

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.text.formats import error_document
from memtrace_analysis.web.templating import render


class Refused(MemtraceError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def respond(request: Request, error: Exception) -> Response:
    status, message = _explain(error)
    suggestions = list(getattr(error, "suggestions", ()))
    document = error_document(message, suggestions)
    message = document["error"]
    if status == 400 and request.query_params.get("format") == "html":  # the page shows this in place of the answer
        reason = getattr(error, "reason", message) if suggestions else message
        return HTMLResponse(render("suggestions.html", reason=reason, suggestions=suggestions))
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    if "text/html" in request.headers.get("accept", "") and not request.scope["path"].startswith("/api/"):
        return HTMLResponse(render("error.html", message=message), status, headers)
    return JSONResponse(document, status, headers)


def _explain(error: Exception) -> tuple[int, str]:
    if isinstance(error, MemtraceError):
        return getattr(error, "status", 400), str(error)
    if isinstance(error, RequestValidationError):
        causes = "; ".join(f"{'.'.join(map(str, cause['loc']))}: {cause['msg']}" for cause in error.errors())
        return 400, f"{causes}. /api/v1/openapi.json describes the requests."
    if isinstance(error, HTTPException):
        return error.status_code, f"{error.detail}. /api/v1/openapi.json describes the requests."
    if isinstance(error, OSError):
        return 500, f"The service could not do this: {error.strerror or error}."
    return (
        500,
        f"Internal error: {type(error).__name__}: {error}\nThis is a bug; the service's terminal shows the traceback.",
    )
