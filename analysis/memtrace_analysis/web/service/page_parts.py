"""What the page's scripts fetch. These routes are private; programs use /api/v1."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse

from memtrace_analysis.web.detail import FULL
from memtrace_analysis.web.parts import holders, keepers, timeline
from memtrace_analysis.web.service import freshness
from memtrace_analysis.web.service.common import Runs

router = APIRouter(prefix="/runs/{run_id}", include_in_schema=False)
Position = Annotated[int | None, Query(ge=-(2**53), le=2**53)]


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
            listings = holders.at_moments(database, [chosen], FULL.holders, folds=True)
        else:
            listings = holders.at_instant(database, [chosen], FULL.holders, chosen.origin + x, leader, seq, folds=True)
        kept = keepers.for_page(database, [chosen] if x is None else [], FULL.holders)
        return JSONResponse(holders.for_page(database, listings, FULL.stack_depth) | {"keepers": kept})


@router.get("/pulse")
def pulse(run_id: str, library: Runs) -> Response:
    return JSONResponse({"version": freshness.version(library.glance(run_id))})
