"""/api/v1: a run's places, their timelines, and their holders at any instant."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.web.parts import holders, timeline
from memtrace_analysis.web.parts.places import find_places
from memtrace_analysis.web.service import documents
from memtrace_analysis.web.service.common import LATEST_NS, PlaceKey, RunId, Runs, json_response

router = APIRouter(tags=["places"])
Instant = Annotated[int | None, Query(ge=0, le=LATEST_NS, description="Unix time in nanoseconds.")]
_HOLDER_KEYS = ("bytes", "blocks", "ranks", "category", "op", "module", "phase", "region", "file", "line")
_FRAME_KEYS = ("file", "line", "function", "is_user")
_WHOLE_STACKS = 1 << 20


@router.get("/runs/{run}/places", response_model=documents.PlaceList)
def list_places(run: RunId, library: Runs) -> Response:
    """Each GPU in use, each host's RAM, and each process's CPU and pinned tensors."""
    with library.borrow(run) as opened, opened.connect() as database:
        rows = [
            {name: getattr(place, name, key) for name in documents.Place.model_fields}
            for key, place in find_places(database).items()
        ]
        return json_response({"places": rows, "notes": database.notes})


@router.get("/runs/{run}/timeline", response_model=documents.Timeline)
def levels(
    run: RunId,
    place: PlaceKey,
    library: Runs,
    start_ns: Instant = None,
    end_ns: Instant = None,
    points: Annotated[int, Query(ge=10, le=5000, description="Into how many stretches to divide the range.")] = 500,
) -> Response:
    """A place's memory over time, by process and part. However few the points, the peak is one of them."""
    if start_ns is not None and end_ns is not None and start_ns >= end_ns:
        raise MemtraceError("start_ns must come before end_ns.")
    with library.borrow(run) as opened, opened.connect() as database:
        drawn = timeline.draw(database, [opened.place(database, place)], points, start_ns=start_ns, end_ns=end_ns)
        times = [instant["position"] for each in drawn.values() for instant in each.instants]
        series = [
            {"member": band["band"], "part": band["part"], "bytes": each.levels(band)}
            for each in drawn.values()
            for band in each.bands
        ]
        return json_response({"ts_ns": times, "series": series, "notes": database.notes})


@router.get("/runs/{run}/holders", response_model=documents.Holders)
def live_blocks(
    run: RunId, place: PlaceKey, library: Runs, ts_ns: Instant = None, limit: Annotated[int, Query(ge=1, le=5000)] = 100
) -> Response:
    """The tensors that were live in a place at `ts_ns`, or at its peak, by site and largest first."""
    with library.borrow(run) as opened, opened.connect() as database:
        chosen = [opened.place(database, place)]
        if ts_ns is None:
            listings = [each for each in holders.at_moments(database, chosen, limit) if each.moment["name"] == "peak"]
        else:
            listings = holders.at_instant(database, chosen, limit, ts_ns)
        stacks = holders.stacks_of(database, listings, _WHOLE_STACKS)
        rows = [
            {key: row[key] for key in _HOLDER_KEYS}
            | {"stack": [{key: frame[key] for key in _FRAME_KEYS} for frame in stacks.get(row["stack_id"], [])[::-1]]}
            for listing in listings
            for row in listing.rows
            if not row["is_rest"]
        ]
        moment = listings[0].moment if listings else {"bytes": None, "exact": False}
        return json_response(
            {"bytes": moment["bytes"], "exact": moment["exact"], "rows": rows, "notes": database.notes}
        )
