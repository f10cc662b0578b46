"""The command and the page show the same figures."""

from collections import Counter

import pytest

import memtrace_analysis
from memtrace_analysis.web.parts import breakdown, holders, timeline
from memtrace_analysis.web.parts.places import find_places

OUTSIDE_TENSORS = ("cache", "context", "libraries", "stray")


@pytest.fixture(scope="module")
def trace(training):
    with memtrace_analysis.open(training.trace) as opened:
        yield opened


@pytest.fixture(scope="module")
def gpus(trace):
    return {key: place for key, place in find_places(trace._database).items() if place.kind == "gpu"}


def by_gpu(rows, column="bytes"):
    totals = Counter()
    for row in rows:
        totals[f"gpu-{row['gpu_id']}"] += row[column]
    return totals


def test_on_the_memory_breakdown(trace):
    asked = trace.query("breakdown").rows.to_pylist()
    page = breakdown.breakdowns(trace._database, 8)["gpu"]["entries"]
    assert {entry["place"]: entry["total_bytes"] for entry in page} == by_gpu(asked)


def test_on_the_highest_point_of_the_timeline(trace, gpus, truth):
    drawn = timeline.draw(trace._database, [gpus["gpu-1"]], 20)["gpu-1"]
    bands = [drawn.levels(band) for band in drawn.bands if band["part"] not in OUTSIDE_TENSORS]
    asked = trace.query("timeline", devices="cuda:1").rows["allocated_bytes"].to_pylist()
    assert max(map(sum, zip(*bands, strict=True))) == max(asked) == max(truth[1]["step_peaks"])


def test_on_the_live_allocations_at_the_peak(trace, gpus):
    listings = holders.at_moments(trace._database, list(gpus.values()), 5)
    page = {
        each.place.key: sum(row["bytes"] for row in each.rows) for each in listings if each.moment["name"] == "peak"
    }
    assert page == by_gpu(trace.query("top_allocations", limit=10_000).rows.to_pylist())
