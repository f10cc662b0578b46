"""The page's box for questions, and its what-if. These routes are private; programs use /api/v1."""

import functools
from types import SimpleNamespace
from typing import Annotated, Literal

from fastapi import APIRouter, Body, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from memtrace_analysis.engine import reference
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.questions import CATALOG, NotUnderstood, Section
from memtrace_analysis.questions.answering import answer_for_people, understand
from memtrace_analysis.result import Result
from memtrace_analysis.text.sections import of_rows
from memtrace_analysis.web.detail import FULL
from memtrace_analysis.web.parts import prediction
from memtrace_analysis.web.service import language, visitor_sql
from memtrace_analysis.web.service.common import Runs, apart
from memtrace_analysis.web.service.library import Library
from memtrace_analysis.web.service.opened import Opened
from memtrace_analysis.web.templating import render

router = APIRouter(include_in_schema=False)
_SHOWN_ROWS = 500


@router.post("/runs/{run_id}/answer")
async def ask(
    request: Request,
    run_id: str,
    library: Runs,
    text: Annotated[str, Body()],
    read_as: Annotated[Literal["english", "sql"] | None, Body()] = None,
) -> Response:
    def work() -> Response:
        with library.borrow(run_id) as opened:
            is_sql = read_as == "sql" if read_as else language.is_sql(text, lambda: _is_understood(opened, text))
            html = _answer(library, opened, text, is_sql)
            return JSONResponse({"html": html, "language": "sql" if is_sql else "english"})

    return await apart(request, work)


@router.post("/runs/{run_id}/prediction")
async def predict(request: Request, run_id: str, typed: dict[str, str], library: Runs) -> Response:
    """`typed` has the form's fields, which are read as the command's flags are."""
    filters: dict[str, object] = {name: text for name, text in typed.items() if name in CATALOG["whatif"].filters}
    if typed.get("batch_size", "").lower() == "largest":
        filters |= {"batch_size": None, "largest_batch": True}

    def work() -> Response:
        with library.borrow(run_id) as opened, opened.connect() as database:
            try:
                answer = answer_for_people(database, "whatif", **filters | {"limit": 1})
            except MemtraceError as error:
                return JSONResponse({"html": _refusal(error), "curves": None})
            curves = prediction.curves(database, answer, FULL.points)
            return JSONResponse({"html": render("prediction.html", answer=answer), "curves": curves})

    return await apart(request, work)


@router.get("/reference/{subject}")
def reference_of(subject: Literal["questions", "views"]) -> Response:
    return HTMLResponse(_reference(subject))


@functools.cache
def _reference(subject: str) -> str:
    if subject == "questions":
        return render("reference.html", questions=CATALOG.values(), columns=[])
    return render("reference.html", questions=[], columns=reference.describe().to_pylist(), summary=reference.summary)


def _is_understood(opened: Opened, text: str) -> bool:
    try:
        with opened.connect() as database:
            understand(database, text, {})
    except MemtraceError:
        return False
    return True


def _answer(library: Library, opened: Opened, text: str, is_sql: bool) -> str:
    try:
        if is_sql:
            result = visitor_sql.select(library, opened, text)
            parts = SimpleNamespace(sections=[_as_section(result)], caveats=result.notes, reading=None, sql=None)
            return render("answer.html", answer=parts, route="sql")
        with opened.connect() as database:
            return render("answer.html", answer=answer_for_people(database, text), route="query")
    except MemtraceError as error:
        return _refusal(error)


def _refusal(error: MemtraceError) -> str:
    if isinstance(error, NotUnderstood):
        return render("suggestions.html", reason=error.reason, suggestions=error.suggestions)
    return render("suggestions.html", reason=str(error), suggestions=[])


def _as_section(result: Result) -> Section:
    rows, total = result.rows[:_SHOWN_ROWS], len(result.rows)
    section = of_rows(rows)
    section.lines = [f"The first {len(rows):,} of {total:,} rows. The CSV has more."] * (total > len(rows))
    section.lines += ["No rows."] * (not total)
    return section
