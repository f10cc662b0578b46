"""The caching allocator's segments at the job's first and last OOM."""

from __future__ import annotations

import math
from dataclasses import dataclass

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.result import Row

_LINES = 12  # about how many the map takes
_GRAINS_PER_SEGMENT = 10  # on average, at most


@dataclass(frozen=True)
class SegmentMap:
    oom: Row
    totals: Row
    segments: list[Row]
    line_bytes: int  # what the page's width stands for

    @property
    def categories(self) -> list[str]:
        return sorted({stretch["category"] for segment in self.segments for stretch in segment["used"]})


def segment_maps(database: Database, most: int) -> list[SegmentMap]:
    maps = []
    for oom in database.rows(load("page/ooms")):
        (totals,) = database.rows(load("page/segment_totals"), moment_id=oom["moment_id"])
        reserved = totals["bytes"] or 0
        request = min(oom["requested_bytes"] or 0, reserved // 3)  # a vast one must not shrink the map to nothing
        largest = totals["largest_bytes"] or 1
        line_bytes = largest * math.ceil(max(largest, request, reserved // _LINES) / largest)
        grain = max(reserved // (most * _GRAINS_PER_SEGMENT), 1)
        segments = database.rows(load("page/segments"), moment_id=oom["moment_id"], most=most, grain=grain)
        maps.append(SegmentMap(oom, totals, segments, line_bytes))
    return maps
