"""What users of Transformers, PEFT and Lightning ask, of jobs whose figures follow from their configurations."""

import json
import math
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import memtrace_analysis
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.questions import CATALOG, NotUnderstood
from memtrace_analysis.questions.answering import understand
from memtrace_analysis.questions.filters import checked
from memtrace_analysis.text.sections import as_text
from support import jobs
from support.command import memtrace
from support.jobs import MIB

HERE = Path(__file__).parent
LINEAR_WEIGHTS = 2 * (22 * 2048 * (2 * 2048 + 2 * 256 + 3 * 5632) + 32000 * 2048)


def table(name):
    lines = (HERE / name).read_text(encoding="utf-8").splitlines()
    return [line.split("\t") for line in lines if not line.startswith("#")]


def shown(trace, question, **filters):
    answer = trace.query(question, **filters)
    return re.sub(" +", " ", f"{answer.reading}\n{as_text(answer.sections, answer.footnotes)}")


def total(trace, question="top_allocations", **filters):
    return sum(trace.query(question, limit=10**6, **filters).rows["bytes"].to_pylist())


# What people asked while they tuned with TRL, served with generate() and trained with Diffusers, at full size.
LARGE = {
    "sft": "trl_job:0:sft",
    "checkpointed": "trl_job:0:sft:--ckpt:--layers=2:--steps=2",
    "dpo": "trl_job:23.7:dpo:--batch=4:--ref:--full",
    "generate": "gen_job:0",
    "sessions": "gen_job:0:--layers=2:--keep",
    "diffusion": "diff_job:0:--decode=18",
    "fsdp": "fsdp_8b:0:--mode=fsdp",
}


@pytest.mark.soak
@pytest.mark.parametrize(("scenario", "question", "expected"), table("large_jobs.tsv"), ids=lambda text: text[:40])
def test_a_question_about_a_large_job_gets_its_answer(record, scenario, question, expected):
    machine = {"gpus": 1, "simulator": ["--memory-gib", 80], "env": {"TORCH_MEMTRACE": None, "USE_HUB_KERNELS": 0}}
    job = record(jobs.JOBS / "keepers" / "each.py", LARGE[scenario], **machine)
    with memtrace_analysis.open(job.directory / "runs" / LARGE[scenario]) as trace:
        text = shown(trace, question)
    assert [part for part in expected.split(" | ") if not re.search(part, text)] == [], text


@pytest.mark.parametrize(("scenario", "question", "expected"), table("answers.tsv"), ids=lambda text: text[:40])
def test_a_natural_question_gets_its_answer(opened, scenario, question, expected):
    if expected == "refused":
        with pytest.raises(NotUnderstood):
            shown(opened(scenario), question)
        return
    text = shown(opened(scenario), question)
    assert [part for part in expected.split(" | ") if not re.search(part, text)] == [], text


def test_questions_with_the_traces_own_names_are_read_as_labelled(opened):
    def read(question):
        try:
            understood = understand(opened("llama")._open_database(), question, {})
        except NotUnderstood:
            return "refused", {}
        return understood.name, understood.filters

    labelled = {
        question: (name, checked(dict(pair.split("=") for pair in filters.split(";") if pair != "-")))
        for question, name, filters in table("readings.tsv")
    }
    assert {question: read(question) for question in labelled} == labelled


def test_the_default_answer_fits_a_screen_and_explains_the_peak(path_of, truth):
    lines = memtrace("query", "top allocations on cuda:0", path_of("llama")).stdout.splitlines()
    (mark,) = [line for line in lines if "from a simulated GPU" in line]
    lines.remove(mark)  # a real trace has none
    shares = [int(match[1]) for line in lines if "the rest" not in line and (match := re.search(r" (\d+)% ", line))]
    assert len(lines) <= 24 and sum(shares) >= 90
    assert re.search(r"model\.layers\.\*\.mlp ×22 +activation +modeling_llama\.py:\d+.* llama_trainer\.py:", lines[5])
    folded = memtrace("query", "top allocations", path_of("llama"), "--format", "json")
    assert sum(row["bytes"] for row in json.loads(folded.stdout)["rows"]) == truth("llama", "peak")


