"""Faults rebuilt from public bug reports get their keeper and their fix, and growth on purpose gets no warning."""

import pytest

import memtrace_analysis
from memtrace_analysis.text.units import format_size
from support import diagnoses, jobs, scenario_jobs

HERE = jobs.JOBS / "keepers"
# scenario: the kinds of its problems, the keeper, a word of the fix
FAULTS = {
    "cls_view:3.7": (["oom", "leak"], "extract(): features[*]", ".clone()"),
    "cls_view:15": (["leak"], "extract(): features[*]", ".clone()"),
    "lru_cache_folds:8": (["leak"], "Fold.cached_count[*].model[*].weight", "cached_property"),
    "retry_in_except:3.7": (["oom"], "step_with_retry(): <except OutOfMemoryError>.__traceback__", "except block"),
    "ctx_output:8": (["leak"], "<SquashBackward>.result", "save_for_backward"),
    "replay_buffer:8": (["leak"], "replay.entries[*].grad_fn", ".detach()"),
    "backward_hook_buffers:15": (["leak"], "history[*]", "limit the size of `history`"),
    "serving_cache:5.7": (["oom", "leak"], "conversations[*].layers[*].", "limit the size of `conversations`"),
}
FIXED = [f"{scenario}:--fixed" for scenario in FAULTS if scenario != "cls_view:15"]
ON_PURPOSE = ["anchor_weights:0", "ensemble:0", "growing_network:0"]
FIRST_PASS = "llama_trainer:15:--batch:16"
# scenario: the kinds of its findings, and words of the first one's fix
SPECIAL_CASES = {
    "ckpt_eval_mode:3.7": (["oom", "eval_mode"], "model.train()"),
    "ckpt_eval_mode:15": (["eval_mode"], "model.train()"),
    "lora_unfrozen:8": (["unused_gradients"], "requires_grad_(False)"),
    "cast_after_move:0.95": (["oom"], "dtype=torch.bfloat16"),
    "cast_after_move:8": (["spike"], "dtype=torch.bfloat16"),
}
FIXED_TWINS = {scenario.partition(":")[0]: f"{scenario}:--fixed" for scenario in reversed(SPECIAL_CASES)}
# scenario: a part of the keeper's path
UNUSUAL = {
    "log_records": "handler.buffer[*].args[*]",
    "unread_queue": "results.queue[*]",
    "default_argument": "track.__defaults__[*]",
    "hooks_never_removed": "model._forward_hooks[*]",
    "finalizers": "finalize._registry[*].args[*]",
    "heap_of_best": "best[*].output",
    "thread_local": "local[*]",
    "chained_states": "state[*]",
    "context_variable": "<context>.current[*]",
}


@pytest.fixture(scope="module")
def job(record):
    scenarios = [*FAULTS, *FIXED, *ON_PURPOSE, *SPECIAL_CASES, *FIXED_TWINS.values(), FIRST_PASS]
    scenarios.sort(key=lambda name: name.startswith(("serv", "llama")))
    return record(HERE / "each.py", *scenarios, gpus=1, simulator=(), env={"TORCH_MEMTRACE": None}, fresh=True)


@pytest.fixture(scope="module")
def runs(job):
    return job.directory / "runs"


def problems(path):
    return [finding for finding in diagnoses.diagnosed(path).findings if finding.severity != "info"]


@pytest.mark.parametrize("scenario", FAULTS)
def test_a_fault_has_its_keeper_and_its_fix(runs, scenario):
    kinds, keeper, fix = FAULTS[scenario]
    found = problems(runs / scenario)
    assert [finding.kind for finding in found] == kinds
    assert all(finding.kept_by.startswith(keeper) for finding in found)
    assert fix in found[-1].fix
    assert ("detach" in found[-1].fix) == scenario.startswith("replay_buffer")


@pytest.mark.parametrize("scenario", [*FIXED, *ON_PURPOSE])
def test_a_fixed_job_and_growth_on_purpose_are_silent(runs, scenario):
    assert diagnoses.problems(runs / scenario) == []


def test_small_views_are_a_leak_even_if_they_are_concatenated_in_the_end(runs):
    assert "grows by" in diagnoses.the("leak", runs / "cls_view:15").title


