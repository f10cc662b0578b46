"""One zip for a bug report. docs/bundles.md says exactly what it exposes."""

from __future__ import annotations

import functools
import tempfile
from pathlib import Path

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.exports.bundle.analysis import analyse
from memtrace_analysis.exports.bundle.packing import Bundle, write_zip
from memtrace_analysis.exports.bundle.staging import stage
from memtrace_analysis.exports.bundle.thinning import thin
from memtrace_analysis.readers.runs import Run
from memtrace_analysis.text.units import format_size
from memtrace_analysis.web import report

_BEST_COMPRESSION = 8  # from larger batches and deflate together; a larger run is not even tried whole
_NOTES_BYTES = 1000  # for the sentences that say what was left out


def write_bundle(run: Run, path: Path, *, max_size: int, redact: bool, scheduler: str | None = None) -> Bundle:
    """The whole run if it fits in `max_size`, and otherwise a thinned one."""
    may_fit = run.disk_bytes <= _BEST_COMPRESSION * max_size
    with tempfile.TemporaryDirectory(prefix="memtrace-") as scratch:
        staged, thinned = Path(scratch, "bundle").absolute(), Path(scratch, "thinned")
        stage(run, staged, redact=redact, link_events=not may_fit)
        attempts, documents = analyse(staged, run, path.name, min(max_size // 4, report.MAX_BYTES), scheduler)
        pack = functools.partial(write_zip, path, documents, redact)
        if may_fit and (whole := pack(staged, [])).size <= max_size:
            return whole
        # What is always in the zip is measured, by writing it with no bytes to spare.
        fixed_bytes = pack(thinned, thin(attempts, staged, thinned, 0)).size
        bundle = pack(thinned, thin(attempts, staged, thinned, max_size - fixed_bytes - _NOTES_BYTES))
    if bundle.size > max_size:
        raise MemtraceError(
            f"The findings and the summary alone take {format_size(bundle.size)}. Give --max-size at least that."
        )
    return bundle
