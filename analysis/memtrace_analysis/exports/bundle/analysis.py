"""Make a bundle's findings, summary and report from the whole staged run, before any of it is left out."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path

from memtrace_analysis.engine.relations import open_database
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.exports.bundle.packing import REPORT, SUMMARY
from memtrace_analysis.exports.bundle.summary import summarise
from memtrace_analysis.exports.bundle.thinning import Attempt, processes_to_keep
from memtrace_analysis.findings import diagnose
from memtrace_analysis.readers.runs import Run, find_run
from memtrace_analysis.text.formats import markdown_text
from memtrace_analysis.web.commands import trace_arguments
from memtrace_analysis.web.report import render_report


def analyse(
    staged: Path, original: Run, name: str, report_bytes: int, scheduler: str | None
) -> tuple[list[Attempt], dict[str, str]]:
    """The attempts, from the one that was opened and then newest first, and that one's documents by file name.

    Their commands give the zip's `name`, which is all that its reader has.
    """

    def without_path(text: str) -> str:
        """Answers can name the trace's path, and a temporary directory can name its user."""
        return text.replace(str(staged), "bundle").replace(markdown_text(staged), "bundle")

    attempts, documents = [], {}
    for number in sorted(original.attempts, key=lambda number: (number != original.attempt, -number)):
        run = find_run(staged, number)
        assert run is not None
        with open_database(run, scheduler, use_cache=False) as database:  # this copy is about to be deleted
            diagnosis = diagnose(database)
            as_json = json.loads(without_path(json.dumps(diagnosis.to_json())))
            processes = processes_to_keep(database, as_json["findings"])
            if number == original.attempt:
                documents[SUMMARY] = summarise(database, diagnosis, trace_arguments(run, name))
                with contextlib.suppress(MemtraceError):  # even the smallest is too large
                    documents[REPORT] = render_report(database, report_bytes, name)
            else:  # a process of no attempt, such as a parent, is in each of them
                processes = [each for each in processes if each.process.attempt is not None]
            attempts.append(Attempt(number, as_json["findings"], as_json["checks"], processes))
    return attempts, {member: without_path(text) for member, text in documents.items()}
