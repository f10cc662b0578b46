"""A prediction is within 5% of a dry run of the changed job, or it is marked. Run with -s to see the counts."""

from collections import Counter

import pytest

import memtrace_analysis
from support import jobs
from support.dry_runs import dry_run

SCRIPT = jobs.JOBS / "whatif" / "generated.py"
MACHINE = {"gpus": 1, "simulator": ["--memory-gib", 80], "env": {"TORCH_MEMTRACE": None}}


def outcome(trace, truth):
    changes = {"batch_size": truth["asked"], "recorded_batch_size": None if truth["loader"] else truth["recorded"]}
    row = trace.whatif(**changes).rows.to_pylist()[-1]
    limited = trace.whatif(**changes, allocator=f"per_process_memory_fraction:{truth['fraction']:.8f}")
    error = (row["peak_allocated_bytes"] or 0) / truth["peak"] - 1
    if limited.rows["fits"][-1].as_py() not in (None, truth["fits"]):
        return "wrong fits", error
    if row["peak_allocated_bytes"] is None or row["at_least"]:
        assert row["fits"] is None and "memtrace dry-run --gpu" in " ".join(limited.notes)
        return "unknown" if error <= 0.05 else "wrong bound", error
    return "answered" if abs(error) <= 0.05 else "wrong peak", error


def test_one_model_of_each_family_on_the_simulator(record):
    check(record(SCRIPT, "record", 10, 19, **MACHINE), record(SCRIPT, "measure", 10, 19, **MACHINE).truth, 10)


@pytest.mark.soak
def test_a_hundred_models_against_dry_runs(record, tmp_path):
    flags = "--gpu a100-80gb --gpu-memory 80GiB --steps 0"
    peaks = (truth for first in (0, 50) for truth in dry_run(tmp_path, flags, SCRIPT, "peak", first, first + 49).truth)
    limited = record(SCRIPT, "measure", 0, 99, **MACHINE).truth  # a dry run would lift the limits after an OOM
    check(record(SCRIPT, "record", 0, 99, **MACHINE), [a | b for a, b in zip(limited, peaks, strict=True)], 100)


def check(job, truths, models):
    results = {}
    for truth in truths:
        with memtrace_analysis.open(job.directory / str(truth["seed"])) as trace:
            results[truth["seed"], truth["family"]] = outcome(trace, truth)
    counts = Counter(kind for kind, _ in results.values())
    print(dict(counts), "worst answer:", max(abs(error) for kind, error in results.values() if kind == "answered"))
    assert {key: each for key, each in results.items() if each[0].startswith("wrong")} == {}
    assert len(results) == models and counts["answered"] >= 0.6 * models
