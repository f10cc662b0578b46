"""Text about a heap scan and its rows, which the answers, the diff and the page share."""

import re

from memtrace_analysis.text.layout import Row
from memtrace_analysis.text.units import count

_OCCASIONS = {
    "oom": "at a failed allocation",
    "growth": "because memory had grown",
    "peak": "in the middle of a step, near the peak",
    "exit": "at exit",
    "asked": "when the job called torch_memtrace.census()",
}
_OF_NOTEBOOKS = {
    r"(?:Out|_{1,3}|_\d+)(?![\w(])": (
        "A notebook keeps every value that a cell showed, in Out, _ and _N. `%reset -f out` frees them, and a "
        "semicolon at a cell's end keeps its value from being stored."
    ),
    r"sys\.last_": (
        "sys.last_value is the last traceback, which a notebook keeps for %debug with all its frames' variables. "
        "Raising another error, such as 1/0, frees them."
    ),
}
INCOMPLETE = "The heap scan stopped early, so no variable is known for the blocks that it did not reach."


def occasion(scan: Row) -> str:
    """Such as `at exit, after 12 steps`, for a row of `_chosen_heap_scans`."""
    why = _OCCASIONS.get(scan["reason"], "for an unknown reason")
    why = "at the OOM that ended the process" if scan["is_fatal"] else why
    return f"{why}, after {count(scan['step'], 'step')}" if scan["step"] else why


def keeper(row: Row) -> str:
    return str(row["path"] or "(no Python object found)")


def of_notebooks(paths: list[str]) -> list[str]:
    """What IPython keeps without being asked, and how to free it."""
    return [advice for pattern, advice in _OF_NOTEBOOKS.items() if any(re.match(pattern, path) for path in paths)]
