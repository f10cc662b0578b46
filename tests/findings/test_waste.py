"""Memory that a peak holds and does not need. Each saving is compared with the allocator's peak in the fixed job."""

import json

import pytest

import memtrace_analysis
from support import diagnoses, jobs, scenario_jobs
from support.command import memtrace
from support.jobs import MIB
from support.scenario_jobs import place

KINDS = ("unused_at_peak", "mostly_unread", "redundant_copy")
SOUGHT = (*KINDS, "spike")
REPORTS = jobs.JOBS / "reports"
# Rebuilt from public bug reports. script: the kind, words of the fix, and GiB that are too few
FAULTS = {
    "loop_outputs": ("unused_at_peak", "del outputs before the backward pass", 10.2),
    "force_field": ("unused_at_peak", "create_graph=False at force_field.py:26", 5.7),
    "prompt_scores": ("mostly_unread", "take [:, -1:] (the last position)", 7.7),
    "graph_pairs": ("redundant_copy", "replace repeat at graph_pairs.py:24 with broadcasting", 3.7),
    "latent_decode": ("spike", "at latent_decode.py:32, call `vae` on slices of its batch of 20", 5.7),
    "peft_prepare": ("redundant_copy", "keep `model` in bfloat16: do not let prepare_model_for_kbit_training", 5.7),
}
# scenario: the kind, words of the fix, the keeper
CAUSES = {
    "late_zero_grad": ("unused_at_peak", "zero_grad() right after optimizer.step()", None),
    "idle_encoder": ("unused_at_peak", "delete `encoder` or move it to the CPU", "idle_encoder(): encoder"),
    "two_names": ("unused_at_peak", "del parts, raw", "two_names(): parts, two_names(): raw"),
    "retained_graph": ("unused_at_peak", "retain_graph=False", None),
    "metric_with_graph": ("unused_at_peak", "torch.no_grad()", None),
    "rebuilt_cache": ("unused_at_peak", "each entry of cache", "rebuilt_cache(): cache[*]"),
    "late_long_batch": ("unused_at_peak", "del inputs before", "late_long_batch(): inputs"),
    "chosen_rows": ("mostly_unread", "only to the rows that are read", None),
    "dense_labels": ("redundant_copy", "keep the indices", "dense_labels(): part, dense_labels(): targets"),
    "frozen_twice": ("redundant_copy", "share the frozen parameters", "frozen_twice(): reference"),
    "whole_validation_set": ("spike", "call `wide` on slices of its batch of 32", None),
}
NEEDED_ON_CPU = [
    "pointer", "storage_pointer", "array", "dlpack", "as_list", "saved_at_the_end", "forked_reader", "other_thread",
    "sparse_values",
]  # fmt: skip
NEEDED_ON_GPU = [
    "subclass", "cuda_graph", "validation", "dataset", "dataset_with_the_peak_last", "best_weights", "gradient_penalty",
    "two_losses", "one_pass", "skipped_backward", "built_at_the_end",
]  # fmt: skip


@pytest.fixture(scope="module")
def reports(record):
    names = [f"{name}:{rest}" for name, (*_, gib) in FAULTS.items() for rest in ("0", gib, f"{gib}:--fixed")]
    each, environment = jobs.JOBS / "keepers" / "each.py", {"TORCH_MEMTRACE": None}
    return record(each, *names, "loop_outputs:9.5", gpus=1, simulator=(), env=environment)


@pytest.fixture(scope="module")
def scenario(record):
    return scenario_jobs.as_runs(record, "waste.py", "cuda", gpus=1)


@pytest.mark.parametrize("name", FAULTS)
def test_a_reported_fault_gets_its_real_fix_and_saving(reports, name):
    (kind, fix, gib), peaks = FAULTS[name], {truth["scenario"]: truth["peak"] for truth in reports.truth}
    (finding,) = diagnoses.diagnosed(reports.directory / "runs" / f"{name}:0").findings
    assert (finding.kind, finding.severity) == (kind, "info")
    assert fix in finding.fix
    assert finding.line == jobs.line_of(REPORTS / f"{name}.py", "# allocated here")
    assert finding.saves_bytes == pytest.approx(peaks[f"{name}:0"] - peaks[f"{name}:{gib}:--fixed"], rel=0.05)
    fixed = reports.directory / "runs" / f"{name}:{gib}:--fixed"
    assert diagnoses.problems(fixed) == [] and not {*KINDS} & {*diagnoses.kinds(fixed)}


@pytest.mark.parametrize("name", FAULTS)
def test_after_an_oom_that_fix_comes_first_and_its_saving_is_a_lower_bound(reports, name):
    (_, fix, gib), peaks = FAULTS[name], {truth["scenario"]: truth["peak"] for truth in reports.truth}
    (oom,) = diagnoses.diagnosed(reports.directory / "runs" / f"{name}:{gib}", only=("oom",)).findings
    assert fix in oom.options[0].text and "batch size" not in oom.fix.replace("the batch size elsewhere", "")
    finished = {truth["scenario"]: truth["finished"] for truth in reports.truth}
    assert (finished[f"{name}:{gib}"], finished[f"{name}:{gib}:--fixed"]) == (False, True)
    assert 0 < oom.saves_bytes <= 1.01 * (peaks[f"{name}:0"] - peaks[f"{name}:{gib}:--fixed"])