def test_grouping_by_site_gives_each_call_site_with_its_dtype_and_shape(opened):
    rows = opened("llama").query("top allocations", group_by="site").rows.to_pylist()
    assert len(rows) == 20 and "*" not in str([row["module"] for row in rows])
    assert (rows[0]["dtype"], rows[0]["shape"], rows[0]["bytes"]) == ("float32", "[4096, 32000]", 500 * MIB)
    assert Path(rows[0]["library_file"]).name == "loss_utils.py" and rows[0]["module_class"] == "LlamaForCausalLM"


def test_library_file_is_the_innermost_frame_of_a_package_whichever_file_is_asked_about(opened):
    trace = opened("llama")
    held = trace.sql("SELECT DISTINCT library_file, library_line FROM holders").rows.to_pylist()
    innermost = {(None, None), *(tuple(row.values()) for row in held)}
    for filters in ({}, {"file": "modeling_llama.py"}, {"file": "torch/"}):
        rows = trace.query("top_allocations", group_by="library_line", **filters).rows.to_pylist()
        assert rows and {(row["library_file"], row["library_line"]) for row in rows} <= innermost
    assert all("/torch/" in row["file"] for row in rows)


def test_every_large_block_has_its_dtype_and_shape(opened):
    blocks = opened("llama").sql(
        "SELECT dtype, shape, requested_bytes FROM holders WHERE moment = 'gpu_peak' AND bytes >= 1 << 20"
        " AND category <> 'workspace'"
    )
    wrong = [
        row
        for row in blocks.rows.to_pylist()
        if not row["shape"]
        or math.prod(json.loads(row["shape"])) * int(row["dtype"][-2:]) // 8 != row["requested_bytes"]
    ]
    assert len(blocks.rows) > 500 and wrong == []


@pytest.mark.parametrize("name", ["nn.Linear", "torch.nn.Linear", "Linear"])
def test_a_class_has_its_weights_and_their_state(opened, name):
    held = [total(opened("llama"), module=name, category=kind) for kind in ("parameter", "optimizer_state")]
    assert held == pytest.approx([LINEAR_WEIGHTS, 2 * LINEAR_WEIGHTS], rel=0.002)


def test_attention_is_not_the_norm_after_it(opened):
    modules = opened("llama").query("top_allocations", module="attention", group_by="module_pattern").rows["module"]
    assert {path.split(".")[3] for path in modules.to_pylist()} == {"self_attn"}


def test_a_module_that_does_not_exist_is_said_with_those_that_do(opened):
    assert "There are: model.layers.*" in shown(opened("llama"), "top_allocations", module="conv1")


HALVES = {
    "module": ["attention", "mlp", "nn.Linear", "layer 3", "layers.*.mlp.up_proj", "norm", "LlamaDecoderLayer"],
    "category": ["activation", "parameter"],
    "op": ["linear", "aten::to", "empty"],
    "phase": ["forward", "other"],
    "dtype": ["fp32", "bfloat16"],
}
CHOICES = st.fixed_dictionaries({}, optional={name: st.sampled_from(values) for name, values in HALVES.items()})


@settings(max_examples=8)
@given(CHOICES, st.sampled_from(sorted(HALVES)), st.data())
def test_groupings_and_halves_add_up_and_the_limit_changes_no_figure(opened, filters, split, data):
    trace = opened("oom")  # at the peak, an empty selection would be looked for at another instant
    filters = {name: value for name, value in filters.items() if name != split} | {"at": "failure"}
    whole = total(trace, **filters)
    groupings = st.lists(st.sampled_from(CATALOG["top_allocations"].groupings), min_size=2, max_size=2, unique=True)
    grouping, another = data.draw(groupings)
    assert total(trace, group_by=grouping, **filters) == total(trace, group_by=another, **filters) == whole
    value = data.draw(st.sampled_from(HALVES[split]))
    assert sum(total(trace, **filters, **{side: value}) for side in (split, f"exclude_{split}")) == whole

    def figures(limit):
        answer = trace.query("top_allocations", group_by=grouping, limit=limit, **filters)
        lines = [line for section in answer.sections for line in (section.title, *section.lines)]
        rows = answer.rows.to_pylist()[:1]
        return rows, [line for line in lines if not line.startswith(("The rows cover", "A row shows", "The table"))]

    assert figures(1) == figures(50)


