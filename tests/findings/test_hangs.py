"""Mismatched collectives, on NCCL's asynchronous streams under PyTorch's own watchdog, and on gloo."""

import shutil
import time

import pytest

import memtrace_analysis
from support import diagnoses, hangs, jobs, scenario_jobs
from support.scenario_jobs import place

ON_NCCL2 = ("order", "slow", "splits", "ring", "ring:fixed", "order:fixed")


@pytest.fixture(scope="module")
def scenario(record):
    return hangs.recorded(record)


@pytest.fixture(scope="module")
def waiting_job(tmp_path_factory):
    """A running job and its directory, once rank 1 has begun to wait for rank 0."""
    directory = tmp_path_factory.mktemp("waits")
    job = jobs.start(directory, hangs.SCRIPT, "waits", gpus=2, fresh=False)
    try:
        deadline = time.monotonic() + 120
        while "enqueued" not in (directory / "stdout").read_text() and time.monotonic() < deadline:
            time.sleep(0.1)
        yield job, directory
    finally:
        jobs.end(job)


def test_a_rank_that_is_only_slow_is_no_hang(waiting_job, scenario):
    """This comes first and asks for `scenario`, so that the wait passes while those jobs are recorded."""
    job, directory = waiting_job
    waited = time.time() - (directory / "stdout").stat().st_mtime
    time.sleep(max(10 - waited, 0))  # longer than a job that is over is given
    diagnosis = diagnoses.diagnosed(directory / "memtrace-runs", only=("collective_mismatch",))
    notes = " ".join(diagnosis.notes)
    assert diagnosis.findings == []
    assert "Rank 1 has waited" in notes and "for rank 0, which may still call it" in notes
    (directory / "looked").touch()
    assert job.wait(60) == 0


def the_finding(scenario):
    """The abort or timeout that follows is no finding of its own."""
    (finding,) = scenario.among("collective_mismatch", "killed")
    assert finding.kind == "collective_mismatch"
    return finding


@pytest.mark.parametrize(
    ("name", "severity", "ranks", "line", "words", "fix"),
    [
        ("skips", "error", [2], "# the metric", ["never called", "watchdog"], "move it out of that branch"),
        ("sizes", "error", [2], "# the sizes", ["with 16 KiB", "the others with 4 KiB"], "same size"),
        ("gathers", "error", [0, 1], "range(2)], mine)", ["24 B", "32 B"], "same size"),
        ("types", "warning", [2], "# the count", ["int32", "float32", "went on"], "dtype"),
        ("order", "error", [0, 1], "in calls]:", ["1 and process group 2 in opposite", "watchdog"], "same order"),
        ("order:gloo", "warning", [0, 1], "in calls]:", ["opposite orders", "completed this time"], "same order"),
        ("swaps:gloo", "error", [2], "# in turn", ["Rank 2 and ranks 0-1 are deadlocked"], "same order"),
        ("pipeline", "error", [0], "first timeout", ["Rank 0 never called the send", "message 3"], "a send for every"),
        ("pipeline:gloo", "error", [0], "first timeout", ["Rank 0 never called the send"], "a send for every"),
        ("ring", "error", [0, 1, 2], "(large, after)", ["Rank 2 waits for rank 0 in the send"], "batch_isend_irecv"),
        (
            "slow",
            "error",
            [0],
            "# after the save",
            ["The wait for rank 0 timed out", "later than the others"],
            "timeout",
        ),
        ("splits", "error", [1], "# the experts", ["all_to_all"], "exchanging the sizes"),
        ("validates", "error", [0, 1], "# validates", ["Only rank 0 ran DDP's forward", "barrier"], "model.module"),
        ("runs_out", "error", [0, 1], ".sum().backward()  # learns", ["Rank 0 had left the loop"], "model.join()"),
        ("logs", "error", [0, 1], "# for the log", ["condition tests the rank"], "move it out of that branch"),
        ("deviates", "error", [2], "# its own", ["Rank 2 called the", "Ranks 0-1, 3 went on"], "out of that branch"),
        ("routes", "error", [0, 1], "# the overflow", ["inside the branch"], "agree on the condition"),
    ],
)
def test_the_line_and_the_fix_follow_the_cause(scenario, name, severity, ranks, line, words, fix):
    finding = the_finding(scenario(name))
    assert (finding.severity, finding.ranks, place(finding)) == (severity, ranks, scenario(name).place(line))
    assert [word for word in words if word not in finding.summary] == []
    assert fix in finding.fix
    assert ("join()" in finding.fix) == (name == "runs_out")


@pytest.mark.soak
@pytest.mark.parametrize("name", ON_NCCL2)
def test_the_nccl2_backend_gives_the_same_findings(record, scenario, name):
    other = scenario_jobs.as_attempts(record, "hangs.py", *ON_NCCL2, gpus=3, env={"TORCH_DIST_USE_NCCL2": 1})(name)
    sides = [side.among("collective_mismatch", "killed") for side in (other, scenario(name))]
    found, expected = ([(f.kind, f.severity, f.ranks, place(f), f.fix) for f in side] for side in sides)
    assert found == expected and other.truth("backend", rank=0) == "ProcessGroupNCCL2"
    assert ("completed",) in other.rows("SELECT DISTINCT outcome FROM collectives")


@pytest.mark.parametrize("name", hangs.FIXED)
def test_the_fixed_twin_ends_and_has_no_finding(scenario, name):
    assert scenario(name).among("collective_mismatch", "killed") == []
    assert scenario(name).rows("SELECT DISTINCT exit_state FROM processes WHERE rank IS NOT NULL") == [("clean",)]


def test_the_watchdog_tells_which_calls_completed_and_which_timed_out(scenario):
    calls = "SELECT op, outcome, timed_out, count(*) FROM collectives WHERE rank = 0 GROUP BY ALL ORDER BY min(seq)"
    assert scenario("skips").rows(calls) == [
        ("all_reduce", "completed", False, 2),
        ("barrier", "completed", False, 1),
        ("all_reduce", "failed", True, 1),
        ("broadcast", None, False, 50),
    ]
    assert scenario("ring:fixed").rows("SELECT DISTINCT outcome FROM collectives") == [("completed",)]


def test_a_timeout_is_explained_from_the_ranks_that_are_there(scenario, tmp_path):
    with memtrace_analysis.open(scenario("slow").path, attempt=scenario("slow").attempt) as trace:
        (directory,) = [process.directory for process in trace._open_database().run.processes if process.rank == 1]
    shutil.copytree(directory, tmp_path / directory.name)
    (finding,) = diagnoses.diagnosed(tmp_path, only=("collective_mismatch", "killed")).findings
    assert "timed out" in finding.title and "lacks the calls of 1 other member" in finding.summary
