"""/api/v1: what the commands diagnose, query, whatif, sql and diff print. Each is computed once, for any format."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Query, Response
from fastapi.responses import HTMLResponse

from memtrace_analysis.comparison import diff
from memtrace_analysis.engine import reference
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.questions import answer
from memtrace_analysis.result import Result
from memtrace_analysis.text import formats, units
from memtrace_analysis.web.detail import FULL
from memtrace_analysis.web.parts import prediction
from memtrace_analysis.web.service import language, schemas
from memtrace_analysis.web.service.errors import Refused
from memtrace_analysis.web.service.routing import RequestedRun, Store, json_response, slow
from memtrace_analysis.web.templating import render

router = APIRouter(tags=["answers"])
Format = Annotated[
    Literal["json", "csv", "html"],
    Query(alias="format", description="`csv` gives the rows alone. `html` is for the service's pages, and may change."),
]
_SHOWN_ROWS = 500  # of a SELECT, on the page


@router.get("/runs/{run}/findings", response_model=schemas.Findings)
def findings(opened: RequestedRun) -> Response:
    """What `memtrace diagnose` finds."""
    return json_response(opened.diagnosis().to_json())


@router.post("/runs/{run}/query", response_model=schemas.Answer)
@slow
def query(opened: RequestedRun, body: schemas.QueryRequest, output: Format = "json") -> Response:
    """Answer a question, as `memtrace query` does."""
    with opened.connect() as database:
        found = answer(database, body.question, **body.filters)
    return _respond(output, found, sql=found.sql, in_question_box=True)


@router.post("/runs/{run}/whatif", response_model=schemas.Answer)
@slow
def whatif(opened: RequestedRun, body: schemas.WhatIfRequest, output: Format = "json") -> Response:
    """Predict the peak of a changed job, as `memtrace whatif` does."""
    with opened.connect() as database:
        found = answer(database, "whatif", **dict(body))
        curves = prediction.curves(database, found, FULL.points) if output == "html" else None
    return _respond(output, found, curves=curves)


@router.post("/runs/{run}/sql", response_model=schemas.Table)
@slow
def sql(opened: RequestedRun, body: schemas.SqlRequest, store: Store, output: Format = "json") -> Response:
    """Run one SELECT over the views, within limits on time, memory and rows."""
    limits = store.settings
    try:
        with opened.connect(limits.sql_memory) as database:
            result = database.select(
                body.sql, body.parameters, max_rows=limits.sql_rows, seconds=limits.sql_seconds, unwanted=store.stopping
            )
            notes = database.notes
    except MemtraceError:
        if store.stopping.done():
            raise Refused(503, "The service is stopping.") from None
        raise
    if result.rows.nbytes > limits.sql_result_bytes:
        limit = units.format_size(limits.sql_result_bytes)
        raise MemtraceError(f"The result takes more than {limit}. Select less, or use `memtrace sql`.")
    if output == "html" and result.notes != notes:  # it was cut at the limit, and the page cuts it again
        cut = (
            f"These are the first {_SHOWN_ROWS:,} rows. The CSV has {len(result.rows):,}, and `memtrace sql` gives all."
        )
        result = Result(result.rows[:_SHOWN_ROWS], [cut, *notes])
    return _respond(output, result, in_question_box=True)


@router.post("/runs/{run}/language", include_in_schema=False)
@slow
def language_of(opened: RequestedRun, text: Annotated[str, Body(embed=True)]) -> Response:
    """Tells the page's question box whether to send `text` to /sql or to /query."""
    with opened.connect() as database:
        return json_response("sql" if language.is_sql(text, database) else "english")


@router.get("/diff", response_model=schemas.Difference)
def difference(
    store: Store,
    a: Annotated[str, Query(description="The id of the run before.")],
    b: Annotated[str, Query(description="The id of the run after.")],
    group_by: Literal["site", "line", "op", "module", "category"] | None = None,
    output: Format = "json",
) -> Response:
    """What changed between two runs, as `memtrace diff` says."""
    first, second = store.open(a), store.open(b)
    with first.connect() as before, second.connect() as after:
        found = diff(before, after, group_by)
    return _respond(output, found)


@router.get("/schema", response_model=schemas.Table)
def schema(output: Format = "json") -> Response:
    """Every view's columns, with their types and meanings."""
    result = Result(reference.describe(), [])
    return _respond(output, result, "schema.html", columns=result.rows, summary=reference.summary)


def _respond(output: str, result: Result, template: str = "answer.html", **context: Any) -> Response:
    if output == "csv":
        return Response(formats.to_csv(result.rows), media_type="text/csv")
    if output == "html":
        return HTMLResponse(render(template, document=result.document(_SHOWN_ROWS), **context))
    return json_response(result.to_json())
