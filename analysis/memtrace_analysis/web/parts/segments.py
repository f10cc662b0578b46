"""The caching allocator's segments at the job's first and last OOM."""

from __future__ import annotations

import math

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.result import Row

_LINES = 12  # about how many the map takes


def ooms_with_segments(database: Database, most: int) -> list[Row]:
    """Each row gains `segments`, largest first. If it has any, `line_bytes` is what the page's width stands for."""
    ooms = database.rows(load("page/ooms"))
    for oom in ooms:
        oom["segments"] = segments = database.rows(load("page/segments"), moment_id=oom["moment_id"], most=most)
        if segments:
            largest, reserved = segments[0]["bytes"] or 1, segments[0]["total_bytes"]
            request = min(oom["requested_bytes"] or 0, reserved // 3)  # a huge one must not shrink the map to nothing
            oom["line_bytes"] = largest * math.ceil(max(largest, request, reserved // _LINES) / largest)
            oom["categories"] = sorted({used["category"] for segment in segments for used in segment["used"]})
    return ooms
