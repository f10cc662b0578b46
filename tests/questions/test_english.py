import contextlib
import re
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.questions import CATALOG, NotUnderstood, parsing
from memtrace_analysis.questions.filters import checked
from memtrace_analysis.questions.names import Meaning

LINES = [
    line.split("\t")
    for line in Path(__file__).with_name("corpus.tsv").read_text(encoding="utf-8").splitlines()
    if not line.startswith("#")
]
WORDS = sorted({word for question, _, _ in LINES for word in question.split()})


def parse(question, **filters):
    """As for a trace that has none of the question's names."""
    return parsing.read(question, filters, {})


def read(question):
    try:
        understood = parse(question)
    except NotUnderstood:
        return "refused", {}
    return understood.name, understood.filters


@pytest.mark.parametrize("name", [*CATALOG, "refused"])
def test_every_question_of_the_corpus_is_read_as_labelled(name):
    labelled = {
        question: (name, checked(dict(pair.split("=") for pair in filters.split(";") if pair != "-")))
        for question, label, filters in LINES
        if label == name
    }
    assert len(labelled) >= 5
    assert {question: read(question) for question in labelled} == labelled


def test_each_question_answers_to_its_name_and_its_examples():
    for name, entry in CATALOG.items():
        assert {parse(text).name for text in (name, name.replace("_", " "), *entry.examples)} == {name}


def test_a_refusal_suggests_questions_that_can_be_answered():
    for question in (question for question, label, _ in LINES if label == "refused"):
        with pytest.raises(NotUnderstood) as refusal:
            parse(question)
        assert refusal.value.suggestions
        assert all(parse(suggestion).name in CATALOG for suggestion in refusal.value.suggestions)


def test_a_refusal_keeps_the_device_that_was_named():
    with pytest.raises(NotUnderstood, match='"top allocations on cuda:3"'):
        parse("gpu 3")


@pytest.mark.parametrize(
    ("question", "said"),
    [
        ("why does rank 1 use 3gb more", "'3 gb' as something that you saw"),
        ("allreduces over 100M", "100,000,000 bytes"),
        ("is there a memroy leak", "'memroy' as 'memory'"),
    ],
)
def test_what_was_guessed_is_said(question, said):
    assert said in " ".join(parse(question).notes)


@pytest.mark.parametrize(
    ("question", "said"),
    [
        ("contexts in the backward pass", "`contexts` has no such filter"),
        ("top allocations by stream", "cannot group its rows in that way"),
        ("top allocations by op and module", "cannot group its rows by module"),
        ("average peak per rank", "no use for 'average'"),
        ("top allocations after warmup", "no use for 'after'"),
        ("weights and attention", "cannot be added up"),
    ],
)
def test_a_question_with_a_word_that_cannot_be_used_is_refused(question, said):
    with pytest.raises(NotUnderstood, match=said):
        parse(question)


@pytest.mark.parametrize("word", ["content", "lean", "bank", "peat", "leaning", "stock", "timer", "trailing"])
def test_a_real_word_is_not_corrected_into_a_keyword(word):
    with pytest.raises(NotUnderstood, match=f"'{word}' is neither"):
        parse(f"top allocations {word}")


@settings(max_examples=200)
@given(
    st.sampled_from([question for question, label, _ in LINES if label != "refused" and len(question) < 60]),
    st.sampled_from(["median", "average", "smallest", "cumulative", "fp8", "the tokenizer", "yesterday"]),
    st.data(),
)
def test_a_word_that_carries_meaning_put_anywhere_changes_the_reading_or_refuses_it(question, word, data):
    words = question.split()
    words.insert(data.draw(st.integers(0, len(words))), word)
    with contextlib.suppress(MemtraceError):
        understood = parse(" ".join(words))
        assert understood != parse(question) or "pasted" in str(understood.notes)
        assert word == "the tokenizer" or f"Ignored: '{word}'." not in understood.notes


@pytest.mark.parametrize(
    ("question", "word"),
    [
        ("is the model loaded twice in host ram", "loaded"),
        ("what is devouring all my memory", "devouring"),
        ("annoyingly, why did it run out of memory", "annoyingly"),
        ("would batch 32 comfortably fit", "comfortably"),
        ("why did my DPO job crash", "dpo"),
        ("I am tuning Qwen, what is the peak", "qwen"),
    ],
)
def test_a_word_that_cannot_change_the_answer_is_ignored_and_named(question, word):
    assert parse(question).notes == (f"Ignored: '{word}'.",)
    assert read(question) == read(re.sub(word, "", question, flags=re.IGNORECASE))


