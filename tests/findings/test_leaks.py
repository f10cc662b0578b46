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


def test_objects_that_two_hooks_keep_need_both_hooks_removed(scenario):
    faulty = scenario("hooked_objects")
    (leak,) = faulty.among("leak")
    assert (leak.severity, place(leak)) == ("warning", faulty.place("# hooked_objects"))
    for hooks in ("_forward_hooks", "_backward_hooks"):
        assert hooks in leak.title and hooks in leak.fix
    assert "handle.remove()" in leak.fix and f"leaks.py:{faulty.place('# slopes')[1]}" in leak.summary
    assert leak.bytes == 30 * 2 * 32 * OUTPUT
    really = faulty.truth("peak") - scenario("hooked_objects_fixed").truth("peak")
    assert leak.saves_bytes == pytest.approx(really, rel=0.05)
    assert scenario("hooked_objects_fixed").among("leak") == []


def test_each_keeper_is_judged_alone_and_the_fix_names_every_list_that_holds_its_tensors(scenario):
    faulty = scenario("two_lists")
    shared, alone = faulty.among("leak")
    assert (place(shared), place(alone)) == (faulty.place("# two_lists"), faulty.place("# snapshots"))
    assert "256 KiB per step" in shared.title and "128 KiB per step" in alone.title
    assert "`recent`" in shared.fix and "`everything`" in shared.fix and "losses" not in shared.summary + alone.summary
    listed = "SELECT DISTINCT container, unnest(other_keepers) FROM keepers WHERE container_length > 20"
    assert [sorted(row) for row in faulty.rows(listed)] == [["two_lists(): everything", "two_lists(): recent"]]
    assert [each.severity for each in scenario("two_lists_fixed").among("leak")] == ["info"]


def test_no_saving_is_promised_for_tensors_that_something_unnamed_also_keeps(scenario):
    (leak,), (alone,) = scenario("held_from_c").among("leak"), scenario("held_from_c_fixed").among("leak")
    assert leak.saves_bytes is None and "did not find" in leak.summary
    assert alone.saves_bytes > 0


def test_a_leak_says_that_its_old_entries_are_not_read(scenario):
    assert "No op was seen to read its old entries" in scenario("kept_outputs").the("leak").summary


def test_ranks_that_leak_alike_share_one_finding(record):
    scenario = scenario_jobs.as_runs(scenario_jobs.forking(record), "two_ranks.py", ranks=2)
    for name, ranks in [("leaking_on_one", [1]), ("leaking_on_both", [0, 1])]:
        leak = scenario(name).only_problem("leak")
        assert (leak.ranks, leak.device, place(leak)) == (ranks, "cpu", scenario(name).place("# leaking"))
        assert "4 MiB per step" in leak.title
        assert leak.bytes == pytest.approx(20 * 4 * MIB, rel=0.2)
