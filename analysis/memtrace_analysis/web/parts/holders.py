"""The live allocations on a GPU, host or device at a point in time, with their stacks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.result import Row
from memtrace_analysis.text import units
from memtrace_analysis.web.parts.places import Place

_LISTINGS = pa.schema({"listing": pa.int32(), "moment_id": pa.int32()})
# To keep a report small, it holds each row as a list of these, and then its ranks.
_COLUMNS = (
    *("bytes", "blocks", "category", "op", "module", "phase", "region", "file", "line"),
    *("library_file", "library_line", "stack_id", "is_rest"),
)


@dataclass
class Listing:
    place: Place
    moment: Row
    rows: list[Row] = field(default_factory=list)
    folded: list[Row] = field(default_factory=list)  # the same bytes, if modules repeat and that was asked for

    @property
    def label(self) -> str:
        name = self.moment["name"]
        if name.startswith("oom"):
            return f"OOM {int(name[4:]) + 1}, {self.moment['member']}"
        return {"peak": "Peak", "end": "End", "instant": "Selected"}[name] if self.place.has_history else "Snapshot"

    def for_page(self) -> dict[str, Any]:
        position = self.moment["position"]
        return {name: self.moment[name] for name in ("name", "bytes", "exact")} | {
            "label": self.label,
            "x": None if position is None or not self.place.has_history else position - self.place.origin,
            "rows": list(map(_packed, self.rows)),
            "folded": list(map(_packed, self.folded)),
        }


def _packed(row: Row) -> list[Any]:
    return [*map(row.get, _COLUMNS), units.format_ranks(row["ranks"] or [])]


def at_moments(
    database: Database, places: Sequence[Place], most: int, *, folds: bool = False, times: Sequence[int] = ()
) -> list[Listing]:
    """At the moments of page/moments.sql. A host has only its peak, at which its CPU tensors are listed."""
    hosts = [place for place in places if place.kind == "host"]
    listings = _list(database, [place for place in places if place.kind != "host"], most, folds, times)
    for listing in at_time(database, hosts, most, folds=folds) if hosts else []:
        listing.moment["name"] = "peak"
        listings.append(listing)
    return [each for each in listings if each.place.has_history or each.moment["name"] == "peak"]


def at_time(
    database: Database,
    places: Sequence[Place],
    most: int,
    position: int | None = None,
    process_id: int | None = None,
    seq: int | None = None,
    *,
    folds: bool = False,
) -> list[Listing]:
    """`seq` is the number of an event of that process, which tells it from other events with the same time."""
    ts_ns, seq = (position, seq) if places[0].has_clock else (None, position)
    keys = [place.key for place in places]
    with database.at(load("page/chosen_time"), places=keys, ts_ns=ts_ns, process_id=process_id, seq=seq) as then:
        return _list(then, places, most, folds, ())


def stacks_of(database: Database, listings: Iterable[Listing]) -> dict[int, list[Row]]:
    """Frames by stack_id, innermost first."""
    wanted = {row["stack_id"] for listing in listings for row in listing.rows + listing.folded} - {None}
    stacks = defaultdict(list)
    for frame in database.rows(load("page/stacks"), stack_ids=sorted(wanted)):
        stacks[frame.pop("stack_id")].append(frame)
    return stacks


def for_page(database: Database, listings: Sequence[Listing], depth: int) -> dict[str, Any]:
    """Each frame is given once, and a stack is a list of their numbers. One deeper than `depth` loses its middle."""
    numbers: dict[tuple[Any, ...], int] = {}
    stacks = {}
    for stack_id, stack in stacks_of(database, listings).items():
        frames = [tuple(frame.values()) for frame in reversed(stack)]
        if (excess := len(frames) - depth) > 0:
            frames[depth // 2 : -depth // 2] = [(None, None, f"{units.count(excess, 'frame')} left out", False)]
        stacks[stack_id] = [numbers.setdefault(frame, len(numbers)) for frame in frames]
    by_place = defaultdict(list)
    for listing in listings:
        by_place[listing.place.key].append(listing.for_page())
    return {"columns": [*_COLUMNS, "ranks"], "listings": by_place, "stacks": stacks, "frames": list(numbers)}


def _list(database: Database, places: Sequence[Place], most: int, folds: bool, times: Sequence[int]) -> list[Listing]:
    if not places:
        return []
    by_key = {place.key: place for place in places}
    moments = database.rows(load("page/moments"), places=list(by_key), times=list(times))
    listings = [Listing(by_key[moment["place"]], moment) for moment in moments]
    pairs = [{"listing": n, "moment_id": each} for n, moment in enumerate(moments) for each in moment["moment_ids"]]
    members = pa.Table.from_pylist(pairs, _LISTINGS)
    for row in database.rows(load("page/holders"), most=most, folds=folds, listings=members):
        listing = listings[row["listing"]]
        (listing.folded if row["is_folded"] else listing.rows).append(row)
    return listings