def test_an_ensemble_is_an_info_finding_that_names_its_list(runs):
    finding = diagnoses.the("leak", runs / "ensemble:0")
    assert (finding.severity, finding.kept_by) == ("info", "members[*].weight")


def test_an_oom_in_the_first_forward_pass_is_no_leak_and_names_the_graph(runs):
    assert diagnoses.only_problem("oom", runs / FIRST_PASS).kept_by.endswith("hidden_states.grad_fn")


def test_an_oom_under_trainer_has_the_querys_figures_by_op_and_replayed_advice(runs):
    oom = diagnoses.the("oom", runs / FIRST_PASS)
    with memtrace_analysis.open(runs / FIRST_PASS) as trace:
        by_op = trace.query("top allocations by op at the failure").rows.to_pylist()
        attention = trace.sql(
            "SELECT DISTINCT module FROM holders WHERE op = 'aten::add' AND module LIKE '%self_attn%'"
        )
    assert all(f"{row['op']} {format_size(row['bytes'])}" in oom.summary for row in by_op[:3])
    assert "at least" in oom.summary and "module model.layers." in oom.summary and "bfloat16[16, 1024, " in oom.summary
    assert "batch size from 16" in oom.fix and "model.layers.*" in oom.fix and "expandable" not in oom.fix
    assert len(attention.rows) > 5  # every layer calls the one rotary function


@pytest.mark.parametrize("scenario", SPECIAL_CASES)
def test_a_special_case_gets_its_own_fix_and_the_promised_saving(job, runs, scenario):
    (kinds, fix), fixed = SPECIAL_CASES[scenario], FIXED_TWINS[scenario.partition(":")[0]]
    found, peaks = (
        diagnoses.diagnosed(runs / scenario).findings,
        {truth["scenario"]: truth["peak"] for truth in job.truth},
    )
    assert [finding.kind for finding in found] == kinds
    assert fix in found[0].fix and "batch size" not in found[0].fix
    if "oom" not in kinds:
        assert found[0].saves_bytes == pytest.approx(peaks[scenario] - peaks[fixed], rel=0.02)
    assert not {*kinds} & {*diagnoses.kinds(runs / fixed)}


def test_what_a_backward_hook_allocates_has_the_hooks_line(runs):
    script = HERE / "backward_hook_buffers.py"
    made = " ".join(text for _, text in diagnoses.the("leak", runs / "backward_hook_buffers:15").labelled)
    for size, op in (("960", "clone"), ("480", "abs")):
        assert f"{size} MiB in 30 blocks from aten::{op} at {script.name}:{jobs.line_of(script, f'.{op}()')}" in made


@pytest.fixture(scope="module")
def scenario(record):
    return scenario_jobs.as_runs(record, "keepers.py", "cpu", fresh=True)


@pytest.mark.parametrize("name", UNUSUAL)
@pytest.mark.soak
def test_an_unusual_keeper_is_named(scenario, name):
    assert UNUSUAL[name] in scenario(name).only_problem("leak").kept_by
    assert scenario(f"{name}_fixed").problems == []


def test_a_keeper_that_only_c_can_see_is_said_to_have_no_name(scenario):
    assert "no variable was found" in scenario("exit_handlers").only_problem("leak").fix
    assert scenario("exit_handlers_fixed").problems == []


def test_a_window_that_is_still_filling_is_a_leak_only_if_its_limit_cannot_fit(scenario):
    assert "deque" in scenario("window").only_problem("leak").summary
    assert scenario("window_fixed").problems == []


def test_stored_exceptions_are_told_to_drop_their_tracebacks(scenario):
    leak = scenario("stored_errors").only_problem("leak")
    assert leak.kept_by.endswith("errors[*].__traceback__") and "str(error)" in leak.fix
    assert scenario("stored_errors_fixed").problems == []


def test_without_a_heap_scan_a_leak_is_found_and_its_keeper_is_unknown(record):
    scenario = scenario_jobs.as_runs(record, "keepers.py", "cpu", "unread_queue", env={"TORCH_MEMTRACE_KEEPERS": "0"})
    leak = scenario("unread_queue").the("leak")
    assert leak.kept_by is None and "unknown" in leak.summary
