"""/api/v1: a run's GPUs and hosts, their memory over time, and their live allocations at any time."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.web.detail import FULL
from memtrace_analysis.web.parts import holders, keepers, timeline
from memtrace_analysis.web.parts.places import find_place, find_places
from memtrace_analysis.web.service import schemas
from memtrace_analysis.web.service.routing import RequestedRun, json_response

router = APIRouter(tags=["places"])
PlaceKey = Annotated[str, Query(description="One of the run's places, such as `gpu-0` or `host-0`.")]
# The upper limit keeps arithmetic on times within 64 bits.
Time = Annotated[int | None, Query(ge=0, le=2**62, description="Unix time in nanoseconds.")]
# These parameters are only for the service's pages.
Format = Annotated[Literal["json", "page"], Query(alias="format", include_in_schema=False)]
Switch = Annotated[bool, Query(include_in_schema=False)]
_HOLDER_KEYS = ("bytes", "blocks", "ranks", "category", "op", "module", "phase", "region", "file", "line")


@router.get("/runs/{run}/places", response_model=schemas.PlaceList)
def list_places(opened: RequestedRun) -> Response:
    """Each GPU in use, each host's RAM, and each process's CPU and pinned tensors."""
    with opened.connect() as database:
        rows = [
            {name: getattr(place, name, key) for name in schemas.Place.model_fields}
            for key, place in find_places(database).items()
        ]
        return json_response({"places": rows, "notes": database.notes})


@router.get("/runs/{run}/timeline", response_model=schemas.Timeline)
def levels(
    opened: RequestedRun,
    place: PlaceKey,
    start_ns: Time = None,
    end_ns: Time = None,
    points: Annotated[int, Query(ge=10, le=5000, description="Into how many intervals to divide the range.")] = 500,
    skip_startup: Switch = False,
    output: Format = "json",
) -> Response:
    """Memory over time, by process and category. However few the points, the peak is one of them."""
    if start_ns is not None and end_ns is not None and start_ns >= end_ns:
        raise MemtraceError("start_ns must come before end_ns.")
    with opened.connect() as database:
        chosen = [find_place(database, place)]
        drawn = timeline.draw(database, chosen, points, skip_startup=skip_startup, start_ns=start_ns, end_ns=end_ns)
        if output == "page":
            return JSONResponse(drawn[place].for_page(clickable=True) if drawn else None)
        times = [instant["position"] for each in drawn.values() for instant in each.instants]
        series = [
            {"member": band["band"], "part": band["part"], "bytes": each.levels(band)}
            for each in drawn.values()
            for band in each.bands
        ]
        return json_response({"ts_ns": times, "series": series, "notes": database.notes})


@router.get("/runs/{run}/holders", response_model=schemas.Holders)
def live_blocks(
    opened: RequestedRun,
    place: PlaceKey,
    ts_ns: Time = None,
    limit: Annotated[int, Query(ge=1, le=5000)] = 100,
    process_id: Annotated[int | None, Query(ge=0, lt=2**31, include_in_schema=False)] = None,
    seq: Annotated[int | None, Query(ge=-(2**53), le=2**53, include_in_schema=False)] = None,
    output: Format = "json",
) -> Response:
    """The tensors that were live at `ts_ns`, or at the peak, by call site and largest first."""
    with opened.connect() as database:
        chosen, for_page = [find_place(database, place)], output == "page"
        if ts_ns is None:
            listings = holders.at_moments(database, chosen, limit, folds=for_page)
        else:
            listings = holders.at_time(database, chosen, limit, ts_ns, process_id, seq, folds=for_page)
        if for_page:
            scans = keepers.for_page(database, chosen, limit) if ts_ns is None else {}
            return JSONResponse(holders.for_page(database, listings, FULL.stack_depth) | {"scans": scans})
        listings = [each for each in listings if each.moment["name"] in ("peak", "instant")]  # one, or none
        stacks = holders.stacks_of(database, listings)
        rows = [
            {key: row[key] for key in _HOLDER_KEYS} | {"stack": stacks.get(row["stack_id"], [])}
            for listing in listings
            for row in listing.rows
            if not row["is_rest"]
        ]
        total = listings[0].moment if listings else {"bytes": None, "exact": False}
        return json_response({"bytes": total["bytes"], "exact": total["exact"], "rows": rows, "notes": database.notes})
