"""The reference page, the comments in the SQL files and the real columns agree."""

import inspect
import re
import typing

import pytest

from memtrace_analysis.cli.query import query
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.questions import CATALOG, parse
from memtrace_analysis.questions.filters import FILTERS
from support.jobs import ROOT

PAGE = (ROOT / "docs" / "questions.md").read_text(encoding="utf-8")
SHARED = re.findall(r"^\| `(\w+)` \|", PAGE.partition("## Shared columns")[2].partition("\n##")[0], re.MULTILINE)
ASKED_BY = {name: name for name in CATALOG if name != "whatif"} | {
    "peak_by_gpu": "peak per gpu",
    "peak_by_batch": "which batch was the longest input",
    "lifetime_by_request": "memory per request",
    "leaks_in_workers": "are the dataloader workers leaking",
    "leaks_freed_by_gc": "what does gc free",
}


def documented_columns(name):
    return re.findall(r"^-- ([a-z_]+)  +(.+)$", load(name), re.MULTILINE)


@pytest.mark.parametrize("name", ASKED_BY)
def test_each_column_of_an_answer_has_a_comment_that_is_on_the_page(trace, name):
    own, columns = dict(documented_columns(f"questions/{name}")), trace.query(ASKED_BY[name]).rows.column_names
    shared = [column for column in columns if column not in own]
    assert list(own) == [column for column in columns if column in own]
    assert set(shared) <= set(SHARED)
    listed = [", ".join(f"`{column}`" for column in shared) + " | see [shared columns](#shared-columns)"]
    listed += [f"`{column}` | {text}" for column, text in own.items()]
    assert "|---|---|\n" + "".join(f"| {row} |\n" for row in listed) in PAGE


def test_the_columns_of_a_replay_are_on_its_page(trace):
    page = (ROOT / "docs" / "whatif.md").read_text(encoding="utf-8")
    assert [name for name in trace.whatif().rows.column_names if f"`{name}`" not in page] == []


def test_the_columns_of_a_diff_are_on_its_page():
    page = (ROOT / "docs" / "diff-and-check.md").read_text(encoding="utf-8")
    assert "\n".join(f"| `{column}` | {text} |" for column, text in documented_columns("comparison/diff")) in page


def test_every_filter_is_a_flag_and_both_are_on_the_page():
    parameters = inspect.signature(query).parameters
    for name in FILTERS:
        flag = typing.get_args(parameters[name].annotation)[1].default
        assert f"`{name}`" in PAGE
        assert f"`{flag}`" in PAGE


def test_the_examples_on_the_page_are_read_as_the_question_that_they_stand_under():
    for name in CATALOG:
        section = PAGE.partition(f"### `{name}`")[2].partition("\n##")[0]
        examples = re.findall(r'^    memtrace query "(.+)"$', section, re.MULTILINE)
        assert {parse(example).name for example in examples} == {name}