@pytest.mark.parametrize(
    "question",
    [
        "top allocations that are not sparse",
        "largest sparse tensors",
        "how much memory is swapped",
        "what was the peak previously",
        "newest allocations",
        "would batch 32 fit if I quantize",
        "I am using a tokenizer, how much memory does it take",
    ],
)
def test_a_word_that_could_change_the_answer_is_never_ignored(question):
    assert read(question) == ("refused", {})


@pytest.mark.parametrize(
    ("question", "meanings", "filters"),
    [
        ("top allocations in prefill", {"prefill": {"region": "prefill", "call": "prefill"}}, {"region": "prefill"}),
        ("top allocations except the experts", {"expert": {"module": "expert"}}, {"exclude_module": "expert"}),
        ("what does gelu allocate", {"gelu": {"module": "gelu", "op": "gelu"}}, {"op": "gelu"}),
        ("what does gelu allocate", {"gelu": {"module": "gelu"}}, {"module": "gelu"}),
        ("top allocations in blocky", {"blocky": {"module": "blocky"}}, {"module": "blocky"}),
    ],
)
def test_a_name_means_what_the_trace_has(question, meanings, filters):
    assert set(meanings) <= set(parsing.parse(question).names)
    found = {name: [Meaning(name, kind, name, overlaps=(0, 1)) for kind in kinds] for name, kinds in meanings.items()}
    assert parsing.read(question, {}, found).filters == filters


@pytest.mark.parametrize(
    "text",
    ["not the " * 70, "what is 1 GB " * 46, "rank 1 , " * 66, "1 " * 299, "a." * 299, "a" * 49_000 + " exitcode 1"],
    ids=lambda text: text[:12],
)
def test_a_long_repetitive_question_is_quick(text):
    started = time.process_time()
    with contextlib.suppress(MemtraceError):
        parse(text)
    assert time.process_time() - started < 2


def test_an_explicit_filter_replaces_the_one_in_the_text_and_says_so():
    understood = parse("top 5 allocations on rank 1", ranks="2-3")
    assert understood.filters == {"ranks": [2, 3], "limit": 5}
    assert "replaced" in understood.notes[0]


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"limit": 0}, "must be at least 1"),
        ({"ranks": "two"}, "not a rank"),
        ({"ranks": "0-99999999999"}, "not a rank"),
        ({"devices": "tpu:0"}, "not a device"),
        ({"phase": "sideways"}, "Choose from: forward"),
        ({"group_by": "colour"}, "one of pattern, site, block"),
        ({"min_bytes": "2GiB", "max_bytes": "1GiB"}, "nothing can match"),
        ({"role": "loader_worker"}, "no such filter"),
        ({"rnak": 1}, "no filter called"),
    ],
)
def test_a_bad_explicit_filter_is_an_error_that_says_what_to_write(filters, message):
    with pytest.raises(MemtraceError, match=message):
        parse("top_allocations", **filters)


@given(
    st.permutations(["{device}", "{rank}", "over {size} MiB", "in {phase}", "by {group}"]),
    st.sampled_from(["on cuda:{}", "on gpu{}", "on GPU #{}", "on device {}", "on card {}", "on cuda {}"]),
    st.sampled_from(["on rank {}", "for rank{}", "rank={}", "from Rank #{}"]),
    st.tuples(st.integers(0, 15), st.integers(0, 4095), st.integers(1, 9999), st.integers(1, 500)),
    st.sampled_from(["forward", "backward"]),
    st.sampled_from(["op", "module", "category"]),
)
def test_constraints_are_read_in_any_order_and_spelling(order, device, rank, numbers, phase, group):
    ordinal, number, size, limit = numbers
    rest = " ".join(order).format(
        device=device.format(ordinal), rank=rank.format(number), size=size, phase=phase, group=group
    )
    expected = {"devices": [f"cuda:{ordinal}"], "ranks": [number], "min_bytes": size << 20, "limit": limit}
    assert read(f"top {limit} allocations {rest}") == (
        "top_allocations",
        expected | {"phase": phase, "group_by": group},
    )


@settings(max_examples=300)
@given(
    st.sampled_from([question for question, label, _ in LINES if label != "refused" and len(question) < 60]), st.data()
)
def test_a_number_put_anywhere_is_applied_reported_or_refused(question, data):
    words = question.split()
    words.insert(data.draw(st.integers(0, len(words))), "7351")
    with contextlib.suppress(MemtraceError):
        understood = parse(" ".join(words))
        said = f"{understood.filters} {understood.notes}".replace(",", "")
        assert any(sign in said for sign in ("7351", "7352", "7350", "pasted")) or understood != parse(question)


@settings(max_examples=400)
@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=6), max_size=10))
def test_any_text_is_understood_or_refused_and_never_crashes(words):
    with contextlib.suppress(MemtraceError):
        understood = parse(" ".join(words))
        assert set(understood.filters) <= CATALOG[understood.name].filters | {"group_by", "at"}
