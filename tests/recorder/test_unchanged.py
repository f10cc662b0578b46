"""The job does the same, traced or not."""

import pytest

from support import jobs
from support.traces import memtrace_lines, values

HERE = jobs.JOBS / "recorder"
OFF = {"TORCH_MEMTRACE": None}


def own_messages(job):
    """Without the time and pid with which torch's log begins each line."""
    return [line.split("] ", 1)[-1] for line in job.stderr.splitlines() if "memtrace:" not in line]


def test_results_output_and_status_are_the_same_beside_compile_amp_and_checkpointing(record):
    traced, plain = (record(HERE / "unchanged_cpu.py", "aot_eager", check=False, env=env) for env in ({}, OFF))
    assert (plain.returncode, len(plain.stdout.splitlines())) == (7, 6), plain.stderr
    assert (traced.returncode, traced.stdout) == (plain.returncode, plain.stdout), traced.stderr
    assert own_messages(traced) == own_messages(plain)
    assert len(memtrace_lines(traced)) == 1
    assert values(traced, "SELECT max(step) FROM allocations") == [6 - 2 + 3]  # the scaler skips two


@pytest.mark.core
def test_statistics_contexts_profiler_and_the_users_history_are_the_same_beside_graph_capture(record):
    traced, plain = (record(HERE / "unchanged_gpu.py", gpus=2, env=env) for env in ({}, OFF))
    assert traced.stdout == plain.stdout
    assert "contexts [False, True]" in plain.stdout
    line = jobs.line_of(HERE / "unchanged_gpu.py", "# captured")
    assert values(
        traced, "SELECT DISTINCT pool > 0 FROM allocations WHERE line = $line AND device = 'cuda:1'", line=line
    ) == [jobs.TORCH_NAMES_POOLS]


@pytest.mark.soak
def test_trainer_and_lightning_run_with_no_change(record):
    script = HERE / "frameworks.py"
    job = record(script)
    query = (
        "SELECT module, line, list(DISTINCT step ORDER BY step) FROM allocations WHERE phase = 'backward' GROUP BY ALL"
    )
    steps = {(module, line): steps for module, line, steps in values(job, query)}
    assert steps["transformer.h.0.mlp.c_fc", jobs.line_of(script, "# trainer")] == [0, 1, 2, 3, 4]
    assert steps["head", jobs.line_of(script, "# lightning")] == [5, 6, 7, 8]
    assert len(memtrace_lines(job)) == 1


def test_without_the_variable_nothing_is_written_or_loaded(record):
    job = record(HERE / "small.py", env=OFF)
    (truth,) = job.truth
    assert {name for name in truth["modules"] if "memtrace" in name or "arrow" in name} == {
        "memtrace_simulator",
        "torch_memtrace",
        "torch_memtrace.autoload",
    }
    assert not truth["has_probe"] and not job.trace.exists() and "memtrace" not in job.stderr


def test_with_it_the_job_ends_with_one_line_and_loads_nothing_of_the_analysis(record):
    job = record(HERE / "small.py", ranks=2, env={"TORCH_MEMTRACE": "Yes", "TORCH_MEMTRACE_RUN": "my try"})
    (run,) = job.runs
    assert memtrace_lines(job) == [f"memtrace: trace is in memtrace-runs/{run.name}; next, run: memtrace diagnose"]
    assert "my_try" in run.name
    assert values(job, "SELECT rank FROM processes ORDER BY rank") == [0, 1]  # and not the launcher
    assert job.truth[0]["has_probe"]
    assert not {"duckdb", "typer", "pandas", "pyarrow", "memtrace_analysis"} & set(job.truth[0]["modules"])
