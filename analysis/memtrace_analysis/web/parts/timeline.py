"""Stacked levels over time. Each point is one real point in time: the highest of its interval."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.engine.relations.summarised import event_files, scan
from memtrace_analysis.engine.summaries.scan import Scan
from memtrace_analysis.result import Row
from memtrace_analysis.web.parts.places import Place

_NAMED_MEMBERS = 11


@dataclass
class Timeline:
    place: Place
    range: Row
    instants: list[Row] = field(default_factory=list)
    bands: list[Row] = field(default_factory=list)
    marks: list[Row] = field(default_factory=list)

    def levels(self, band: Row) -> list[int]:
        """The band's bytes at each point."""
        by_bucket = dict(zip(band["buckets"], band["bytes"], strict=True))
        return [by_bucket.get(instant["bucket"], 0) for instant in self.instants]

    def for_page(self, *, clickable: bool = False) -> dict[str, Any]:
        """Lists of numbers hold differences, which are mostly short."""
        origin, marks = self.place.origin, defaultdict(list)
        for mark in self.marks:
            marks[mark["mark"]].append([mark["position"] - origin, mark["value"], mark["text"], mark["number"]])
        events = [[instant["leader"], instant["seq"]] for instant in self.instants]
        return {
            "range": [self.range["from_ns"] - origin, self.range["to_ns"] - origin],
            "buckets": [self.range["from_ns"] - origin, self.range["width_ns"]],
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
    skip_startup: bool = False,
    start_ns: int | None = None,
    end_ns: int | None = None,
) -> dict[str, Timeline]:
    """A place that has no recorded level is left out. Without `detailed`, tensors are not divided by category."""
    if not places:
        return {}
    by_key = {place.key: place for place in places}
    chosen = {"start_ns": start_ns, "end_ns": end_ns, "skip_startup": skip_startup}
    work = _Work(database, places=list(by_key), points=points, detailed=detailed, members=_NAMED_MEMBERS, **chosen)
    drawn = {row["place"]: Timeline(by_key[row["place"]], row) for row in work.step("ranges").to_pylist()}
    for find_parts in dict.fromkeys(_of_hosts if place.kind == "host" else _of_devices for place in places):
        find_parts(work)
        for instant in work["instants"].to_pylist():
            drawn[instant["place"]].instants.append(instant)
        for band in work.step("bands").to_pylist():
            drawn[band["place"]].bands.append(band)
    for mark in work.step("marks").to_pylist():
        drawn[mark["place"]].marks.append(mark)
    return drawn


class _Work(dict[str, Any]):
    """The arguments of the queries in queries/page/timeline/. Each one's rows are an argument of the later ones."""

    def __init__(self, database: Database, **values: Any) -> None:
        super().__init__(values)
        self.database = database

    def step(self, name: str, called: str | None = None) -> pa.Table:
        self[called or name] = self.database.table(load(f"page/timeline/{name}"), **self)
        return self[called or name]


def _of_hosts(work: _Work) -> None:
    work.step("host_instants", called="instants")
    work.step("host_parts", called="parts")


def _of_devices(work: _Work) -> None:
    database, files, axes = work.database, event_files(work.database.run), work.step("axes")
    work["scanned"] = [row["file_id"] for row in work.step("files").to_pylist() if row["coarse"]]
    work["fine_intervals"] = scan(
        database, load("scans/fine_intervals"), map(files.__getitem__, work["scanned"]), axes=axes
    )
    work.step("bucket_peaks")
    work.step("instants")
    sharing = set(work.step("unsettled")["process_id"].to_pylist())
    events = [each for each in files.values() if each.process_id in sharing and each.file.table == "events"]
    work["settled"] = scan(database, load("scans/settled_levels"), events, axes=axes, unsettled=work["unsettled"])
    inputs = {
        "axes": axes,
        "levels": work.step("levels").select(["process_id", "ordinal", "bucket", "seq"]),
        "site_categories": database.table("SELECT process_id, site_id, category AS implied FROM _sites ORDER BY ALL"),
    }
    query, long_lived = load("scans/category_changes"), work.step("long_lived")
    in_range = [files[file_id] for file_id in work["files"]["file_id"].to_pylist()] if work["detailed"] else []
    within_files = scan(database, query, in_range, long_lived=long_lived.slice(0, 0), **inputs)
    across_files = Scan({"result": query}, (), {"long_lived": long_lived, **inputs})()["result"]
    work["changes"] = pa.concat_tables([within_files, across_files])
    work.step("device_parts", called="parts")


def _differences(values: list[int]) -> list[int]:
    return [value - previous for previous, value in zip([0, *values], values, strict=False)]
