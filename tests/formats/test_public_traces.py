"""Snapshots and profiler traces from real NVIDIA and AMD GPUs, with figures from a separate replay."""

import json

import pytest

import memtrace_analysis
from support import public

COLUMNS = {
    "live_at_end": "end_allocated_bytes",
    "reserved_at_end": "end_reserved_bytes",
    "peak_requested": "peak_allocated_bytes",
    "peak_allocated": "peak_allocated_bytes",
}


def test_every_expected_figure_is_matched_and_no_fault_is_claimed():
    for name, file in json.loads(public.trace("expected.json").read_text()).items():
        with memtrace_analysis.open(public.trace(name)) as trace:
            found = {row["device"]: row for row in trace.sql("FROM peaks").rows.to_pylist()}
            live = trace.sql("SELECT sum(bytes) FROM allocations WHERE end_state = 'live'").rows[0][0].as_py()
            findings = trace.diagnose().to_json()["findings"]
        assert found.keys() == file["devices"].keys(), name
        for device, figures in file["devices"].items():
            for figure, value in figures.items():
                tolerance = 0.02 if figure == "peak_requested" else 0
                assert found[device][COLUMNS[figure]] == pytest.approx(value, rel=tolerance, abs=0), (name, figure)
            assert live == figures.get("live_at_end", live), name
        assert [finding for finding in findings if finding["severity"] != "info"] == [], name
