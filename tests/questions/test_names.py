"""A name means what the trace has. The answer says what that is, or the question is refused with the candidates."""

import json

import pytest

import memtrace_analysis
from memtrace_analysis.questions import NotUnderstood
from support import jobs
from support.command import memtrace
from support.jobs import MIB


@pytest.fixture(scope="module")
def job(record):
    return record(jobs.JOBS / "questions_names.py", gpus=1)


@pytest.fixture(scope="module")
def trace(job):
    with memtrace_analysis.open(job.trace) as opened:
        yield opened


@pytest.fixture(scope="module")
def truth(job):
    return job.truth[0]


def total(trace, question, **filters):
    return sum(trace.query(question, **filters).rows["bytes"].to_pylist())


def refusal(trace, question):
    with pytest.raises(NotUnderstood) as refused:
        trace.query(question)
    return refused.value


@pytest.mark.parametrize(
    ("name", "model", "meaning"),
    [
        ("text encoder", "text_encoder", "the model text_encoder (Sequential)"),
        ("VAE", "vae", "the model vae (AutoEncoder)"),
        ("autoencoder", "vae", "the model vae (AutoEncoder)"),
        ("encoder of the VAE", "encoder", "the module encoder"),
        ("vae.encoder", "encoder", "the module encoder"),
    ],
)
def test_a_model_is_known_by_its_variable_or_its_class(trace, truth, name, model, meaning):
    answer = trace.query(f"how big are the weights of the {name}")
    assert sum(answer.rows["bytes"].to_pylist()) == truth[model]
    assert list(answer.names.values()) == [meaning]


def test_every_format_starts_with_what_a_name_means(job):
    said = {
        form: memtrace("query", "how much does the vae use", job.trace, "--format", form)
        for form in ("markdown", "csv", "json")
    }
    meaning = "'vae' means the model vae (AutoEncoder)."
    assert said["markdown"].stdout.splitlines()[0].replace("\\", "").endswith(meaning)
    assert said["csv"].stderr.splitlines()[0].endswith(meaning)
    assert json.loads(said["json"].stdout)["names"] == {"vae": "the model vae (AutoEncoder)"}


def test_a_name_of_a_module_and_of_a_function_is_refused_with_a_question_for_each(trace):
    refused = refusal(trace, "what is still alive in the pool at the end")
    assert "the module pool; or the function pool" in refused.reason
    assert [total(trace, question) for question in refused.suggestions] == [512 * 512 * 4, 48 * MIB]


def test_a_name_of_a_model_and_of_a_part_of_another_is_refused_in_english_only(trace, truth):
    refused = refusal(trace, "how big are the weights of the encoder")
    sizes = {total(trace, question) for question in refused.suggestions}
    assert sizes == {truth["text_encoder"], truth["encoder"]}
    assert total(trace, "top_allocations", module="encoder", category="parameter") == sum(sizes)


@pytest.mark.parametrize(
    ("name", "candidates"),
    [("decodr", "the module decoder"), ("coder", "There are: vae, text_encoder"), ("attention", "There are: vae")],
)
def test_a_name_of_nothing_is_refused_with_what_there_is(trace, name, candidates):
    assert candidates in refusal(trace, f"how much memory does the {name} use").reason


def test_a_variable_is_what_it_keeps_alive(trace, truth):
    assert total(trace, "how big is scratchpad") == 48 * MIB
    assert total(trace, "how much does the variable results hold") == truth["results"]


def test_models_are_rows(trace, truth):
    rows = trace.query("which model has the most weights").rows.to_pylist()
    assert {row["module"]: row["bytes"] for row in rows} == {name: truth[name] for name in ("text_encoder", "vae")}


def test_each_request_has_the_figures_that_torch_counted(trace, truth):
    answer = trace.query("does memory go back down between requests")
    assert answer.rows["start_bytes"].to_pylist() == truth["starts"]
    assert answer.rows["peak_bytes"].to_pylist() == truth["peaks"]
    assert "does not go back down" in " ".join(answer.notes)


def test_the_longest_input_is_found(trace, truth):
    (row,) = trace.query("what was the longest prompt").rows.to_pylist()
    assert (row["input_shape"], row["tokens"], row["peak_allocated_bytes"]) == ("[4, 256]", 1024, max(truth["peaks"]))
