"""From text to Answer."""

from __future__ import annotations

import contextlib
import importlib
from typing import Any

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.peak_files import peaks_alone
from memtrace_analysis.questions import instants, names, parsing, scope, stacks
from memtrace_analysis.questions.catalog import PROCESS_FILTERS
from memtrace_analysis.questions.explained import Answer
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.questions.question import Question
from memtrace_analysis.questions.reading import reading
from memtrace_analysis.text.sections import Section, sentences

# Any other filter chooses another instant, or blocks whose whole lives the answer describes.
_WHOLE_PEAKS = PROCESS_FILTERS | {"devices", "exclude_devices", "limit", "group_by", "min_bytes", "max_bytes", "stack"}


def answer(database: Database, text: str, /, **filters: Any) -> Answer:
    """Answer `text`, which is English or a question's name. `filters` replace those of the same name in it."""
    return answer_question(database, understand(database, text, filters))


def answer_for_people(database: Database, text: str, /, **filters: Any) -> Answer:
    """The same, with repeated modules folded unless a grouping was asked for."""
    return answer_question(database, understand(database, text, filters), for_people=True)


def understand(database: Database, text: str, filters: dict[str, Any]) -> Question:
    question = parsing.read(text, filters, None)
    return parsing.read(text, filters, names.meanings_in(database, question.names)) if question.names else question


def answer_question(database: Database, question: Question, for_people: bool = False) -> Answer:
    is_about_peaks = question.name == "top_allocations" and question.filters.keys() <= _WHOLE_PEAKS
    with peaks_alone(database) if is_about_peaks else contextlib.nullcontext(database) as enough:
        return _answer(enough, question, for_people)


def _answer(database: Database, question: Question, for_people: bool) -> Answer:
    with Inquiry(database, question, for_people) as inquiry:
        names.explain_activities(inquiry)
        scope.resolve(inquiry)
        instants.resolve(inquiry)
        if question.name != "compare":
            inquiry.notes += map(names.how_to_mark, names.unmarked_regions(inquiry))
        module = importlib.import_module(f"memtrace_analysis.questions.answers.{question.name}")
        noted = len(inquiry.notes)
        sections: list[Section] = module.answer(inquiry)
        if not len(inquiry.result) and len(inquiry.notes) == noted:
            inquiry.note("Nothing in the trace matches.")
        said = sentences(sections)
        if "stack" in inquiry.filters:
            sections += stacks.add(inquiry)
    caveats = list(dict.fromkeys([*inquiry.notes, *database.notes]))
    return Answer(
        rows=inquiry.result,
        notes=[*said, *caveats],
        reading=reading(question.name, inquiry.filters, inquiry.scope),
        sql=inquiry.sql,
        sections=sections,
        caveats=caveats,
        question=Question(question.name, inquiry.filters, question.notes),
    )
