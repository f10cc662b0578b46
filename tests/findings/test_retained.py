"""Tensors that a job no longer needs: garbage, checkpoints, graphs, and DDP's second copy of the gradients."""

import pytest

from support import scenario_jobs
from support.jobs import MIB
from support.scenario_jobs import place

FAULTS = {
    "cycles": "gc_retained",
    "cycles_in_serving": "gc_retained",
    "resume": "stale_checkpoint",
    "validation": "unused_graph",
    "validation_on_the_training_line": "unused_graph",
}
KEEPERS = {
    "cycles": "<Record>.tensor",
    "cycles_in_serving": "<Record>.tensor",
    "resume": "resume(): checkpoint[*]",
    "validation": "losses[*].grad_fn",
    "validation_on_the_training_line": "total.grad_fn",
}


@pytest.fixture(scope="module")
def scenario(record):
    return scenario_jobs.as_runs(record, "retained.py", "cuda", gpus=1, fresh=True)


@pytest.mark.parametrize("name", FAULTS)
def test_what_is_retained_is_named_with_its_line_and_goes_with_the_fix(scenario, name):
    finding = scenario(name).only_problem(FAULTS[name])
    assert (finding.ranks, finding.device, place(finding)) == ([0], "cuda:0", scenario(name).place(f"# {name}"))
    assert KEEPERS[name] in finding.kept_by
    really = scenario(name).truth("peak") - scenario(f"{name}_fixed").truth("peak")
    assert finding.saves_bytes == pytest.approx(really, rel=0.15)
    assert scenario(f"{name}_fixed").problems == []
    assert FAULTS[name] not in scenario(f"{name}_fixed").kinds


def test_garbage_is_what_piles_up_between_two_collections(scenario):
    assert scenario("cycles").the("gc_retained").bytes == pytest.approx(20 * MIB, abs=MIB)


def test_optimizer_state_that_was_adopted_from_a_checkpoint_is_not_stale(scenario):
    assert scenario("resume").the("stale_checkpoint").bytes == pytest.approx(
        scenario("resume").truth("weight_bytes"), 0.01
    )


def test_inference_with_autograd_on_is_pointed_out(scenario):
    assert place(scenario("inference").the("unused_graph")) == scenario("inference").place("# inference")
    assert "unused_graph" not in scenario("inference_fixed").kinds


def test_ddp_buckets_cost_what_the_profiler_sees_the_fix_save(record):
    scenario = scenario_jobs.as_runs(scenario_jobs.forking(record), "two_ranks.py", ranks=2)
    faulty, fixed = scenario("buckets"), scenario("buckets_fixed")
    finding = faulty.the("ddp_bucket_copy")
    assert (finding.severity, finding.ranks, place(finding)) == ("info", [0, 1], faulty.place("# buckets"))
    assert finding.bytes == faulty.truth("trainable", rank=0)
    assert faulty.truth("held", rank=0) - fixed.truth("held", rank=0) == pytest.approx(finding.bytes, rel=0.05)
    assert 0.75 * finding.bytes < finding.saves_bytes <= finding.bytes
    assert "ddp_bucket_copy" not in fixed.kinds
    assert faulty.problems == fixed.problems == []
