"""Stacked levels over time. Each point is one real instant, and the highest of its stretch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from memtrace_analysis import sqltext, timelines
from memtrace_analysis.relations.summarised import event_files, scan
from memtrace_analysis.web.parts.places import Place, Row

if TYPE_CHECKING:
    import pyarrow as pa

    from memtrace_analysis.database import Database

_NAMED_MEMBERS = 11


@dataclass
class Timeline:
    place: Place
    frame: Row
    instants: list[Row] = field(default_factory=list)
    bands: list[Row] = field(default_factory=list)
    marks: list[Row] = field(default_factory=list)

    def levels(self, band: Row) -> list[int]:
        """The band's bytes at each instant."""
        by_bucket = dict(zip(band["buckets"], band["bytes"], strict=True))
        return [by_bucket.get(instant["bucket"], 0) for instant in self.instants]

    def for_page(self, *, clickable: bool = False) -> dict[str, Any]:
        """Lists of numbers hold differences, which are mostly short."""
        origin, marks = self.place.origin, defaultdict(list)
        for mark in self.marks:
            marks[mark["mark"]].append([mark["position"] - origin, mark["value"], mark["text"], mark["number"]])
        events = [[instant["leader"], instant["seq"]] for instant in self.instants]
        return {
            "range": [self.frame["from_ns"] - origin, self.frame["to_ns"] - origin],
            "x": _differences([instant["position"] - origin for instant in self.instants]),
            "bands": [[b["band"], b["is_stray"], b["part"], _differences(self.levels(b))] for b in self.bands],
            "marks": marks,
        } | ({"events": events} if clickable else {})


def draw(
    database: Database,
    places: Sequence[Place],
    points: int,
    *,
    detailed: bool = True,
    busy_only: bool = False,
    start_ns: int | None = None,
    end_ns: int | None = None,
) -> dict[str, Timeline]:
    """A place that has no recorded level is left out. Without `detailed`, tensors are not divided by category."""
    if not places:
        return {}
    by_key = {place.key: place for place in places}
    with database.clone() as own:
        stretch: dict[str, Any] = {"start_ns": start_ns, "end_ns": end_ns, "busy_only": busy_only}
        frames = _step(own, "frames", places=list(by_key), points=points, **stretch)
        drawn = {frame["place"]: Timeline(by_key[frame["place"]], frame) for frame in frames.to_pylist()}
        if any(place.kind != "host" for place in places):
            _collect(own, drawn, *_of_devices(own, detailed))
        if any(place.kind == "host" for place in places):
            instants = _step(own, "host_instants", called="instants")
            _collect(own, drawn, instants, _step(own, "host_parts"))
        for mark in _step(own, "marks", detailed=detailed).to_pylist():
            drawn[mark["place"]].marks.append(mark)
    return drawn


def _of_devices(database: Database, detailed: bool) -> tuple[pa.Table, pa.Table]:
    axes = _step(database, "axes")
    database.register(bucket_peaks=timelines.peak_points(database, axes))
    instants, unsettled = _step(database, "instants"), _step(database, "unsettled")
    sharing = set(unsettled["process_id"].to_pylist())
    files = [each for each in event_files(database.run).values() if each.process_id in sharing]
    events = [each for each in files if each.file.table == "events"]
    database.register(settled=scan(database, ["page/settled"], events, axes=axes, unsettled=unsettled)["settled"])
    points = _step(database, "points")
    divided = timelines.divide_points(database, axes, points) if detailed else _step(database, "undivided")
    database.register(divided=divided)
    return instants, _step(database, "device_parts")


def _collect(database: Database, drawn: dict[str, Timeline], instants: pa.Table, parts: pa.Table) -> None:
    for instant in instants.to_pylist():
        drawn[instant["place"]].instants.append(instant)
    database.register(parts=parts)
    for band in _step(database, "bands", members=_NAMED_MEMBERS).to_pylist():
        drawn[band["place"]].bands.append(band)


def _step(database: Database, name: str, called: str | None = None, **parameters: Any) -> pa.Table:
    """Run one query, and let the later ones read its rows."""
    rows = database.table(sqltext.load(f"page/timeline/{name}"), **parameters)
    database.register(**{called or name: rows})
    return rows


def _differences(values: list[int]) -> list[int]:
    return [value - previous for previous, value in zip([0, *values], values, strict=False)]
