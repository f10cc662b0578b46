"""A question as it was understood, whether it came in English, by name or as flags."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from memtrace_analysis.errors import MemtraceError


@dataclass(frozen=True)
class Question:
    name: str
    filters: dict[str, Any] = field(default_factory=dict)  # only those that are set, as they appear in JSON
    notes: tuple[str, ...] = ()  # what was read in one of several possible ways, or ignored
    names: tuple[str, ...] = ()  # words that may name a module, region, function, op or host: only a trace can tell
    shown_by: str | None = None  # the grouping that the wording suggests, if none is among the filters


class NotUnderstood(MemtraceError):
    """The question is ambiguous or out of scope. `suggestions` are the nearest that can be answered."""

    def __init__(self, reason: str, suggestions: Sequence[str]) -> None:
        self.reason, self.suggestions = reason, list(suggestions)
        nearest = "".join(f'\n  memtrace query "{suggestion}"' for suggestion in suggestions)
        super().__init__(
            f"{reason}\nThe nearest questions that memtrace can answer:{nearest}\n"
            "`memtrace query --list` shows them all."
        )


class UnknownName(NotUnderstood):
    """The trace has nothing of this name."""

    def __init__(self, name: str, reason: str, suggestions: Sequence[str]) -> None:
        self.name = name
        super().__init__(reason, suggestions)
