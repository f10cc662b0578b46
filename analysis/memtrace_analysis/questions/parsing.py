"""Text and explicit filters to a Question that holds only what its answer will apply."""

from dataclasses import replace
from typing import Any

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.questions.catalog import CATALOG
from memtrace_analysis.questions.filters import FILTERS, checked
from memtrace_analysis.questions.names import Meanings
from memtrace_analysis.questions.question import Question


def parse(text: str, **filters: Any) -> Question:
    """Read English or a question's name. `filters` replace those of the same name in the text.

    If the result has `names`, it is provisional: only a trace can tell what those are.
    """
    return read(text, filters, None)


def read(text: str, filters: dict[str, Any], meanings: Meanings | None) -> Question:
    name = text.strip().lower().replace("-", "_")
    if name in CATALOG:
        question = Question(name)
    else:
        from memtrace_analysis.questions.english import parser

        question = parser.read(text, meanings)
    explicit = checked(filters)
    for key, value in explicit.items():
        if (reason := CATALOG[question.name].objection(key, value)) and not question.names:
            raise MemtraceError(f"The {FILTERS[key].noun} cannot be applied: {reason}.")
    notes = list(question.notes)
    for key, value in question.filters.items():
        if explicit.get(key, value) != value:
            shown = ", ".join(map(str, value[:8])) if isinstance(value, list) else value
            notes.append(f"The {FILTERS[key].noun} in the question ({shown}) was replaced by the explicit filter.")
    return replace(question, filters=checked(question.filters | explicit), notes=tuple(notes))
