"""A census and its rows, in the words that the answers, the diff and the page share."""

from memtrace_analysis.text.layout import Row
from memtrace_analysis.text.units import count

_OCCASIONS = {
    "oom": "at a failed allocation",
    "growth": "because memory had grown",
    "exit": "at exit",
    "asked": "when the job asked",
}
INCOMPLETE = "The census gave up before it had seen the whole heap, so what it did not reach has no path."


def occasion(census: Row) -> str:
    """Such as `at exit, after 12 steps`, for a row of `_census_choices`."""
    why = _OCCASIONS.get(census["reason"], "for an unknown reason")
    why = "at the OOM that ended the process" if census["is_fatal"] else why
    return f"{why}, after {count(census['step'], 'step')}" if census["step"] else why


def keeper(row: Row) -> str:
    return str(row["path"] or "(no Python object found)")
