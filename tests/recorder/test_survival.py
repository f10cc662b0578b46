"""The evidence survives a kill, a long run and a bad disk, and the job survives the recorder's troubles."""

import pytest

import memtrace_analysis
from support import jobs
from support.traces import memtrace_lines, rows, values

HERE = jobs.JOBS / "recorder"
OFF = {"TORCH_MEMTRACE": None}
TROUBLES = HERE / "troubles.py"


@pytest.mark.parametrize("kills", [8, pytest.param(100, marks=pytest.mark.soak)])
def test_after_sigkill_the_trace_has_every_allocation(record, kills):
    job = record(HERE / "killed.py", kills, env=OFF)
    assert len(job.truth) == kills
    for truth in job.truth:
        with memtrace_analysis.open(job.directory / f"kill-{truth['seed']}") as trace:
            recorded = trace.sql("SELECT bytes FROM allocations WHERE line IS NOT NULL").rows["bytes"].to_pylist()
            assert truth["sizes"] and set(truth["sizes"]) <= set(recorded), truth["seed"]
            assert trace.sql("SELECT exit_state FROM processes").rows["exit_state"].to_pylist() == ["killed"]


@pytest.fixture
def capped(record):
    return record(HERE / "long_run.py", 2500, env=OFF | {"TORCH_MEMTRACE_MAX_SIZE": "4MiB"})


def test_the_size_cap_holds(capped):
    assert 3 * jobs.MIB < max(capped.truth[0]["disk"]) <= 4.4 * jobs.MIB
    assert values(capped, "SELECT truncated FROM trace_health") == [True]


def test_the_peaks_holders_and_a_leaks_slope_survive_the_cap(capped):
    script = HERE / "long_run.py"
    largest = "SELECT bytes, line, exact FROM site_holders WHERE moment = 'peak' ORDER BY bytes DESC LIMIT 1"
    assert values(capped, largest) == [(300 * jobs.MIB, jobs.line_of(script, "# the peak"), True)]
    slope = """SELECT regr_slope(floor_bytes, step), min(step), max(step) FROM site_totals
               JOIN sites USING (process_id, site_id) WHERE line = $line"""
    ((per_step, first, last),) = values(capped, slope, line=jobs.line_of(script, "# leaks"))
    assert per_step == pytest.approx(64, rel=0.02)
    assert first < 10 and last > 2400


def test_the_recorders_memory_is_small(capped):
    assert max(capped.truth[0]["rss"]) < 64 * jobs.MIB
    assert max(capped.truth[0]["writers_own"]) < 96 * jobs.MIB


@pytest.mark.soak
def test_the_recorders_memory_is_flat_over_twenty_million_events(record):
    job = record(HERE / "long_run.py", 10_000, env=OFF)
    assert values(job, "SELECT events FROM trace_health")[0] >= 20_000_000
    rss = job.truth[0]["rss"]
    assert max(rss) < 64 * jobs.MIB
    assert max(rss[len(rss) // 2 :]) - max(rss[: len(rss) // 2]) < 8 * jobs.MIB
    assert max(job.truth[0]["writers_own"]) < 96 * jobs.MIB


def test_overload_drops_and_counts_rows_and_makes_no_false_leak(record):
    trace = record(TROUBLES, "overload", env=OFF).directory / "overload"
    (health,) = rows(trace, "FROM trace_health")
    assert health["dropped_events"] > 100_000
    assert values(trace, "SELECT bytes, line FROM allocations WHERE end_state = 'live'") == [
        (9002, jobs.line_of(TROUBLES, "# born in the gap"))
    ]
    assert values(trace, "SELECT end_state, count(*) FROM allocations WHERE bytes = 9001 GROUP BY ALL") == [
        ("lost", 50)
    ]
    assert values(trace, "SELECT peak_allocated_bytes FROM peaks") == [50_000_000 + 50 * 9001]
    with memtrace_analysis.open(trace) as opened:
        assert [finding for finding in opened.diagnose().rows.to_pylist() if finding["kind"] == "leak"] == []


def test_recording_resumes_when_a_full_disk_has_space_again(record):
    job = record(TROUBLES, "full_disk", env=OFF)
    assert job.stdout == "trained\n"
    assert sum("cannot write" in line for line in memtrace_lines(job)) == 1
    trace = job.directory / "full"
    live = values(trace, "SELECT bytes, line IS NOT NULL FROM allocations WHERE end_state = 'live' ORDER BY 1")
    assert live == [(8001, True), (8002, True), (8003, True)]
    assert values(trace, "SELECT exit_state, truncated FROM processes JOIN trace_health USING (process_id)") == [
        ("clean", True)
    ]


@pytest.mark.parametrize(
    "trouble, message",
    [("unwritable", "TORCH_MEMTRACE_DIR"), ("vanished", "was removed"), ("stalled", "not responding")],
)
def test_a_bad_directory_costs_one_line_and_never_the_job(record, trouble, message):
    job = record(TROUBLES, trouble, env=OFF)
    assert job.stdout.endswith("trained\n") and "Traceback" not in job.stderr
    (line,) = memtrace_lines(job)
    assert message in line
    assert all(truth["longest"] < 1 for truth in job.truth)


@pytest.mark.parametrize(("fate", "said"), [("lost", "was killed"), ("failed", "recording stopped")])
def test_a_job_whose_writer_dies_goes_on_and_is_not_taken_for_killed(record, fate, said):
    job = record(TROUBLES, f"{fate}_writer", env=OFF)
    assert job.stdout.endswith("trained\n") and job.truth[0]["longest"] < 1
    assert said in memtrace_lines(job)[0]
    trace = job.directory / fate
    ((state, missing),) = values(
        trace, "SELECT exit_state, missing FROM processes JOIN trace_health USING (process_id)"
    )
    assert state == "clean" and any("later events are lost" in note for note in missing)
