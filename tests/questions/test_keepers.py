"""The question `keepers`, and keepers in a diff."""

import json

import pytest

import memtrace_analysis
from support.command import memtrace
from support.kept import FEATURES, GRADIENTS, MIB, WEIGHTS, extraction
from support.synthetic import Run


@pytest.fixture(scope="module")
def survived(tmp_path_factory):
    with memtrace_analysis.open(extraction(tmp_path_factory.mktemp("survived") / "run")) as opened:
        yield opened


@pytest.fixture(scope="module")
def died(tmp_path_factory):
    with memtrace_analysis.open(
        extraction(tmp_path_factory.mktemp("died") / "run", dies=True, complete=False)
    ) as opened:
        yield opened


def sizes(answer):
    return [("rest" if row["is_rest"] else row["path"], row["bytes"] // MIB) for row in answer.rows.to_pylist()]


def test_rows_are_folded_by_path_with_the_line_that_made_the_most(survived):
    answer = survived.query("what keeps memory alive")
    assert sizes(answer) == [(FEATURES, 256), (WEIGHTS, 8), (GRADIENTS, 4), (None, 1)]
    assert [row[3:] for row in answer.sections[0].rows] == [
        [FEATURES, "view, shows 2%", "train.py:31"],
        [WEIGHTS, "tensor", "train.py:6 +1"],
        [GRADIENTS, "tensor", "train.py:6"],
        ["(no Python object found)", "native", ""],
    ]
    assert survived.sql(answer.sql).rows.to_pylist() == answer.rows.to_pylist()


@pytest.mark.parametrize(
    ("run", "at", "total", "said"),
    [
        ("survived", None, 269, "the largest of 6 heap scans, taken because memory had grown, after 4 steps"),
        ("survived", "failure", 141, "taken at a failed allocation, after 2 steps"),
        ("survived", "end", 13, "the last of 6 heap scans, taken at exit"),
        ("died", None, 205, "taken at the OOM that ended the process"),
        ("died", "failure", 205, "stopped early"),
        ("died", "peak", 269, "the largest of 7"),
    ],
)
def test_the_heap_scan_that_fits_is_chosen_and_named(request, run, at, total, said):
    answer = request.getfixturevalue(run).query("keepers", at=at)
    assert sum(size for _, size in sizes(answer)) == total
    assert said in " ".join(answer.notes)


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"limit": 1}, [(FEATURES, 256), ("rest", 13)]),
        ({"max_bytes": "5MiB"}, [(GRADIENTS, 4), (None, 1), ("rest", 264)]),
        ({"min_bytes": "1GiB"}, []),
        ({"category": "gradient"}, [(GRADIENTS, 4)]),
        ({"module": "layers.5"}, [(WEIGHTS, 2)]),
        ({"file": "train.py", "line": 6}, [(WEIGHTS, 6), (GRADIENTS, 4)]),
        ({"devices": "cpu"}, [("table", 3)]),
        ({"devices": "cpu", "at": "end"}, []),
        ({"group_by": "block", "limit": 3}, [(FEATURES, 256), (WEIGHTS, 6), (GRADIENTS, 4), ("rest", 3)]),
    ],
)
def test_filters_select_and_one_last_row_covers_what_is_not_listed(survived, filters, expected):
    assert sizes(survived.query("keepers", **filters)) == expected


@pytest.mark.parametrize(
    ("facts", "said"),
    [({}, "TORCH_MEMTRACE_KEEPERS=0"), ({"mode": "snapshot"}, "import"), ({"exit": {"state": "killed"}}, "census()")],
)
def test_a_process_without_a_heap_scan_says_so_beside_those_that_have_one(tmp_path, facts, said):
    run = Run(tmp_path / "run")
    first, second = run.process(rank=0), run.process(rank=1, **facts)
    first.census("exit", {"cache": [first.alloc(MIB)]})
    second.alloc(MIB)
    with memtrace_analysis.open(run.write()) as opened:
        answer = opened.query("keepers at the oom")
    assert sizes(answer) == [("cache", 1)]
    assert "No heap scan was taken at a failed allocation" in answer.notes[0]
    assert any("rank 1 are unknown" in note and said in note for note in answer.notes)


def test_a_diff_lists_the_keepers_that_changed_if_both_runs_have_a_heap_scan(tmp_path):
    a, b = extraction(tmp_path / "a"), extraction(tmp_path / "b", batches=1, features="cache[*]")
    changes = json.loads(memtrace("diff", a, b, "--format", "json").stdout)["by_keeper"]
    assert [(row["path"], row["change_bytes"] // MIB) for row in changes] == [(FEATURES, -256), ("cache[*]", 64)]
    assert all(text in memtrace("diff", a, b).stdout for text in ("by keeper", FEATURES, "after 4 steps"))
    run = Run(tmp_path / "c")
    run.process(rank=0).alloc(MIB)
    assert json.loads(memtrace("diff", a, run.write(), "--format", "json").stdout)["by_keeper"] == []
