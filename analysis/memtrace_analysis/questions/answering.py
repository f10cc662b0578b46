"""From text to Answer."""

import contextlib
import importlib
from typing import Any

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.peak_files import without_events
from memtrace_analysis.questions import names, parsing, scope, stacks, when
from memtrace_analysis.questions.catalog import PROCESS_FILTERS
from memtrace_analysis.questions.explained import Answer
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.questions.question import Question
from memtrace_analysis.questions.reading import reading
from memtrace_analysis.text.sections import Section, sentences

# These need only the blocks at each peak. Any other filter chooses another time, or needs the blocks' whole lives.
_PEAK_FILTERS = PROCESS_FILTERS | {"devices", "exclude_devices", "limit", "group_by", "min_bytes", "max_bytes", "stack"}


def answer(database: Database, text: str, /, **filters: Any) -> Answer:
    """Answer `text`, which is English or a question's name. `filters` replace those of the same name in it."""
    question = understand(database, text, filters)
    is_about_peaks = question.name == "top_allocations" and question.filters.keys() <= _PEAK_FILTERS
    with without_events(database) if is_about_peaks else contextlib.nullcontext(database) as enough:
        return _answer(enough, question)


def understand(database: Database, text: str, filters: dict[str, Any]) -> Question:
    question = parsing.read(text, filters, None)
    return parsing.read(text, filters, names.meanings_in(database, question.names)) if question.names else question


def _answer(database: Database, question: Question) -> Answer:
    with Inquiry(database, question) as inquiry:
        names.explain_activities(inquiry)
        scope.resolve(inquiry)
        when.resolve(inquiry)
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
    notes = list(dict.fromkeys([*inquiry.notes, *database.notes]))
    return Answer(
        rows=inquiry.result,
        notes=[*said, *notes],
        reading=reading(question.name, inquiry.filters, inquiry.scope),
        sql=inquiry.sql,
        sections=sections,
        footnotes=notes,
        question=Question(question.name, inquiry.filters, question.notes),
    )
