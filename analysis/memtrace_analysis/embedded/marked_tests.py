"""Record a test that has the marker, and check its limits."""

from __future__ import annotations

import gc
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any

import pytest

from memtrace_analysis.comparison import completeness
from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.findings import diagnose
from memtrace_analysis.findings.kinds.leak import TOO_SLOW
from memtrace_analysis.questions import answering
from memtrace_analysis.result import Row
from memtrace_analysis.text.sections import as_text
from memtrace_analysis.text.units import format_size, parse_size
from memtrace_analysis.trace import Trace
from torch_memtrace.session.scoped_run import ScopedRun

_LIMITS = ("max_peak", "max_leak")
_USAGE = "Write, for example, @pytest.mark.memtrace(max_peak='2GiB', max_leak='1MiB')."


def watch(item: Any, marker: Any) -> None:
    limits = _limits(marker)

    def recorded() -> None:
        __tracebackhide__ = True
        del item.runtest
        folder = tempfile.mkdtemp(prefix="memtrace-test-")
        problems = []
        try:
            with ScopedRun(label=item.name, directory=folder) as scoped_run:
                item.runtest()
                gc.collect()
            problems = list(_problems(scoped_run.directory, limits))
        finally:
            if not problems:
                shutil.rmtree(folder, ignore_errors=True)
        if problems:
            pytest.fail("\n\n".join([*problems, f"The trace is in {folder}"]), pytrace=False)

    item.runtest = recorded


def _limits(marker: Any) -> dict[str, int]:
    if marker.args or not marker.kwargs.keys() <= set(_LIMITS):
        pytest.fail(f"The marker memtrace takes only the keywords {' and '.join(_LIMITS)}. {_USAGE}", pytrace=False)
    try:
        limits = {name: parse_size(str(size)) for name, size in marker.kwargs.items() if size is not None}
    except MemtraceError as error:
        raise pytest.fail.Exception(f"{error} {_USAGE}", pytrace=False) from None
    return limits or {"max_leak": 0}


def _problems(directory: str | None, limits: dict[str, int]) -> Iterator[str]:
    if directory is None:
        yield "memtrace could not record this test. `memtrace doctor` says why."
        return
    with Trace(directory) as trace:
        database = trace._open_database()
        devices = database.rows(load("comparison/scoped_run"))
        devices = [usage for usage in devices if usage["is_gpu"]] or devices
        problems = [problem for usage in devices for problem in _over_limits(database, usage, limits)]
        if "max_leak" in limits and not problems:
            leaks = (each for each in diagnose(database, ["leak"]).findings if each.harmless_reason in (None, TOO_SLOW))
            problems = [as_text([leak.section], []) for leak in leaks if (leak.bytes or 0) > limits["max_leak"]]
        yield from problems or (f"memtrace cannot tell: {why}." for why in completeness.lacking(database, peaks=True))


def _over_limits(database: Database, usage: Row, limits: dict[str, int]) -> Iterator[str]:
    def holders(question: str, **filters: Any) -> str:
        answer = answering.answer(database, question, devices=usage["device"], pids=usage["pid"], **filters)
        return as_text(answer.sections, [])

    if usage["peak_bytes"] > limits.get("max_peak", usage["peak_bytes"]):
        yield (
            f"The test's tensors on {usage['device']} peaked at {format_size(usage['peak_bytes'])}, above max_peak of "
            f"{format_size(limits['max_peak'])}.\n\n{holders('top_allocations')}"
        )
    if usage["left_bytes"] > limits.get("max_leak", usage["left_bytes"]):
        kept = holders("keepers", at="end", exclude_category="workspace") or holders("top_allocations", at="end")
        yield (
            f"The test left {format_size(usage['left_bytes'])} of tensors behind on {usage['device']}, above max_leak "
            f"of {format_size(limits['max_leak'])}.\n\n{kept}"
        )
