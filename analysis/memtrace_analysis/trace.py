"""An open trace."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.relations import open_database
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.readers import runs, trace_files
from memtrace_analysis.result import Result
from memtrace_analysis.text import words

if TYPE_CHECKING:
    from memtrace_analysis.findings import Diagnosis
    from memtrace_analysis.questions import Answer

_KINDS = "a run directory, a directory of runs, a bundle, a PyTorch snapshot or a profiler trace"


class Trace:
    """Open a run directory, the newest in a directory of runs, a bundle, a PyTorch snapshot or a profiler trace.

    `path` defaults to $TORCH_MEMTRACE_DIR, and `attempt` to the last. `scheduler` is the address of a Dask cluster on
    which to read the events. Lines of the installed `packages` count as the user's. Use it from one thread at a time.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        attempt: int | None = None,
        scheduler: str | None = None,
        packages: str | Sequence[str] = (),
    ) -> None:
        self._closed = False
        with contextlib.ExitStack() as resources:
            run = find_trace(path, attempt, resources)
            if packages:
                from memtrace_analysis.readers.packages import count_as_user_code

                count_as_user_code(run, [packages] if isinstance(packages, str) else packages)
            self._database = resources.enter_context(open_database(run, scheduler))
            self._resources = resources.pop_all()

    def query(self, question: str, **filters: Any) -> Answer:
        """Answer a question, given in English or by name."""
        from memtrace_analysis.questions import answer

        return answer(self._open_database(), question, **filters)

    def whatif(self, **changes: Any) -> Answer:
        """Predict the peak of a changed job. The keywords are the flags of `memtrace whatif`, such as batch_size."""
        return self.query("whatif", **changes)

    def sql(self, statement: str, /, **parameters: Any) -> Result:
        """Run one SELECT over the views. `$name` in it stands for the keyword argument of that name."""
        return self._open_database().select(statement, parameters)

    def diagnose(self) -> Diagnosis:
        """Find what is wrong with the job's use of memory, worst first."""
        from memtrace_analysis.findings import diagnose

        return diagnose(self._open_database())

    def close(self) -> None:
        self._closed = True
        self._resources.close()

    def __enter__(self) -> Trace:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Trace {self._database.run.path}>"

    def _open_database(self) -> Database:
        if self._closed:
            raise MemtraceError("This trace has been closed. Open it again.")
        return self._database


def find_trace(given: str | os.PathLike[str] | None, attempt: int | None, resources: contextlib.ExitStack) -> runs.Run:
    """A file is converted into a directory, which lasts as long as `resources`."""
    if given is not None and not os.fspath(given):
        raise MemtraceError(f"The trace's path is empty. Give {_KINDS}.")
    path = runs.default_path() if given is None else Path(os.path.expanduser(given))
    if not os.path.exists(path):
        if given is None:
            raise MemtraceError(f"There is no trace in {path}. {runs.HOW_TO_RECORD}\nOr name one: {_KINDS}.")
        raise MemtraceError(f"{path} does not exist. Give {_KINDS}; `memtrace runs` lists recorded runs.")
    if not os.access(path, os.R_OK):
        raise MemtraceError(f"{path} cannot be read. Check its permissions.")
    if path.suffix == ".arrows" and path.is_file():
        raise MemtraceError(f"{path} is one file of a trace. Give the run's directory: {path.absolute().parent.parent}")
    run = runs.find_run(path, attempt) if path.is_dir() else None
    if run is not None:
        return run

    from memtrace_analysis.importers import convert

    destination = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="memtrace-")))
    notes = convert(path, destination)
    run = None if notes is None else runs.find_run(destination, attempt, converted_from=path)
    if run is None:
        raise MemtraceError(f"{path} {_contents(path)}. Give {_KINDS}.\n{runs.HOW_TO_RECORD}")
    run.notes, run.temporary = notes or [], True
    return run


def _contents(path: Path) -> str:
    names = sorted(entry.name for entry in trace_files.entries(path))
    if not path.is_dir():
        return "is not a trace"
    if not names:
        return "is empty"
    return f"holds no trace, only {words.listed(names, most=5)}"
