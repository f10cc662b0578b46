"""leaks, failure and fragmentation, on a real job that has all three."""

import pytest

import memtrace_analysis
from support.jobs import JOBS, MIB, line_of
from support.synthetic import Run

SCRIPT = JOBS / "questions_failing.py"


@pytest.fixture(scope="module")
def job(record):
    return record(SCRIPT, gpus=1, simulator=("--memory-gib", 2), check=False)


@pytest.fixture(scope="module")
def failing(job):
    with memtrace_analysis.open(job.trace) as opened:
        yield opened


def test_a_leak_has_the_line_and_the_size_of_its_finding(failing):
    (row,) = failing.query("why does memory keep growing").rows.to_pylist()
    (finding,) = [finding for finding in failing.diagnose().findings if finding.kind == "leak"]
    assert (row["line"], row["bytes"]) == (line_of(SCRIPT, "# leak"), finding.bytes)


@pytest.mark.parametrize(("window", "slope"), [("between steps 5 and 25", 2 * MIB), ("after step 35", 4 * MIB)])
def test_the_slope_is_measured_within_the_steps_that_were_named(failing, window, slope):
    assert failing.query(f"how many MB per step are we losing {window}").rows["bytes_per_step"].to_pylist() == [slope]


def test_a_short_run_is_not_said_to_be_free_of_leaks(tmp_path):
    run = Run(tmp_path / "run")
    process = run.process(rank=0)
    process.alloc(MIB, process.site())
    with memtrace_analysis.open(run.write()) as trace:
        assert "too short to tell" in " ".join(trace.query("any leaks?").notes)


def test_what_the_collector_freed_is_listed_by_line(failing):
    rows = failing.query("is gc.collect() freeing tensors").rows.to_pylist()
    assert [(row["bytes"], row["line"]) for row in rows] == [(12 * MIB, line_of(SCRIPT, "# garbage"))]


def test_the_real_error_message_picks_out_the_failure(failing, job):
    answer = failing.query(f"torch.OutOfMemoryError: {job.truth[0]['message']}")
    assert answer.question.filters == {"devices": ["cuda:0"], "requested_bytes": 990 * MIB}
    (row,) = answer.rows.to_pylist()
    assert (row["outcome"], row["verdict"], row["line"]) == ("fatal", "fragmented", line_of(SCRIPT, "# fails"))
    assert row["allocated_bytes"] == job.truth[0]["allocated"]


def test_a_failure_in_another_phase_gives_no_rows_and_still_tells_what_failed(failing):
    answer = failing.query("why did it oom in backward")
    assert len(answer.rows) == 0
    assert "could not allocate 990 MiB" in answer.sections[0].title


def test_the_live_blocks_at_the_failure_are_what_torch_counted(failing, job):
    held = failing.query("top allocations when it crashed").rows
    assert sum(held["bytes"].to_pylist()) == job.truth[0]["allocated"]


def test_fragmentation_is_what_torch_counted_and_names_the_block_that_causes_it(failing, job):
    answer = failing.query("is it fragmentation")
    (row,) = answer.rows.to_pylist()
    truth = job.truth[0]
    assert (row["reserved_bytes"], row["trapped_bytes"]) == (truth["reserved"], truth["inactive_split"])
    assert row["largest_free_bytes"] == 950 * MIB
    assert answer.sections[1].rows[0][-1] == f"{SCRIPT.name}:{line_of(SCRIPT, '# pins')}"


def test_a_window_before_the_crash_ends_at_the_failure(failing):
    failed_ns = failing.query("failure").rows["ts_ns"][0].as_py()
    times = failing.query("memory in the last 20 ms before the crash").rows["ts_ns"].to_pylist()
    assert failed_ns - 20_000_000 <= min(times) <= max(times) <= failed_ns


def test_a_death_that_is_no_oom_is_said_to_be_none(tmp_path):
    run = Run(tmp_path / "run")
    process = run.process(rank=0, exit={"state": "exception", "type": "OSError", "message": "disk full"})
    process.alloc(MIB, process.site())
    with memtrace_analysis.open(run.write()) as trace:
        answer = trace.query("it only crashes while saving a checkpoint")
    assert answer.rows["message"].to_pylist() == ["OSError: disk full"]
    assert "not a failed allocation" in " ".join(answer.notes)


def test_a_healthy_job_has_no_failure(trace):
    answer = trace.query("why did it oom")
    assert len(answer.rows) == 0
    assert "No allocation failed" in " ".join(answer.notes)
