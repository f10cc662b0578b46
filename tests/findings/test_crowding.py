"""One GPU or one rank holds more than it needs to."""

import pytest

from support import scenario_jobs
from support.jobs import MIB
from support.scenario_jobs import place

UNSHARDED = {
    "sharded:root_only": ("warning", "fully_shard on each layer"),
    "sharded:no_reshard": ("info", "reshard_after_forward=True"),
    "sharded:no_sync": ("warning", "set_requires_gradient_sync"),
    "sharded:state_dict": ("warning", "cpu_offload=True"),
}
SCENARIOS = ["two_faults", "two_faults:fixed", "output_device", "sharded", *UNSHARDED]
MODEL = 12 * 2048 * 2048 * 4


@pytest.fixture(scope="module")
def scenario(record):
    return scenario_jobs.as_attempts(record, "crowded.py", *SCENARIOS, gpus=3)


def test_a_rank_with_larger_batches_stands_out_by_what_the_allocator_counted(scenario):
    faulty = scenario("two_faults")
    finding = faulty.the("rank_imbalance")
    assert (finding.severity, finding.ranks, finding.device) == ("warning", [1], "cuda:1")
    assert finding.bytes == faulty.truth("peak", rank=1) - faulty.truth("peak", rank=0)
    assert place(finding) == faulty.place("model(batch).sum().backward()")
    assert scenario("two_faults:fixed").problems == []


def test_many_groups_of_the_same_ranks_are_one_finding(scenario):
    finding = scenario("two_faults").the("communicator_overhead")
    assert (finding.severity, finding.ranks) == ("warning", [0, 1, 2])
    assert place(finding) == scenario("two_faults").place("group=group)")
    assert "6 process groups" in finding.title
    assert "communicator_overhead" not in scenario("two_faults:fixed").kinds


def test_data_parallel_is_followed_to_its_output_device(scenario):
    finding, peaks = (
        scenario("output_device").only_problem("data_parallel_imbalance"),
        scenario("output_device").truth("peaks"),
    )
    assert finding.device == "cuda:2"
    assert finding.bytes in (peaks[2] - peaks[0], peaks[2] - peaks[1])


@pytest.mark.parametrize("name", UNSHARDED)
def test_each_way_to_hold_a_sharded_model_whole_gets_its_own_fix(scenario, name):
    finding, (severity, fix) = scenario(name).the("unsharded_state"), UNSHARDED[name]
    assert (finding.severity, finding.ranks, fix in finding.fix) == (severity, [0, 1], True)
    assert 0.75 * MODEL <= finding.bytes <= 2 * MODEL
    assert len(scenario(name).problems) == (severity == "warning")


def test_a_model_that_is_sharded_layer_by_layer_is_silent(scenario):
    assert "unsharded_state" not in scenario("sharded").kinds
    assert scenario("sharded").problems == []


def test_a_worker_holds_memory_for_the_rrefs_and_contexts_that_its_caller_keeps(record):
    scenario = scenario_jobs.as_attempts(record, "rpc_holders.py", "keeps:rrefs", "keeps:contexts", "keeps")
    rrefs, contexts = (scenario(name).only_problem("rpc_retained") for name in ("keeps:rrefs", "keeps:contexts"))
    assert scenario("keeps:rrefs").truth("rrefs") >= 24 + 12 > scenario("keeps").truth("rrefs")
    assert (rrefs.ranks, rrefs.bytes, place(rrefs)) == ([1], 24 * 4 * MIB, scenario("keeps").place("# each step"))
    assert (contexts.ranks, place(contexts)) == ([1], scenario("keeps").place("# never released"))
    assert contexts.bytes == pytest.approx(24 * 4 * MIB, rel=0.05)
    assert scenario("keeps").problems == []