def test_what_is_live_at_the_end_is_the_same_in_both_answers(opened):
    left = total(opened("llama"), module="embed_tokens", at="end")
    assert left == pytest.approx(3 * 32000 * 2048 * 2, rel=0.01)
    assert f"{left / MIB:.0f} MiB live at the end" in shown(opened("llama"), "top_allocations", module="embed_tokens")


def test_another_sequence_length_is_predicted(opened, truth):
    predicted = opened("llama").whatif(sequence_length=2048).rows["peak_allocated_bytes"].to_pylist()
    assert predicted == pytest.approx([truth("llama", "peak"), truth("longer", "peak")], rel=0.01)


def test_a_package_can_count_as_the_users_code_afterwards(path_of):
    with memtrace_analysis.open(path_of("llama"), packages="transformers") as trace:
        first = trace.query("top allocations by line", category="activation").rows.to_pylist()[0]
    assert Path(first["file"]).name == "modeling_llama.py"
    with pytest.raises(MemtraceError, match=r"The trace has these packages: accelerate.*transformers"):
        memtrace_analysis.open(path_of("llama"), packages=["transfomers"])


def test_a_stack_runs_from_the_op_to_the_script(opened):
    (row,) = opened("llama").query("top_allocations", group_by="site", stack=True, limit=1).rows.to_pylist()
    functions = [frame["function"].rpartition(".")[2] for frame in row["stack"]]
    assert functions[0] == "cross_entropy" and functions.index("ForCausalLMLoss") < functions.index("train")


def test_a_teacher_and_its_student_are_told_apart_by_their_variables(opened):
    rows = opened("teacher").query("weights by module").rows.to_pylist()
    weights = {row["module"]: row["bytes"] for row in rows}
    assert weights["teacher.wide.0"] == weights["student.wide.0"] == (256 + 1) * 16384 * 4
    activations = opened("teacher").sql("SELECT DISTINCT module, largest_bytes FROM site_stats WHERE op = 'aten::gelu'")
    assert {tuple(row.values()) for row in activations.rows.to_pylist()} == {
        (f"{model}.{part}.1", size * MIB)
        for model in ("teacher", "student")
        for part, size in [("narrow", 4), ("wide", 256)]
    }


def test_the_cache_of_generate_is_a_category(opened, truth):
    rows = opened("generate").sql(
        "SELECT sum(requested_bytes) AS n FROM holders WHERE moment = 'end' AND category = 'kv_cache'"
    )
    assert rows.rows["n"].to_pylist() == [truth("generate", "cache_bytes")]


def test_adapters_are_not_the_wrapper_that_is_named_after_them(opened, truth):
    assert total(opened("lora"), "how big are the weights of the lora adapters") == truth("lora", "adapter_bytes")
    assert "lm_head parameter" in shown(opened("lora"), "top allocations")


def test_an_encoder_is_not_the_autoencoder_that_has_it(opened):
    (row,) = opened("lightning").query("encoder vs decoder", category="parameter").rows.to_pylist()
    assert (row["a_bytes"], row["b_bytes"]) == (4 * 4096 * (768 + 64), 4 * 1024 * (768 + 64))


def test_a_ranks_share_under_fsdp_does_not_depend_on_the_rows_shown(record):
    env = {"FORKED_RANKS": 2, "TORCH_MEMTRACE_PACKAGES": "transformers"}
    job = record(jobs.JOBS / "findings" / "forking.py", jobs.JOBS / "frameworks" / "fsdp_share.py", gpus=2, env=env)
    with memtrace_analysis.open(job.trace) as trace:
        asked = [("how much do the weights take", {}), ("weights", {"limit": 1}), ("top allocations by category", {})]
        said = {re.search(r"rank 0 holds (.*) at this", " ".join(trace.query(q, **f).notes))[1] for q, f in asked}
        weights = total(trace, category="parameter", ranks=0)
        files = trace.query("top allocations by file", category="activation").rows["file"].to_pylist()
    assert said == {f"{weights / MIB:.0f} MiB ({weights / (419 * MIB):.0%})"}
    assert Path(files[0]).name == "modeling_llama.py"  # the job was recorded with that package as the user's