def test_an_oom_in_the_first_step_does_not_claim_to_know_later_reads(reports):
    found = diagnoses.diagnosed(reports.directory / "runs" / "loop_outputs:9.5", only=("unused_at_peak",)).findings
    assert [finding.fix for finding in found] == ["del outputs before the backward pass, unless later code needs it"]
    assert "never" not in found[0].title
    with memtrace_analysis.open(reports.directory / "runs" / "peft_prepare:5.7") as trace:
        assert trace.sql("SELECT DISTINCT kind FROM waste").rows["kind"].to_pylist() == ["redundant_copy"]


def test_an_oom_of_a_model_that_is_one_sharded_unit_is_told_to_shard_each_layer(record):
    options = {"gpus": 2, "ranks": 2, "simulator": ("--memory-gib", 7), "check": False}
    job = scenario_jobs.forking(record)(REPORTS / "fsdp_one_unit.py", **options)
    assert diagnoses.diagnosed(job.trace).findings[0].fix.startswith("call fully_shard on each layer")
    assert scenario_jobs.forking(record)(REPORTS / "fsdp_one_unit.py", "--fixed", **options).returncode == 0


@pytest.mark.parametrize("name", CAUSES)
def test_each_cause_has_its_fix_and_the_fixed_job_has_no_waste(scenario, name):
    (kind, fix, keeper), faulty, fixed = CAUSES[name], scenario(name), scenario(f"{name}_fixed")
    (finding,) = faulty.among(*SOUGHT)
    assert (finding.kind, finding.kept_by, place(finding)) == (kind, keeper, faulty.place(f"# {name}"))
    assert fix in finding.fix
    assert finding.saves_bytes == pytest.approx(faulty.truth("peak") - fixed.truth("peak"), rel=0.05)
    assert fixed.among(*KINDS) == []


def assert_needed(scenario):
    """The table is most of the peak, so it would be this much even without a finding."""
    assert scenario.among(*KINDS) == []
    assert scenario.rows("SELECT kind, line FROM waste WHERE bytes >= 32 << 20 AND cause IS NOT NULL") == []


@pytest.mark.parametrize("name", NEEDED_ON_CPU)
def test_a_cpu_tensor_that_is_read_unseen_is_not_waste(record, name):
    assert_needed(scenario_jobs.as_runs(record, "needed.py", "never_read", *NEEDED_ON_CPU)(name))


def test_the_same_tensor_is_waste_if_nothing_reads_it(record):
    control = scenario_jobs.as_runs(record, "needed.py", "never_read", *NEEDED_ON_CPU)("never_read")
    (finding,) = control.among(*KINDS)
    assert (finding.device, finding.bytes, finding.kept_by) == ("cpu", 40_000 * 256 * 4, "table_and(): table")


@pytest.mark.parametrize("name", NEEDED_ON_GPU)
def test_a_gpu_tensor_that_is_read_rarely_or_unseen_is_not_waste(record, name):
    assert scenario_jobs.as_runs(record, "needed.py", *NEEDED_ON_GPU, gpus=1)(name).among(*KINDS) == []


@pytest.mark.soak
@pytest.mark.parametrize("name", ["compiled", "extension"])
def test_what_compiled_code_or_an_extension_reads_is_not_waste(record, name):
    assert_needed(scenario_jobs.as_runs(record, "needed.py", name, fresh=True)(name))


@pytest.mark.soak
def test_ordinary_training_is_told_only_of_savings_that_are_real(record):
    job = record(jobs.JOBS / "findings" / "ordinary_training.py", gpus=1, simulator=("--memory-gib", 40))
    peaks = {truth["scenario"]: truth["peak"] for truth in job.truth}
    for name, peak in peaks.items():
        found = diagnoses.diagnosed(job.directory / "runs" / name, only=KINDS).findings
        really = peak - peaks[f"{name.rpartition('_')[0]}_tidy"]
        assert [finding.saves_bytes for finding in found] in ([], [pytest.approx(really, rel=0.05)]), name
        assert found or really < 0.105 * peak, name


def test_without_usage_facts_the_kinds_are_unknown():
    checks = json.loads(memtrace("diagnose", jobs.ROOT / "tests/data/bundle-v1.zip", "--format", "json").stdout)[
        "checks"
    ]
    assert {check["result"] for check in checks if check["kind"] in KINDS} == {"unknown"}


def test_the_view_the_question_the_page_and_a_bundle_agree(reports, tmp_path):
    run, logits = reports.directory / "runs" / "loop_outputs:0", 2 * 4096 * 128_000 * 2
    largest = "SELECT kind, bytes, blocks, line, op, category, kept_by, last_read_line FROM waste LIMIT 1"
    wanted = ["unused_at_peak", logits, 1, 26, "aten::linear", "activation", "outputs", 27]
    for name, size in (("whole.zip", "20MB"), ("thinned.zip", "45kB")):
        made = memtrace("bundle", run, "-o", tmp_path / name, "--max-size", size)
        assert made.returncode == 0 and ("left out" in made.stdout + made.stderr) == (name == "thinned.zip")
    for path in (run, tmp_path / "whole.zip", tmp_path / "thinned.zip"):
        with memtrace_analysis.open(path) as trace:
            assert list(trace.sql(largest).rows.to_pylist()[0].values()) == wanted
            first = trace.query("How can I reduce peak memory?").rows.to_pylist()[0]
        assert (first["kept_by"], first["saves_bytes"] // MIB) == ("outputs", logits // MIB)
    assert memtrace("report", run, "-o", tmp_path / "page.html").returncode == 0
    section = (tmp_path / "page.html").read_text().partition('<section id="waste">')[2].partition("</section>")[0]
    assert "1.95 GiB" in section and "<code>outputs</code>" in section and "loop_outputs.py:27" in section
