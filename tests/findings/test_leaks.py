import pytest

from support import scenario_jobs
from support.jobs import MIB
from support.scenario_jobs import place

OUTPUT = 256 * 256 * 4  # bytes in one batch's output
LEAKS = [
    "kept_outputs", "running_loss", "logged_loss", "one_growing_block", "regrown_by_hand", "serving",
    "growing_in_a_module", "late_start", "once_an_epoch", "uneven_batches",
]  # fmt: skip


@pytest.fixture(scope="module")
def scenario(record):
    return scenario_jobs.as_runs(record, "leaks.py", "cuda", gpus=1)


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_is_named_with_its_line_and_goes_with_the_fix(scenario, name):
    leak = scenario(name).only_problem("leak")
    assert (leak.severity, leak.ranks, leak.device) == ("warning", [0], "cuda:0")
    assert place(leak) == scenario(name).place(f"# {name}")
    assert 0 < leak.bytes <= scenario(name).truth("peak")
    assert scenario(f"{name}_fixed").problems == []
    if leak.saves_bytes is not None:
        really = scenario(name).truth("peak") - scenario(f"{name}_fixed").truth("peak")
        assert leak.saves_bytes == pytest.approx(really, rel=0.15)


@pytest.mark.parametrize("name", ["kept_outputs", "one_growing_block"])
def test_the_slope_is_what_each_step_keeps_whether_blocks_multiply_or_one_grows(scenario, name):
    leak, kept = scenario(name).the("leak"), scenario(name).truth("kept_bytes")
    assert kept == 30 * OUTPUT
    assert leak.bytes == pytest.approx(kept, rel=0.2)
    assert "256 KiB per step" in leak.title or name == "one_growing_block"  # whose blocks the allocator rounds
    assert "more steps" in leak.summary


def test_a_dict_that_gains_a_list_each_epoch_is_what_to_clear(scenario):
    assert "limit the size of `snapshots`, clear it" in scenario("once_an_epoch").the("leak").fix


def test_a_leak_needs_no_optimizer(scenario):
    assert scenario("serving").the("leak").bytes == pytest.approx(scenario("serving").truth("kept_bytes"), rel=0.25)


def test_the_fix_for_a_kept_graph_is_to_keep_a_number(scenario):
    assert ".item()" in scenario("running_loss").the("leak").fix
    assert ".item()" in scenario("logged_loss").the("leak").fix


def test_ranks_that_leak_alike_share_one_finding(record):
    scenario = scenario_jobs.as_runs(scenario_jobs.forking(record), "two_ranks.py", ranks=2)
    for name, ranks in [("leaking_on_one", [1]), ("leaking_on_both", [0, 1])]:
        leak = scenario(name).only_problem("leak")
        assert (leak.ranks, leak.device, place(leak)) == (ranks, "cpu", scenario(name).place("# leaking"))
        assert "4 MiB per step" in leak.title
        assert leak.bytes == pytest.approx(20 * 4 * MIB, rel=0.2)
