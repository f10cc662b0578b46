"""`%load_ext torch_memtrace`, and the cell magic `%%memtrace`.

A magic that ran the cell itself could not `await`. So its line is rewritten to start the recording, IPython runs the
rest as it would any cell, and the recording ends with IPython's event for the cell's end.
"""

from __future__ import annotations

import os
import re
from typing import Any

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.text import units
from memtrace_analysis.text.document import Document

_USUAL_QUESTION = "top allocations"
_MAGIC = re.compile(r"%%memtrace(?:\s+(.*?))?\s*")
_START = "_memtrace_start"


def load(shell: Any) -> None:
    def rewrite(lines: list[str]) -> list[str]:
        if not lines or not (magic := _MAGIC.fullmatch(lines[0])):
            return lines
        body = "".join(lines[1:])
        blank = "\n" * body[: len(body) - len(body.lstrip())].count("\n")  # which transform_cell drops
        start = f"get_ipython().run_line_magic({_START!r}, {magic[1] or ''!r})\n"
        return f"{start}{blank}{shell.transform_cell(body)}".splitlines(keepends=True)

    def start(line: str) -> None:
        """What `%%memtrace` is rewritten to."""
        __tracebackhide__ = True
        _record_this_cell(shell, line.strip().strip("\"'") or _USUAL_QUESTION)

    def memtrace(line: str, cell: str) -> None:
        """Record this cell, and show what holds its memory. A question may follow on the first line:

        %%memtrace attention vs mlp
        """
        shell.run_cell(f"%%memtrace {line}\n{cell}").raise_error()  # only run_cell_magic() gets here

    vars(rewrite)["has_side_effects"] = True  # so that a terminal still waits for the rest of the cell
    shell.input_transformers_cleanup.append(rewrite)
    shell.register_magic_function(start, "line", _START)
    shell.register_magic_function(memtrace, "cell")


def _record_this_cell(shell: Any, question: str) -> None:
    __tracebackhide__ = True
    from IPython.core.error import UsageError
    from IPython.display import display

    from memtrace_analysis.questions import parse
    from torch_memtrace.session.scoped_run import ScopedRun

    try:
        parse(question)
    except MemtraceError as error:
        raise UsageError(f"{error}\nThe cell was not run.") from None
    scoped_run, depth = ScopedRun(label=f"cell{len(shell.user_ns.get('In', ())) - 1}"), 1

    def begin_inner(_: object) -> None:  # as %%capture runs one
        nonlocal depth
        depth += 1

    def finish(result: Any) -> None:
        nonlocal depth
        if depth := depth - 1:
            return
        shell.events.unregister("pre_run_cell", begin_inner)
        shell.events.unregister("post_run_cell", finish)
        scoped_run.__exit__(None, result.error_in_exec if result else None, None)
        display(_answer(scoped_run.directory, question))

    scoped_run.__enter__()
    shell.events.register("pre_run_cell", begin_inner)
    shell.events.register("post_run_cell", finish)


def _answer(directory: str | None, question: str) -> Document:
    from memtrace_analysis.questions import answering
    from memtrace_analysis.trace import Trace

    if directory is None:
        return Document([], ["memtrace could not record this cell. `memtrace doctor` says why."])
    where = f"The trace is in {os.path.relpath(directory)}, for memtrace_analysis.open() or the command."
    try:
        with Trace(directory) as trace:
            diagnosis = trace.diagnose()
            answer = answering.answer(trace._open_database(), question)
    except Exception as error:  # which must not replace the cell's own value or error
        return Document([], [*map(units.plain, str(error).splitlines()), where])
    faults = [finding.section for finding in diagnosis.findings if finding.severity != "info"]
    return Document([*faults, *answer.sections], [*answer.footnotes, where], answer.reading)
