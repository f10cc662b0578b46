"""The cause of a job's death and its best fix, in a few lines. The recorder runs this as the job ends."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from memtrace_analysis.readers import address_space
from memtrace_analysis.readers.quick_start import hide_data_frames

if TYPE_CHECKING:
    from memtrace_analysis.readers.runs import Run

_SHOWN = ("Asked by", "Cause", "Live then")


def main() -> None:
    hide_data_frames()
    address_space.fit()
    from memtrace_analysis.readers import runs

    directory = Path(sys.argv[1])
    run = runs.find_run(directory, None)
    if run is None or all(process.exit_state in ("clean", "running") for process in run.processes):
        return
    try:
        os.close(os.open(directory / f"explained-{run.attempt}", os.O_CREAT | os.O_EXCL))
    except FileExistsError:  # another rank of this host is saying it
        return
    print(*_lines(run), sep="\n")


def _lines(run: "Run") -> Iterator[str]:
    from memtrace_analysis.engine.relations import open_database
    from memtrace_analysis.findings import diagnose

    with open_database(run) as database:
        kinds = ["oom", "fragmentation", *["killed"] * bool(database.rows("FROM _launcher_notes WHERE oom_kills > 0"))]
        deaths = [finding for finding in diagnose(database, kinds).findings if finding.severity == "error"]
        if not deaths:
            return
        death = deaths[0]
        causes = diagnose(database, [death.caused_by]).findings[:1] if death.caused_by else []
    yield " ".join([f"{death.title}.", *death.details])
    yield from (f"  {label}: {text}" for label, text in death.labelled if label in _SHOWN)
    yield from (f"  Because: {cause.title}" for cause in causes)
    yield f"  Fix: {(causes or [death])[0].remedy[0][1]}"
