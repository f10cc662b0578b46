"""Each kind is found, clear or unknown, and `check` goes by that."""

import json
import re

import pytest

from memtrace_analysis.findings.requirements import REQUIREMENTS
from support import scenario_jobs
from support.command import memtrace
from support.jobs import MIB
from support.scenario_jobs import place


@pytest.fixture(scope="module")
def scenario(record):
    return scenario_jobs.as_runs(record, "verdicts.py", gpus=1)


def results(scenario):
    checks = json.loads(memtrace("diagnose", scenario.path, "--format", "json").stdout)["checks"]
    assert [check["kind"] for check in checks] == sorted(REQUIREMENTS) and all(check["reason"] for check in checks)
    return {check["kind"]: check["result"] for check in checks}


@pytest.mark.parametrize(
    ("name", "result", "status"), [("short", "unknown", 3), ("steady", "clear", 0), ("evaluation", "found", 1)]
)
def test_a_named_kind_passes_only_if_it_is_clear(scenario, name, result, status):
    assert results(scenario(name))["leak"] == result
    assert memtrace("check", scenario(name).path, "--fail-on", "leak").returncode == status


def test_no_fault_found_comes_with_what_could_not_be_checked(scenario):
    printed = memtrace("diagnose", scenario("short").path).stdout
    (verdict,) = [line for line in printed.splitlines() if "No memory fault found" in line]
    assert "cannot tell" in verdict and "leak" in verdict
    plain = memtrace("check", scenario("short").path)
    assert plain.returncode == 0 and "leak" in plain.stdout + plain.stderr


def test_outputs_that_pile_up_below_and_then_above_the_peak_of_training_are_a_leak(scenario):
    leak = scenario("evaluation").only_problem("leak")
    assert (leak.kept_by, place(leak)) == ("evaluation(): outputs[*]", scenario("evaluation").place("# evaluation"))
    assert leak.bytes == pytest.approx(36 * 256 * MIB, rel=0.2)
    assert scenario("evaluation_fixed").problems == []


def test_outputs_that_set_the_peak_and_are_released_are_named_too(scenario):
    assert "evaluation(): outputs[*]" in [
        finding.kept_by for finding in scenario("evaluation_midway").diagnosis.findings
    ]


@pytest.mark.parametrize("name", ["replay_buffer", "folds", "loss_history", "lbfgs"])
def test_growth_that_cannot_fill_the_device_fails_no_check(scenario, name):
    assert scenario(name).problems == []
    assert memtrace("check", scenario(name).path).returncode == 0
    assert memtrace("check", scenario(name).path, "--fail-on", "leak").returncode != 1


def test_harmless_growth_is_shown_with_the_reason(scenario):
    bounded = scenario("replay_buffer").the("leak")
    assert bounded.severity == "info" and "10,000" in bounded.summary
    assert scenario("replay_buffer_too_large").only_problem("leak").kept_by == "replay_buffer(): replay[*]"
    assert "model" not in scenario("lbfgs").the("leak").summary


def test_a_buffer_that_is_read_and_cannot_fit_is_told_how_many_entries_do(scenario):
    leak = scenario("replay_buffer_too_large").the("leak")
    assert "reads its old entries" in leak.summary and leak.saves_bytes is None
    entries = int(re.search(r"([\d,]+) entries that fit", leak.fix)[1].replace(",", ""))
    ((total,),) = scenario("replay_buffer_too_large").rows("SELECT total_bytes FROM gpus")
    assert 0.8 * total < entries * 2 * 28_224 * 4 < total
