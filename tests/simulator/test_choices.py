"""The names of GPUs, and the values that a search tries."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtrace_analysis.dry_run.bracket import Bracket
from memtrace_simulator import gpus
from support import command


@pytest.mark.parametrize(
    "meant, names",
    {
        "a100-80gb": [
            "A100 80GB",
            "a100_80g",
            "A100-80",
            "NVIDIA A100 80GB PCIe",
            "NVIDIA A100-SXM4-80GB",
            "a100 80 GiB",
        ],
        "a100-40gb": ["A100-PCIE-40GB", " a100 40gb\n"],
        "rtx-4090": ["4090", "RTX4090", "NVIDIA GeForce RTX 4090", "rtx 4090 24GB"],
        "h100": ["H100", "H100 SXM5", "h100-80gb", "NVIDIA H100 80GB HBM3"],
        "a10g": ["A10G", "nvidia-a10g"],
        "t4": ["Tesla T4", "nvidia-tesla-t4"],
    }.items(),
)
def test_names_are_read_as_people_write_them(meant, names):
    assert {gpus.find(name).id for name in names} == {meant}


@pytest.mark.parametrize(
    "name", ["", "a10", "l40", "H100 NVL", "H100 PCIe", "RTX 4090 Laptop GPU", "rtx 3090 ti", "h20"]
)
def test_another_gpu_with_a_similar_name_is_refused(name):
    with pytest.raises(ValueError, match="the GPUs are"):
        gpus.find(name)


def test_each_gpu_is_listed_with_its_source():
    rows = json.loads(command.memtrace("dry-run", "--list-gpus", "--format", "json").stdout)["rows"]
    assert len(rows) >= 12 and all(row["source"] and gpus.find(row["gpu"]).id == row["gpu"] for row in rows)


def search(low, high, fullness, limit):
    bracket, tried = Bracket(low, high), []
    while not bracket.is_closed:
        tried.append(value := bracket.next_value())
        assert bracket.fitting < value < bracket.too_large
        is_measured = bracket.is_far(value) or fullness(value) <= 1
        bracket.add(value, value <= limit, fullness(value) if is_measured else None)
    return bracket.fitting, tried


@given(
    st.integers(0, 100),
    st.integers(0, 10**6),
    st.integers(0, 10**6),
    st.floats(0.01, 5),
    st.floats(0, 0.1),
    st.floats(0, 2),
)
def test_the_search_ends_on_the_limit_however_little_the_peaks_say(low, width, limit, fixed, slope, power):
    found, tried = search(low, low + width, lambda value: fixed + slope * value**power, limit)
    assert found == min(max(limit, low - 1), low + width) and len(tried) <= 10 + 2 * math.log2(width + 1)


@given(st.integers(1, 64), st.floats(0.01, 0.9))
def test_a_peak_that_grows_in_a_straight_line_needs_five_runs(limit, fixed):
    found, tried = search(1, 256, lambda value: fixed + (1 - fixed) * value / (limit + 0.5), limit)
    assert found == limit and len(tried) <= 5
