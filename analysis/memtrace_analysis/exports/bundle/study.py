"""Ask the staged run everything that a bundle says about it, before any of it is thinned."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memtrace_analysis.engine.relations import open_database
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.exports.bundle.priorities import ordered_subjects
from memtrace_analysis.exports.bundle.summary import summarise
from memtrace_analysis.exports.bundle.thinning import Subject
from memtrace_analysis.findings import diagnose
from memtrace_analysis.readers.runs import Run, find_run
from memtrace_analysis.web.report import render_report


@dataclass
class Attempt:
    number: int
    findings: list[dict[str, Any]]
    checks: list[dict[str, Any]]
    subjects: list[Subject]  # the most needed first
    essential: int


@dataclass
class Study:
    attempts: list[Attempt]  # the one that was opened, then the rest from the last
    summary: str
    report: str | None  # None if there is no room for one


def study(staged: Path, original: Run, report_bytes: int, scheduler: str | None) -> Study:
    """The summary and the report are of the attempt that was opened."""
    found, attempt = Study([], "", None), original.attempt
    unplaced = _without(staged)
    for number in sorted(original.attempts, key=lambda number: (number != attempt, -number)):
        run = find_run(staged, number)
        assert run is not None
        with open_database(run, scheduler, use_cache=False) as database:  # this copy is about to go
            diagnosed = diagnose(database)
            diagnosis = json.loads(unplaced(json.dumps(diagnosed.to_json())))
            findings = diagnosis["findings"]
            found.attempts.append(Attempt(number, findings, diagnosis["checks"], *ordered_subjects(database, findings)))
            if number == attempt:
                found.summary = unplaced(
                    summarise(database, findings, diagnosed.verdict, [*original.notes, *diagnosis["notes"]])
                )
                with contextlib.suppress(MemtraceError):
                    found.report = unplaced(render_report(database, report_bytes))
    return found


def _without(staged: Path) -> Callable[[str], str]:
    """Answers can name the trace's path, and a temporary directory can name its user."""
    return lambda text: text.replace(os.path.abspath(staged), "bundle")
