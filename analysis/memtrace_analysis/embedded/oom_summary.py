"""Why a job ran out of memory, and the best fix, in a few lines. The recorder runs this as the job ends."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from memtrace_analysis.readers import address_space
from memtrace_analysis.readers.quick_start import block_numpy_and_pandas

if TYPE_CHECKING:
    from memtrace_analysis.readers.runs import Run

_SHOWN = ("Failed in", "Cause", "Live tensors", "Whole step")


def main() -> None:
    block_numpy_and_pandas()
    address_space.fit_within_limit()
    from memtrace_analysis.readers import runs

    directory = Path(sys.argv[1])
    run = runs.find_run(directory, None)
    if run is None or all(process.exit_state in ("clean", "running") for process in run.processes):
        return
    try:
        os.close(os.open(directory / f"explained-{run.attempt}", os.O_CREAT | os.O_EXCL))
    except FileExistsError:  # another rank of this host is printing it
        return
    print(*_lines(run), sep="\n")


def _lines(run: "Run") -> Iterator[str]:
    from memtrace_analysis.engine.relations import open_database
    from memtrace_analysis.findings import diagnose

    with open_database(run) as database:
        kinds = ["oom", "fragmentation"]
        if database.rows("FROM _launcher_notes WHERE oom_kills > 0"):
            kinds.append("killed")
        errors = [finding for finding in diagnose(database, kinds).findings if finding.severity == "error"]
        if not errors:
            return
        error = errors[0]
        causes = diagnose(database, [error.caused_by]).findings[:1] if error.caused_by else []
    yield " ".join([f"{error.title}.", *error.details])
    yield from (f"  {label}: {text}" for label, text in error.labelled if label in _SHOWN)
    yield from (f"  Because: {cause.title}" for cause in causes)
    yield f"  Fix: {(causes[0] if causes else error).remedy[0][1]}"
