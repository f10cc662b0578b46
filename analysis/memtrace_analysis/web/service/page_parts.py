"""What the page's scripts fetch. These routes are private; programs use /api/v1."""

from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from memtrace_analysis.questions import NotUnderstood, Section
from memtrace_analysis.questions.answering import answer_for_people
from memtrace_analysis.result import Result
from memtrace_analysis.text.sections import of_rows
from memtrace_analysis.web.detail import FULL
from memtrace_analysis.web.parts import holders, keepers, timeline
from memtrace_analysis.web.service import visitor_sql
from memtrace_analysis.web.service.common import Runs, apart
from memtrace_analysis.web.templating import render

router = APIRouter(prefix="/runs/{run_id}", include_in_schema=False)
Position = Annotated[int | None, Query(ge=-(2**53), le=2**53)]
_SHOWN_ROWS = 500


@router.get("/timeline")
def levels(
    run_id: str, place: str, library: Runs, start: Position = None, end: Position = None, busy: bool = False
) -> Response:
    with library.borrow(run_id) as opened, opened.connect() as database:
        chosen = opened.place(database, place)
        start_ns, end_ns = (None if position is None else chosen.origin + position for position in (start, end))
        drawn = timeline.draw(database, [chosen], FULL.points, start_ns=start_ns, end_ns=end_ns, busy_only=busy)
        return JSONResponse(drawn[place].for_page(clickable=True) if drawn else None)


@router.get("/holders")
def live_blocks(
    run_id: str,
    place: str,
    library: Runs,
    x: Position = None,
    leader: Annotated[int | None, Query(ge=0, lt=2**31)] = None,
    seq: Position = None,
) -> Response:
    with library.borrow(run_id) as opened, opened.connect() as database:
        chosen = opened.place(database, place)
        if x is None:
            listings = holders.at_moments(database, [chosen], FULL.holders)
        else:
            listings = holders.at_instant(database, [chosen], FULL.holders, chosen.origin + x, leader, seq)
        kept = keepers.for_page(database, [chosen] if x is None else [], FULL.holders)
        return JSONResponse(holders.for_page(database, listings, FULL.stack_depth) | {"keepers": kept})


@router.post("/answer")
async def ask(request: Request, run_id: str, text: Annotated[str, Body(embed=True)], library: Runs) -> Response:
    def work() -> Response:
        with library.borrow(run_id) as opened:
            if visitor_sql.is_sql(text):
                result = visitor_sql.select(library, opened, text)
                parts = {"sections": [_as_section(result)], "caveats": result.notes, "reading": None, "sql": None}
                return HTMLResponse(render("answer.html", answer=parts, route="sql"))
            try:
                with opened.connect() as database:
                    return HTMLResponse(render("answer.html", answer=answer_for_people(database, text), route="query"))
            except NotUnderstood as error:
                return HTMLResponse(render("suggestions.html", reason=error.reason, suggestions=error.suggestions))

    return await apart(request, work)


def _as_section(result: Result) -> Section:
    rows, total = result.rows[:_SHOWN_ROWS], len(result.rows)
    section = of_rows(rows)
    section.lines = [f"The first {len(rows):,} of {total:,} rows. The CSV has more."] * (total > len(rows))
    section.lines += ["No rows."] * (not total)
    return section
