import json

import pytest

from support.command import memtrace
from support.jobs import MIB
from support.synthetic import Run


def written(directory, size=100 * MIB, **facts):
    run = Run(directory)
    process = run.process(**{"rank": 0} | facts)
    process.alloc(size, process.site())
    return run.write()


def test_max_peak_holds_to_the_byte(training, truth):
    peak = max(truth[1]["step_peaks"])
    assert memtrace("check", training.trace, "--max-peak", peak).returncode == 0
    failed = memtrace("check", training.trace, "--max-peak", peak - 1, "--format", "json")
    assert failed.returncode == 1
    assert [(row["result"], row["bytes"]) for row in json.loads(failed.stdout)["rows"]] == [("failed", peak)]


@pytest.mark.parametrize(("trigger", "status"), [("stray_context", 1), ("warning", 1), ("error", 0), ("oom,killed", 0)])
def test_fail_on_takes_kinds_and_severities(training, trigger, status):
    finished = memtrace("check", training.trace, "--fail-on", trigger)
    assert finished.returncode == status, finished.stdout + finished.stderr
    assert ("stray_context" in finished.stdout) == bool(status)


@pytest.mark.parametrize(
    ("facts", "reason"),
    [
        ({"world_size": 2}, "lacks rank 1"),
        ({"exit": {"state": "killed"}}, "the process was killed"),
        ({"missing": {"cuda_allocations": "the allocator has no hook"}}, "the allocator has no hook"),
    ],
)
def test_an_incomplete_trace_can_fail_a_check_but_not_pass_it(tmp_path, facts, reason):
    trace = written(tmp_path / "run", **facts)
    unknown = memtrace("check", trace, "--max-peak", "1GiB")
    assert (unknown.returncode, reason in unknown.stdout) == (3, True)
    assert memtrace("check", trace, "--max-peak", "1MiB").returncode == 1


def test_the_default_tolerance_is_five_percent(tmp_path):
    baseline = written(tmp_path / "baseline")
    assert memtrace("check", written(tmp_path / "a", 105 * MIB), "--baseline", baseline).returncode == 0
    assert memtrace("check", written(tmp_path / "b", 105 * MIB + 1), "--baseline", baseline).returncode == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--max-peak", "lots"], "not a size"),
        (["--fail-on", "stray_contxt"], "Did you mean stray_context?"),
        (["--tolerance", "5%"], "applies to --baseline"),
        (["--baseline", ".", "--tolerance", "5"], "needs a unit"),
    ],
)
def test_bad_usage_exits_with_2(training, arguments, message):
    finished = memtrace("check", training.trace, *arguments)
    assert (finished.returncode, message in finished.stderr) == (2, True)
