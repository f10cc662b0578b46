"""The pages. Their scripts fetch every answer from /api/v1."""

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from memtrace_analysis.questions import CATALOG
from memtrace_analysis.web.detail import FULL
from memtrace_analysis.web.page import Page
from memtrace_analysis.web.parts.heading import STATES, distinct_titles
from memtrace_analysis.web.service import versions
from memtrace_analysis.web.service.routing import Store, json_response
from memtrace_analysis.web.templating import render
from memtrace_analysis.whatif.predictor import devices_of
from memtrace_simulator.gpus import all_gpus

router = APIRouter(include_in_schema=False, default_response_class=HTMLResponse)


@router.get("/")
def home(store: Store) -> str:
    runs, _ = store.runs()
    return run_page(runs[0]["id"], store) if len(runs) == 1 else run_list(store)


@router.get("/runs")
def run_list(store: Store) -> str:
    runs, notes = store.runs()
    return render("runs.html", runs=runs, notes=notes, states=STATES, path=store.settings.path)


@router.get("/runs/{run_id}")
def run_page(run_id: str, store: Store) -> str:
    opened = store.open(run_id)
    diagnosis, diagnosed_at = store.recent_diagnosis(run_id, opened)
    with opened.connect() as database:
        page, run = Page(database, diagnosis, store.shown_path(opened.run)), opened.run
        data = page.directory() | {"run": run_id, "running": run.running, "version": versions.of_page(run)}
        data |= {"scans": page.scans(FULL.holders), "canReplay": any(row["can_replay"] for row in devices_of(database))}
        extras = {"run": run, "diagnosed_at": diagnosed_at, "questions": CATALOG.values(), "gpus": all_gpus()}
        return render("run.html", **page.context(FULL), **extras, data=data)


@router.get("/runs/{run_id}/version")
def version(run_id: str, store: Store) -> Response:
    return json_response(store.version(run_id))


@router.get("/compare")
def side_by_side(a: str, b: str, store: Store) -> str:
    summaries, directories, runs = [], [], []
    for run_id in (a, b):
        opened = store.open(run_id)
        with opened.connect() as database:
            page = Page(database, opened.diagnosis(), store.shown_path(opened.run))
            runs.append(opened.run)
            summaries.append(page.summary(FULL) | {"run": run_id})
            directories.append(page.directory() | {"run": run_id})
    return render("compare.html", titles=distinct_titles(runs), sides=summaries, data={"sides": directories})
