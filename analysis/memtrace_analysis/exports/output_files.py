"""Write a command's output whole or not at all, and never over something else unless asked."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.readers import trace_files
from memtrace_analysis.readers.runs import Run
from torch_memtrace import schema


@contextlib.contextmanager
def new_file(path: Path, run: Run, *, force: bool) -> Iterator[Path]:
    """Yield a path to write to. It becomes `path` if the block succeeds, and is removed otherwise."""
    if path.is_dir():
        raise MemtraceError(f"{path} is a directory. Give -o the name of a file.")
    if path.exists() and not path.is_file():
        raise MemtraceError(f"{path} is not a regular file. Give -o the name of one.")
    _refuse_input(path, run)
    _refuse_existing(path, force)
    with _staging(path) as staging:
        draft = staging / "draft"
        yield draft
        _refuse_existing(path, force)  # the work may have taken minutes
        os.replace(draft, path)


@contextlib.contextmanager
def new_directory(path: Path, run: Run, *, force: bool, names: Sequence[str]) -> Iterator[Path]:
    """Yield an empty directory whose files, called `names`, move to `path` if the block succeeds.

    Files of other names that are already in `path` stay, so that `--force` cannot empty a directory.
    """
    if path.exists() and not path.is_dir():
        raise MemtraceError(f"{path} is a file. Give -o the name of a directory.")
    for name in names:
        _refuse_input(path / name, run)
        _refuse_existing(path / name, force)
    with _staging(path / "files" if path.is_dir() else path) as staging:
        draft = staging / "draft"
        draft.mkdir()
        yield draft
        if not path.exists():
            draft.rename(path)
            return
        for name in names:
            _refuse_existing(path / name, force)
        for name in names:
            os.replace(draft / name, path / name)


def _refuse_input(path: Path, run: Run) -> None:
    """By identity, since a file can have several names."""
    if not path.exists():
        return
    if run.temporary:
        from memtrace_analysis.importers import sources_of

        inputs = sources_of(run.path)
    else:
        inputs = [folder / schema.LAUNCHER_NOTE for folder in run.folders]
        directories = (directory for held in run.folders.values() for directory in held)
        inputs += [f.path for each in directories for files in trace_files.list_files(each).values() for f in files]
    if any(each.exists() and each.samefile(path) for each in inputs):
        raise MemtraceError(f"{path} is read as the trace, so not even --force replaces it. Give -o another name.")


def _refuse_existing(path: Path, force: bool) -> None:
    if os.path.lexists(path) and not force:
        raise MemtraceError(f"{path} already exists. Add --force to replace it, or give -o another name.")


@contextlib.contextmanager
def _staging(path: Path) -> Iterator[Path]:
    """A private directory beside `path`, since a rename is atomic only within one file system."""
    staging = None
    try:
        staging = Path(tempfile.mkdtemp(prefix=".memtrace-", dir=path.parent))
        yield staging
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise MemtraceError(f"Cannot write {path}: {reason}. Give -o a place that exists and has room.") from error
    finally:
        if staging is not None:
            shutil.rmtree(staging, ignore_errors=True)
