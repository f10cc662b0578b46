"""One zip for a bug report. docs/bundles.md says exactly what it exposes."""

from __future__ import annotations

import tempfile
from pathlib import Path

from memtrace_analysis.exports.bundle.staging import stage
from memtrace_analysis.exports.bundle.study import study
from memtrace_analysis.exports.bundle.writer import Bundle, Writer
from memtrace_analysis.readers.runs import Run

_REPORT_SHARE = 4  # the report may take a quarter of the room
_MOST_REPORT_BYTES = 10_000_000


def write_bundle(run: Run, path: Path, *, max_size: int, redact: bool, scheduler: str | None = None) -> Bundle:
    with tempfile.TemporaryDirectory(prefix="memtrace-") as scratch:
        staged = Path(scratch, "bundle").absolute()
        damage = stage(run, staged, redact=redact)
        found = study(staged, run, min(max_size // _REPORT_SHARE, _MOST_REPORT_BYTES), scheduler)
        return Writer(staged, found, damage, run.notes, redact, Path(scratch, "output"), path).write(max_size)
