"""Write a command's output whole or not at all, and never over something else unless asked."""

from __future__ import annotations

import contextlib
import os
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
    with _drafts(path, [path], path.parent, run, force) as drafts:
        yield drafts / path.name


def new_directory(
    path: Path, run: Run, *, force: bool, names: Sequence[str]
) -> contextlib.AbstractContextManager[Path]:
    """The same for the files `names` in `path`. Others there stay, so that `--force` cannot empty a directory."""
    if path.exists() and not path.is_dir():
        raise MemtraceError(f"{path} is a file. Give -o the name of a directory.")
    return _drafts(path, [path / name for name in names], path if path.is_dir() else path.parent, run, force)


@contextlib.contextmanager
def _drafts(output: Path, files: list[Path], parent: Path, run: Run, force: bool) -> Iterator[Path]:
    """A private directory in `parent`, since a rename is atomic only within one file system."""
    for file in files:
        if file.exists() and not file.is_file():
            kind = "a directory" if file.is_dir() else "not a regular file"
            raise MemtraceError(f"{file} is {kind}. Give -o the name of a file.")
        _refuse_input(file, run)
    _refuse_existing(files, force)
    try:
        with tempfile.TemporaryDirectory(prefix=".memtrace-", dir=parent, ignore_cleanup_errors=True) as drafts:
            yield Path(drafts)
            _refuse_existing(files, force)  # the work may have taken minutes
            for file in files:
                file.parent.mkdir(exist_ok=True)
                os.replace(Path(drafts, file.name), file)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise MemtraceError(
            f"Cannot write {output}: {reason}. Give -o a path in a directory that exists and has free space."
        ) from error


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
        raise MemtraceError(f"{path} is read as the trace, so --force cannot replace it. Give -o another name.")


def _refuse_existing(files: list[Path], force: bool) -> None:
    if not force and (taken := next(filter(os.path.lexists, files), None)):
        raise MemtraceError(f"{taken} already exists. Add --force to replace it, or give -o another name.")
