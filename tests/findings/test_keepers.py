"""Faults rebuilt from public bug reports get their keeper and their cure, and growth on purpose gets no alarm."""

import pytest

from support import diagnoses, jobs, plays

HERE = jobs.JOBS / "keepers"
# scene: the kinds of its alarms, the keeper, a word of the cure
FAULTS = {
    "cls_view:3.7": (["oom", "leak"], "extract(): features[*]", ".clone()"),
    "cls_view:15": (["leak"], "extract(): features[*]", ".clone()"),
    "lru_cache_folds:8": (["leak"], "Fold.cached_count[*].model[*].weight", "cached_property"),
    "retry_in_except:3.7": (["oom"], "step_with_retry(): <except OutOfMemoryError>.__traceback__", "except block"),
    "ctx_output:8": (["leak"], "<SquashBackward>.result", "save_for_backward"),
    "replay_buffer:8": (["leak"], "replay.entries[*].grad_fn", ".detach()"),
    "backward_hook_buffers:15": (["leak"], "history[*]", "bound history"),
    "serving_cache:5.7": (["oom", "leak"], "conversations[*].layers[*].", "bound conversations"),
}
FIXED = [f"{scene}:--fixed" for scene in FAULTS if scene != "cls_view:15"]
ON_PURPOSE = ["anchor_weights:0", "ensemble:0", "growing_network:0"]
FIRST_PASS = "llama_trainer:15:--batch:16"
# scene: a part of the keeper's path
UNUSUAL = {
    "log_records": "handler.buffer[*].args[*]",
    "unread_queue": "results.queue[*]",
    "default_argument": "track.__defaults__[*]",
    "hooks_never_removed": "model._forward_hooks[*]",
    "finalizers": "finalize._registry[*].args[*]",
    "heap_of_best": "best[*].output",
    "thread_local": "local[*]",
    "chained_states": "state[*]",
    "context_variable": "<Context>[*]",
}


@pytest.fixture(scope="module")
def runs(record):
    scenes = sorted([*FAULTS, *FIXED, *ON_PURPOSE, FIRST_PASS], key=lambda name: name.startswith(("serv", "llama")))
    return record(HERE / "each.py", *scenes, gpus=1, simulator=(), env={"TORCH_MEMTRACE": None}).directory / "runs"


def alarms(path):
    return [finding for finding in diagnoses.diagnosed(path).findings if finding.severity != "info"]


@pytest.mark.parametrize("scene", FAULTS)
def test_a_fault_has_its_keeper_and_its_cure(runs, scene):
    kinds, keeper, cure = FAULTS[scene]
    found = alarms(runs / scene)
    assert [finding.kind for finding in found] == kinds
    assert all(finding.kept_by.startswith(keeper) for finding in found)
    assert cure in found[-1].fix
    assert ("detach" in found[-1].fix) == scene.startswith("replay_buffer")


@pytest.mark.parametrize("scene", [*FIXED, *ON_PURPOSE])
def test_a_fixed_job_and_growth_on_purpose_are_silent(runs, scene):
    assert diagnoses.alarms(runs / scene) == []


def test_an_ensemble_is_a_remark_that_names_its_list(runs):
    remark = diagnoses.the("leak", runs / "ensemble:0")
    assert (remark.severity, remark.kept_by) == ("info", "members[*].weight")


def test_an_oom_in_the_first_forward_pass_is_no_leak_and_names_the_graph(runs):
    assert diagnoses.only_alarm("oom", runs / FIRST_PASS).kept_by.endswith("hidden_states.grad_fn")


def test_what_a_backward_hook_allocates_has_the_hooks_line(runs):
    script = HERE / "backward_hook_buffers.py"
    made = " ".join(text for _, text in diagnoses.the("leak", runs / "backward_hook_buffers:15").labelled)
    for size, op in (("960", "clone"), ("480", "abs")):
        assert f"{size} MiB in 30 blocks from aten::{op} at {script.name}:{jobs.line_of(script, f'.{op}()')}" in made


@pytest.fixture(scope="module")
def scene(record):
    return plays.as_runs(record, "keepers.py", "cpu")


@pytest.mark.parametrize("name", UNUSUAL)
def test_an_unusual_keeper_is_named(scene, name):
    assert UNUSUAL[name] in scene(name).only_alarm("leak").kept_by
    assert scene(f"{name}_fixed").alarms == []


def test_a_keeper_that_only_c_can_see_is_not_given_a_name(scene):
    assert scene("exit_handlers").only_alarm("leak").kept_by is None
    assert scene("exit_handlers_fixed").alarms == []
