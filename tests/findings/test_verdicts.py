"""Each kind is found, clear or unknown, and `check` goes by that."""

import json

import pytest

from memtrace_analysis.findings.requirements import REQUIREMENTS
from support import plays
from support.command import memtrace
from support.jobs import MIB
from support.plays import place


@pytest.fixture(scope="module")
def scene(record):
    return plays.as_runs(record, "verdicts.py", gpus=1)


def results(scene):
    checks = json.loads(memtrace("diagnose", scene.path, "--format", "json").stdout)["checks"]
    assert [check["kind"] for check in checks] == sorted(REQUIREMENTS) and all(check["reason"] for check in checks)
    return {check["kind"]: check["result"] for check in checks}


@pytest.mark.parametrize(
    ("name", "result", "status"), [("short", "unknown", 3), ("steady", "clear", 0), ("evaluation", "found", 1)]
)
def test_a_named_kind_passes_only_if_it_is_clear(scene, name, result, status):
    assert results(scene(name))["leak"] == result
    assert memtrace("check", scene(name).path, "--fail-on", "leak").returncode == status


def test_no_fault_found_comes_with_what_could_not_be_checked(scene):
    printed = memtrace("diagnose", scene("short").path).stdout
    (verdict,) = [line for line in printed.splitlines() if "No memory fault found" in line]
    assert "cannot tell" in verdict and "leak" in verdict
    plain = memtrace("check", scene("short").path)
    assert plain.returncode == 0 and "leak" in plain.stdout + plain.stderr


def test_outputs_that_pile_up_below_and_then_above_the_peak_of_training_are_a_leak(scene):
    leak = scene("evaluation").only_alarm("leak")
    assert (leak.kept_by, place(leak)) == ("evaluation(): outputs[*]", scene("evaluation").place("# evaluation"))
    assert leak.bytes == pytest.approx(36 * 256 * MIB, rel=0.2)
    assert scene("evaluation_fixed").alarms == []


def test_outputs_that_set_the_peak_and_are_released_are_named_too(scene):
    assert "evaluation(): outputs[*]" in [finding.kept_by for finding in scene("evaluation_midway").diagnosis.findings]


@pytest.mark.parametrize("name", ["replay_buffer", "folds", "loss_history", "lbfgs"])
def test_growth_that_cannot_fill_the_device_fails_no_check(scene, name):
    assert scene(name).alarms == []
    assert memtrace("check", scene(name).path).returncode == 0
    assert memtrace("check", scene(name).path, "--fail-on", "leak").returncode != 1


def test_harmless_growth_is_shown_with_the_reason(scene):
    bounded = scene("replay_buffer").the("leak")
    assert bounded.severity == "info" and "10,000" in bounded.summary
    assert scene("replay_buffer_too_large").only_alarm("leak").kept_by == "replay_buffer(): replay[*]"
    assert "model" not in scene("lbfgs").the("leak").summary
