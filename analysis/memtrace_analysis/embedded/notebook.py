"""`%load_ext torch_memtrace`, and the cell magic `%%memtrace`."""

from __future__ import annotations

import ast
import os
from typing import Any

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.text import html, units
from memtrace_analysis.text.sections import Section, as_text

_USUAL_QUESTION = "top allocations"


class _Shown:
    """What IPython draws: HTML in a notebook, and text in a terminal."""

    def __init__(self, sections: list[Section], caveats: list[str]) -> None:
        self._sections, self._caveats = sections, caveats

    def _repr_html_(self) -> str:
        return html.for_notebook(self._sections, self._caveats)

    def __repr__(self) -> str:
        return as_text(self._sections, self._caveats)


def load(shell: Any) -> None:
    def memtrace(line: str, cell: str) -> Any:
        """Record this cell, and show what holds its memory. A question may follow on the first line:

        %%memtrace attention vs mlp
        """
        __tracebackhide__ = True
        return _run(shell, line.strip().strip("\"'") or _USUAL_QUESTION, cell)

    shell.register_magic_function(memtrace, "cell")


def _run(shell: Any, question: str, cell: str) -> Any:
    __tracebackhide__ = True
    from IPython.core.error import UsageError
    from IPython.display import display

    from memtrace_analysis.questions import parse
    from torch_memtrace.session.episodes import Episode

    try:
        parse(question)
    except MemtraceError as error:
        raise UsageError(f"{error}\nThe cell was not run.") from None
    number = _number_of_this_cell(shell)
    statements, last = _compiled(shell, cell, number)
    episode = Episode(label=f"cell{number}")
    try:
        with episode:
            exec(statements, shell.user_global_ns, shell.user_ns)
            # In a list that is emptied, so that no variable of ours is taken for its keeper.
            values = [eval(last, shell.user_global_ns, shell.user_ns) if last else None]
    except Exception:
        display(_answer(episode.directory, question))
        raise
    display(_answer(episode.directory, question))
    return values.pop()


def _number_of_this_cell(shell: Any) -> int:
    return len(shell.user_ns.get("In", ())) - 1


def _compiled(shell: Any, cell: str, number: int) -> tuple[Any, Any]:
    """The cell's statements, and its last expression if that is to be shown. Lines count from the magic's own."""
    source = "\n" + shell.transform_cell(cell)
    name = shell.compile.cache(source, number)
    tree = shell.transform_ast(shell.compile.ast_parse(source, filename=name))
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    return shell.compile(tree, name, "exec"), last and shell.compile(ast.Expression(last.value), name, "eval")


def _answer(directory: str | None, question: str) -> _Shown:
    from memtrace_analysis.questions.answering import answer_for_people
    from memtrace_analysis.trace import Trace

    if directory is None:
        return _Shown([], ["memtrace could not record this cell. `memtrace doctor` says why."])
    where = f"The trace is in {os.path.relpath(directory)}, for memtrace_analysis.open() or the command."
    try:
        with Trace(directory) as trace:
            diagnosis = trace.diagnose()
            answer = answer_for_people(trace._open_database(), question)
    except Exception as error:  # which must not take the place of the cell's own value or error
        return _Shown([], [*map(units.plain, str(error).splitlines()), where])
    faults = [finding.section for finding in diagnosis.findings if finding.severity != "info"]
    return _Shown([*faults, Section("", lines=[answer.reading]), *answer.sections], [*answer.caveats, where])
