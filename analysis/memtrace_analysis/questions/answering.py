"""From text to Answer."""

import contextlib
import importlib
from dataclasses import replace
from typing import Any

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.peak_files import without_events
from memtrace_analysis.questions import names, parsing, scope, stacks, when
from memtrace_analysis.questions.catalog import PROCESS_FILTERS
from memtrace_analysis.questions.explained import Answer
from memtrace_analysis.questions.filters import PHASES, checked
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.questions.question import Question
from memtrace_analysis.questions.reading import reading
from memtrace_analysis.text.sections import Section, sentences

# These need only the blocks at each peak. Any other filter chooses another time, or needs the blocks' whole lives.
_PEAK_FILTERS = PROCESS_FILTERS | {"devices", "exclude_devices", "limit", "group_by", "min_bytes", "max_bytes", "stack"}

# These name the calls that the answer lists, and not code that allocates.
_OWN_NAMES = {("collectives", "op"), ("collectives", "exclude_op"), ("rpc", "call")}


def answer(database: Database, text: str, /, **filters: Any) -> Answer:
    """Answer `text`, which is English or a question's name. `filters` replace those of the same name in it."""
    question = understand(database, text, filters)
    named = {key: value for key, value in question.filters.items() if (question.name, key) not in _OWN_NAMES}
    if named.get("after") in (*PHASES, "setup"):
        del named["after"]
    lenient = named if question.name == "failure" else checked(filters)  # a failure is shown whatever is selected
    with names.offering_candidates(database, text):
        meanings, notes = names.describe(database, named, lenient)
    question = replace(question, notes=(*question.notes, *notes))
    is_about_peaks = question.name == "top_allocations" and question.filters.keys() <= _PEAK_FILTERS
    with without_events(database) if is_about_peaks else contextlib.nullcontext(database) as enough:
        return _answer(enough, question, meanings)


def understand(database: Database, text: str, filters: dict[str, Any]) -> Question:
    with names.offering_candidates(database, text):
        question = parsing.read(text, filters, None)
        return parsing.read(text, filters, names.look_up(database, question.names)) if question.names else question


def _answer(database: Database, question: Question, meanings: list[names.Meaning]) -> Answer:
    with Inquiry(database, question) as inquiry:
        scope.resolve(inquiry)
        when.resolve(inquiry)
        module = importlib.import_module(f"memtrace_analysis.questions.answers.{question.name}")
        noted = len(inquiry.notes)
        sections: list[Section] = module.answer(inquiry)
        if not len(inquiry.result) and len(inquiry.notes) == noted:
            inquiry.note("Nothing in the trace matches.")
        said = sentences(sections)
        if "stack" in inquiry.filters:
            sections += stacks.add(inquiry)
    notes = list(dict.fromkeys([*inquiry.notes, *database.notes]))
    meant = {meaning.name: meaning.text for meaning in meanings}
    return Answer(
        rows=inquiry.result,
        notes=[*said, *notes],
        reading=reading(question.name, inquiry.filters, inquiry.scope, meant),
        sql=inquiry.sql,
        sections=sections,
        footnotes=notes,
        question=Question(question.name, inquiry.filters, question.notes),
        names=meant,
    )
