"""Hangs and deaths: the first failure is the cause, and the rest are its consequences."""

import json

import pytest

from support import diagnoses, scenario_jobs
from support.scenario_jobs import place
from support.synthetic import Run


def failing(record, name, **options):
    return scenario_jobs.as_attempts(record, "failures.py", name, check=False, **options)(name)


def test_a_rank_that_runs_out_of_batches_is_told_to_join(record):
    uneven = failing(record, "uneven")
    finding = uneven.only_problem("collective_mismatch")
    assert (finding.severity, finding.ranks, "model.join()" in finding.fix) == ("error", [0], True)
    assert place(finding) == uneven.place(".sum().backward()")
    assert failing(record, "uneven:joined").problems == []


def test_ranks_that_only_wait_for_one_that_waits_are_not_blamed(record):
    subgroups = failing(record, "subgroups")
    finding = subgroups.only_problem("collective_mismatch")
    assert (finding.ranks, finding.bytes, place(finding)) == ([3], 64 * 4, subgroups.place("pairs[rank // 2])"))


def test_a_rank_that_raised_is_not_taken_for_a_hang_or_a_kill(record):
    scenario = failing(record, "raises")
    assert scenario.problems == []
    assert any("ValueError on rank 1" in note for note in scenario.diagnosis.notes)


def test_a_killed_rank_has_no_cause_made_up_for_it_and_its_evidence_survives(record):
    scenario = failing(record, "loads")
    killed, copies = scenario.the("killed"), scenario.the("host_duplicate")
    assert (killed.severity, killed.ranks, "cause unknown" in killed.title) == ("error", [1], True)
    assert "Ranks 0, 2 ended as a consequence" in killed.summary.replace(" and ", ", ")
    assert copies.bytes == pytest.approx(2 * scenario.truth("grew", rank=1), rel=0.1)


def test_torchrun_tells_which_rank_died_first(record):
    scenario = failing(record, "dies", ranks=2)
    assert scenario.only_problem("killed").ranks == [1]


@pytest.mark.parametrize("late_exit", [None, {"state": "clean"}, {"state": "unknown"}])
def test_a_rank_that_torchrun_ends_is_not_the_first_failure_even_if_it_was_exiting(tmp_path, late_exit):
    run = Run(tmp_path)
    timeout = {"state": "exception", "type": "RuntimeError", "message": "Timed out waiting 6000ms"}
    for rank, (ending, status) in enumerate([(timeout, 1), (timeout, -15), (late_exit, -15)]):
        run.process(rank=rank, world_size=3, exit=ending, exit_status=status).alloc(1 << 20)
    (run.write() / "launcher.json").write_text(json.dumps({"host": run.host, "failed_rank": 0, "exit_code": 1}))
    diagnosis = diagnoses.diagnosed(tmp_path, only=("killed",))
    expected = "The job ended with RuntimeError on ranks 0-1: Timed out waiting 6000ms. Then torchrun ended rank 2."
    assert diagnosis.findings == [] and expected in diagnosis.notes
