"""Peaks, caches and pinned memory that are larger than the work needs."""

import pytest

from support import scenario_jobs
from support.jobs import MIB
from support.scenario_jobs import place

SPIKES = {
    "foreach": "foreach=False",
    "upcast_logits": "before casting",
    "autotuning": "cudnn.benchmark",
    "long_batch": "cap the batch",
    "distances": "in chunks",
}


@pytest.fixture(scope="module")
def scenario(record):
    return scenario_jobs.as_runs(
        record, "peaks.py", "cuda", gpus=1, simulator=["--late-events", "--cudnn-workspace-mib", 512]
    )


@pytest.mark.parametrize("name", SPIKES)
def test_a_spike_is_named_with_its_line_and_the_fix_lowers_the_peak(scenario, name):
    faulty, fixed = scenario(name), scenario(f"{name}_fixed")
    spike = faulty.the("spike")
    assert (spike.severity, spike.device, place(spike)) == ("info", "cuda:0", faulty.place(f"# {name}"))
    assert SPIKES[name] in spike.fix
    assert spike.bytes / 2 < faulty.truth("peak") - fixed.truth("peak") < 2 * spike.bytes
    assert "spike" not in fixed.kinds
    if name == "foreach":
        assert spike.saves_bytes == pytest.approx(faulty.truth("peak") - fixed.truth("peak"), rel=0.25)
    assert faulty.problems == fixed.problems == []


def test_a_small_short_lived_tensor_is_not_worth_a_finding_even_if_it_sets_the_peak(scenario):
    assert scenario("few_distances").truth("peak") - scenario("few_distances_fixed").truth("peak") > 50 * MIB
    assert scenario("few_distances").kinds == []


def test_a_pipeline_that_keeps_every_output_has_a_spike_and_no_imbalance(record):
    scenario = scenario_jobs.as_runs(scenario_jobs.forking(record), "two_ranks.py", ranks=2)
    spike = scenario("pipeline").the("spike")
    assert (spike.ranks, "return_outputs=False" in spike.fix) == ([1], True)
    assert spike.bytes >= 512 * 8192 * 4
    assert "spike" not in scenario("pipeline_fixed").kinds
    assert scenario("pipeline").problems == scenario("pipeline_fixed").problems == []


def test_blocks_that_wait_for_another_stream_explain_the_reserved_memory(scenario):
    faulty, fixed = scenario("side_stream"), scenario("side_stream_fixed")
    finding = faulty.the("fragmentation")
    assert place(finding) == faulty.place("# side_stream")
    assert finding.bytes == pytest.approx(faulty.truth("peak_reserved") - fixed.truth("peak_reserved"), rel=0.1)
    assert "fragmentation" not in fixed.kinds


def test_a_graph_for_every_shape_is_told_to_share_a_pool(scenario):
    faulty, fixed = scenario("graph_per_shape"), scenario("graph_per_shape_fixed")
    (finding,) = [finding for finding in faulty.diagnosis.findings if "pool=" in finding.fix]
    assert f"{faulty.truth('pools')} p" in finding.summary
    assert fixed.kinds == []


def test_pinned_rounding_is_what_the_host_allocator_granted_beyond_the_request(scenario):
    faulty = scenario("pinned_rounding")
    finding = faulty.only_problem("pinned_memory")
    assert finding.bytes == faulty.truth("granted") - faulty.truth("asked")
    assert place(finding) == faulty.place("# pinned_rounding")
    assert "pinned_memory" not in scenario("pinned_rounding_fixed").kinds


def test_a_pinned_cache_is_what_the_host_allocator_still_holds(scenario):
    assert scenario("pinned_cache").the("pinned_memory").bytes == scenario("pinned_cache").truth("held") == 896 * MIB
    assert "pinned_memory" not in scenario("pinned_cache_fixed").kinds
