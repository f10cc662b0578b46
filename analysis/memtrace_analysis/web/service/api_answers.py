"""/api/v1: what the commands diagnose, query, whatif, sql and diff print."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response

from memtrace_analysis.comparison import diff
from memtrace_analysis.engine import reference
from memtrace_analysis.questions import answer
from memtrace_analysis.questions.filters import checked
from memtrace_analysis.result import Result
from memtrace_analysis.text import formats
from memtrace_analysis.web.service import documents, visitor_sql
from memtrace_analysis.web.service.common import RunId, Runs, apart, json_response

router = APIRouter(tags=["answers"])
Format = Annotated[Literal["json", "csv"], Query(alias="format", description="`csv` gives the rows alone.")]


@router.get("/runs/{run}/findings", response_model=documents.Findings)
def findings(run: RunId, library: Runs) -> Response:
    """What `memtrace diagnose` finds."""
    with library.borrow(run) as opened:
        return json_response(opened.diagnosis().to_json())


@router.post("/runs/{run}/query", response_model=documents.Answer)
async def query(
    request: Request, run: RunId, body: documents.QueryRequest, library: Runs, output: Format = "json"
) -> Response:
    """Answer a question, as `memtrace query` does."""

    def work() -> Response:
        with library.borrow(run) as opened, opened.connect() as database:
            found = answer(database, body.question, **checked(body.filters))
        return _formatted(found, found.to_json(), output)

    return await apart(request, work)


@router.post("/runs/{run}/whatif", response_model=documents.Answer)
async def whatif(
    request: Request, run: RunId, body: documents.WhatIfRequest, library: Runs, output: Format = "json"
) -> Response:
    """Predict the peak of a changed job, as `memtrace whatif` does."""
    return await query(request, run, documents.QueryRequest(question="whatif", filters=dict(body)), library, output)


@router.post("/runs/{run}/sql", response_model=documents.Table)
async def sql(
    request: Request, run: RunId, body: documents.SqlRequest, library: Runs, output: Format = "json"
) -> Response:
    """Run one SELECT over the views, within limits on time, memory and rows."""

    def work() -> Response:
        with library.borrow(run) as opened:
            result = visitor_sql.select(library, opened, body.sql, body.parameters)
        return _formatted(result, {"rows": result.rows, "notes": result.notes}, output)

    return await apart(request, work)


@router.get("/diff", response_model=documents.Difference)
def difference(
    library: Runs,
    a: Annotated[str, Query(description="The id of the run before.")],
    b: Annotated[str, Query(description="The id of the run after.")],
    group_by: Literal["site", "line", "op", "module", "category"] | None = None,
) -> Response:
    """What changed between two runs, as `memtrace diff` says."""
    with library.borrow(a) as first, library.borrow(b) as second, first.connect() as before, second.connect() as after:
        return json_response(diff(before, after, group_by).to_json())


@router.get("/schema", response_model=documents.Table)
def schema() -> Response:
    """Every view's columns, with their types and meanings."""
    return json_response({"rows": reference.describe(), "notes": []})


def _formatted(result: Result, document: dict[str, Any], output: str) -> Response:
    if output == "csv":
        return Response(formats.to_csv(result.rows), media_type="text/csv")
    return json_response(document)
