"""Hangs and deaths: the first failure is the cause, and the rest are its consequences."""

import pytest

from support import scenario_jobs
from support.scenario_jobs import place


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
