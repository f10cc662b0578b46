"""The pages, and their style and scripts."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from memtrace_analysis.comparison import diff
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.web import assets
from memtrace_analysis.web.detail import FULL
from memtrace_analysis.web.page import Page
from memtrace_analysis.web.parts.heading import STATES
from memtrace_analysis.web.service import freshness
from memtrace_analysis.web.service.common import Runs
from memtrace_analysis.web.templating import render

router = APIRouter(include_in_schema=False)
_DIFFERENCES = 10  # rows for each rank and device


@router.get("/")
def home(library: Runs) -> Response:
    runs, _ = library.runs()
    return run_page(runs[0]["id"], library) if len(runs) == 1 else run_list(library)


@router.get("/runs")
def run_list(library: Runs) -> Response:
    runs, notes = library.runs()
    return HTMLResponse(render("runs.html", runs=runs, notes=notes, states=STATES, settings=library.settings))


@router.get("/runs/{run_id}")
def run_page(run_id: str, library: Runs) -> Response:
    with library.borrow(run_id) as opened, opened.connect() as database:
        diagnosis, diagnosed_at = library.recent_diagnosis(run_id, opened)
        page, run = Page(database, diagnosis), opened.run
        attempts = {number: f"/runs/{run_id.partition('-')[0]}-{number}" for number in run.attempts}
        served = {"attempt": run.attempt, "attempts": attempts, "diagnosed_at": run.running and diagnosed_at}
        data = page.directory() | {"run": run_id, "running": run.running, "version": freshness.version(run)}
        data["replays"] = page.can_replay
        return HTMLResponse(render("run.html", **page.context(FULL), data=data, served=served))


@router.get("/compare")
def side_by_side(a: str, b: str, library: Runs) -> Response:
    with library.borrow(a) as first, library.borrow(b) as second, first.connect() as before, second.connect() as after:
        pages = {"a": (a, Page(before, first.diagnosis())), "b": (b, Page(after, second.diagnosis()))}
        sides = [page.summary(FULL) | {"name": name, "run": run_id} for name, (run_id, page) in pages.items()]
        data = {"sides": [page.directory() | {"run": run_id} for run_id, page in pages.values()]}
        changes: dict[str, Any] = {"difference": None, "problem": None}
        try:
            changes["difference"] = diff(before, after, limit=_DIFFERENCES)
        except MemtraceError as error:
            changes["problem"] = str(error)
        return HTMLResponse(render("compare.html", sides=sides, data=data, **changes))


@router.get("/static/page.css")
def style() -> Response:
    return Response(assets.style(), media_type="text/css")


@router.get("/static/page.js")
def script() -> Response:
    return Response(assets.script(service=True), media_type="text/javascript")


@router.get("/static/plotly.js")
def plotly(request: Request) -> Response:
    headers = {"Cache-Control": "private, max-age=86400"}
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return Response(assets.plotly(), headers=headers, media_type="text/javascript")
    return Response(assets.gzipped_plotly(), 200, headers | {"Content-Encoding": "gzip"}, "text/javascript")
