import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtrace_analysis.comparison.lines import Line, match_lines
from support import jobs, public
from support.command import memtrace
from support.jobs import MIB, line_of

SCRIPT = jobs.JOBS / "questions_edited.py"


@pytest.fixture(scope="module")
def before(record):
    return record(SCRIPT)


@pytest.fixture(scope="module")
def after(tmp_path_factory):
    """The script under another name, with every line moved, one allocation added and one enlarged."""
    directory = tmp_path_factory.mktemp("edited")
    added = "    added = torch.empty(2 * MIB, dtype=torch.uint8)\n"
    text = SCRIPT.read_text().replace("    second =", f"{added}\n    second =").replace("4 * MIB", "40 * MIB")
    (directory / "train_v2.py").write_text("\n" * 7 + text)
    return jobs.run(directory, directory / "train_v2.py")


def diff(*arguments):
    finished = memtrace("diff", *arguments, "--format", "json")
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)


def test_only_the_lines_that_changed_differ_although_all_have_moved(before, after):
    edited = after.directory / "train_v2.py"
    changes = diff(before.trace, after.trace)
    assert [(row["a_line"], row["line"], row["change_bytes"]) for row in changes["rows"]] == [
        (line_of(SCRIPT, "third ="), line_of(edited, "third ="), 36 * MIB),
        (None, line_of(edited, "added ="), 2 * MIB),
    ]
    assert [peak["change_bytes"] for peak in changes["peaks"]] == [38 * MIB]
    assert sum(row["change_bytes"] for row in changes["by_category"]) == 38 * MIB


def test_the_table_shows_where_a_line_was(before, after):
    assert f"(was {line_of(SCRIPT, 'third =')})" in memtrace("diff", before.trace, after.trace).stdout


def test_a_run_does_not_differ_from_itself(before):
    assert diff(before.trace, before.trace)["rows"] == []


def test_a_baseline_fails_the_run_that_grew_and_passes_the_one_that_shrank(before, after):
    assert memtrace("check", after.trace, "--baseline", before.trace).returncode == 1
    assert memtrace("check", after.trace, "--baseline", before.trace, "--tolerance", "38MiB").returncode == 0
    assert memtrace("check", before.trace, "--baseline", after.trace).returncode == 0


def test_a_longer_context_is_explained_by_attention_activations():
    changes = diff(*(public.trace(f"train_context_{length}.pickle") for length in (128, 1024)))
    (peak,) = changes["peaks"]
    assert peak["change_bytes"] > 15 << 30
    assert sum(row["change_bytes"] for row in changes["rows"]) == peak["change_bytes"]
    assert changes["by_category"][0]["category"] == "activation"
    assert changes["rows"][0]["category"] == "activation" and "cs336_basics" in changes["rows"][0]["file"]
    assert (changes["rows"][0]["op"], changes["rows"][0]["line"]) == ("aten::exp", 6)


def line(number, op="aten::empty", size=1, function="main", file="/a/train.py"):
    return Line(file, number, function, frozenset([op]), frozenset([""]), size)


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 3), st.integers(1, 4), st.integers(1, 4)), max_size=12)
)
def test_lines_that_only_move_are_all_matched_whatever_their_sizes_become(lines):
    old, new, shift = [], [], 0
    for number, (op, inserted, old_size, new_size) in enumerate(lines):
        shift += inserted
        old.append(line(number, op, old_size))
        new.append(line(number + shift, op, new_size, file="/b/train.py"))
    assert match_lines(old, new) == dict(zip(old, new, strict=True))


def test_swapped_lines_and_a_renamed_function_are_matched():
    old = [line(1, "mm"), line(2, "cat"), line(9, "exp", function="loss")]
    new = [line(2, "mm"), line(1, "cat"), line(30, "exp", function="objective")]
    assert match_lines(old, new) == dict(zip(old, new, strict=True))


def test_a_line_with_another_op_is_not_matched():
    assert match_lines([line(1, "mm")], [line(1, "cat")]) == {}
