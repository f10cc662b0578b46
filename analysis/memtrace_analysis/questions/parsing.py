"""Text and explicit filters to a Question that holds only what its answer will apply."""

from typing import Any

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.questions.catalog import CATALOG, Entry
from memtrace_analysis.questions.filters import FILTERS, checked
from memtrace_analysis.questions.question import Question


def parse(text: str, **filters: Any) -> Question:
    """Read English or a question's name. `filters` replace those of the same name in the text."""
    name = text.strip().lower().replace("-", "_")
    if name in CATALOG:
        question = Question(name)
    else:
        from memtrace_analysis.questions.english import parser

        question = parser.read(text)
    entry = CATALOG[question.name]
    explicit = checked(filters)
    for key, value in explicit.items():
        if reason := _unfit(entry, key, value):
            raise MemtraceError(f"The {FILTERS[key].noun} cannot be applied: {reason}.")
    kept, notes = dict(explicit), list(question.notes)
    for key, value in question.filters.items():
        shown = ", ".join(map(str, value[:8])) if isinstance(value, list) else value
        if reason := _unfit(entry, key, value):
            notes.append(f"The {FILTERS[key].noun} ({shown}) was not applied: {reason}.")
        elif kept.setdefault(key, value) != value:
            notes.append(f"The {FILTERS[key].noun} in the question ({shown}) was replaced by the one given apart.")
    return Question(question.name, checked(kept), tuple(notes), question.names)


def _unfit(entry: Entry, key: str, value: Any) -> str | None:
    choices = {"group_by": entry.groupings, "at": entry.instants}.get(key)
    if choices:
        return None if value in choices else f"for `{entry.name}` it is one of {', '.join(choices)}"
    if key in entry.filters:
        return None
    others = [other.name for other in CATALOG.values() if key in other.filters or (key == "at" and other.instants)]
    return f"`{entry.name}` has no such filter (these do: {', '.join(others)})"
