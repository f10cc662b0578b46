"""The census names what keeps each block, and the job cannot tell that it ran."""

import pytest

from support import jobs
from support.traces import memtrace_lines, rows, values

HIDING = jobs.JOBS / "recorder" / "hiding.py"
# By the number that the job gives each block, which is its size in units of 2 KiB.
KEEPERS = {
    1: ("results[*]", "tensor"),
    2: ("features[*]", "view"),
    3: ("model.body[*].weight", "tensor"),
    4: ("model.body[*].weight.grad", "grad"),
    5: ("losses[*].grad_fn", "graph"),
    6: ("getter.<closure>.captured", "tensor"),
    7: ("stream > produce(): pending", "tensor"),
    8: ("cached[*]", "tensor"),
    9: ("errors[*].__traceback__", "traceback"),
    10: ("array.base", "tensor"),
    11: ("recent[*]", "tensor"),
    12: ("applied.grad_fn.<KeepingBackward>.mask", "graph"),
    13: ("applied.grad_fn", "graph"),
    14: ("<Loop>.tensor", "cycle"),
    15: ("on_thread(): on_stack", "tensor"),
    16: ("future._result", "tensor"),
    17: ("hostile.secret", "tensor"),
    18: ("hostile_list[*]", "tensor"),
    19: ("coroutine > wait(): awaited", "tensor"),
    20: ("hostile_tensor", "tensor"),
    21: ("chain.next.inside", "tensor"),
    22: ("hooked.<hooks>[*].keywords[*]", "tensor"),
    25: ("storage", "tensor"),
    26: ("main(): local", "tensor"),
    27: ("main(): doomed", "tensor"),
}
BEHIND_HOOKS = {23: ("packed.grad_fn", "graph"), 24: ("checkpointed.grad_fn", "graph")}


@pytest.fixture(params=[pytest.param("cpu", marks=pytest.mark.core), "cuda"])
def job(record, request):
    return record(HIDING, request.param, 5, gpus=int(request.param == "cuda"), env={"PYTHONMALLOC": "debug"})


def first_census(job):
    query = "FROM keepers WHERE reason = 'asked' QUALIFY census_id = min(census_id) OVER ()"
    return rows(job, query)


def test_each_hiding_place_is_named_as_the_code_names_it(job):
    import torch

    found = {row["bytes"] / 2048: (row["path"], row["via"]) for row in first_census(job)}
    expected = KEEPERS | (BEHIND_HOOKS if hasattr(torch._C._autograd.SavedTensor, "data") else {})
    assert {number: found.get(number) for number in expected} == expected


def test_no_code_of_the_job_runs_and_nothing_is_kept_or_collected(job):
    assert {key: job.truth[0][key] for key in ("ran", "kept_alive", "collected")} == {
        "ran": [],
        "kept_alive": False,
        "collected": False,
    }
    assert len(memtrace_lines(job)) == 1
    assert values(job, "SELECT count(DISTINCT census_id) FROM keepers WHERE reason = 'asked'") == [6]


def test_a_containers_own_limit_is_recorded_and_its_keys_are_not(job):
    limits = {row["container"]: (row["container_kind"], row["container_limit"]) for row in first_census(job)}
    assert (limits["recent"], limits["cached"], limits["results"]) == (("deque", 5), ("lru_cache", 7), ("dict", None))
    assert "patient" not in repr(rows(job, "FROM keepers"))


def test_a_heap_scan_adds_up_to_what_is_allocated_and_covers_pinned_blocks(record):
    job = record(HIDING, "cuda", 5, gpus=1, env={"PYTHONMALLOC": "debug"})
    census = first_census(job)
    assert sum(row["bytes"] for row in census if row["device"] == "cuda:0") == job.truth[1]["allocated"]
    assert [row["path"] for row in census if row["device"] == "pinned" and row["bytes"] == 64 << 10] == ["pinned"]


def test_it_can_be_turned_off(record):
    job = record(HIDING, "cpu", 0, env={"TORCH_MEMTRACE_KEEPERS": "0"})
    assert values(job, "SELECT count(*) FROM keepers") == [0] < values(job, "SELECT count(*) FROM allocations")
