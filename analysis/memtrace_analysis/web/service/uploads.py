"""Turn uploaded files into runs. Each is added or refused by name, and the files of a job's ranks make one run."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.importers import content
from memtrace_analysis.importers.limits import Refusal
from memtrace_analysis.result import Row
from memtrace_analysis.web.service.errors import Refused
from memtrace_analysis.web.service.store import RunStore


def safe_name(name: str) -> str:
    return re.sub(r"[^\w.+-]", "_", re.split(r"[/\\]", name)[-1])[-60:].lstrip(".") or "upload"


def add_run(store: RunStore, files: list[Path]) -> Row:
    """Add one run, from one file or from a file for each rank. A failure leaves nothing behind."""
    if len(os.listdir(store.uploads.name)) >= store.settings.max_uploads:
        raise Refused(409, f"The service holds {store.settings.max_uploads} uploads. Remove one to add another.")
    directory = Path(tempfile.mkdtemp(dir=store.uploads.name))
    path = directory / min(file.name for file in files)  # the user's name, so that messages make sense
    try:
        if len(files) == 1:
            path.hardlink_to(files[0])
        else:
            path = directory / f"{path.name}+{len(files) - 1}"
            path.mkdir()
            for file in files:
                (path / file.name).hardlink_to(file)
        return store.add(path)
    except BaseException as error:
        shutil.rmtree(directory, ignore_errors=True)
        if isinstance(error, MemtraceError):
            raise MemtraceError(str(error).replace(str(path), path.name)) from None
        raise


def add_runs(store: RunStore, files: list[Path], problems: list[str]) -> list[Row]:
    """Add as few runs as the files allow. `problems` gets a message for each file that is refused."""
    by_format = defaultdict(list)
    for file in files:
        by_format[_format_of(file) or file].append(file)
    return [run for similar in by_format.values() for run in _add_similar(store, similar, problems)]


def _add_similar(store: RunStore, files: list[Path], problems: list[str]) -> list[Row]:
    if joined := _add_as_ranks(store, files):
        return [joined]
    separate = {}
    for file in files:
        try:
            separate[file] = add_run(store, [file])
        except MemtraceError as error:
            problems.append(str(error) if file.name in str(error) else f"{file.name} was not added. {error}")
    # A damaged file may have been all that kept the others from making one run.
    if len(separate) < len(files) and (joined := _add_as_ranks(store, list(separate))):
        for run in separate.values():
            store.remove(run["id"])
        return [joined]
    return list(separate.values())


def _add_as_ranks(store: RunStore, files: list[Path]) -> Row | None:
    """None unless the files are all valid, and their contents or names say that they are the ranks of one job."""
    if len(files) > 1 and len({file.name for file in files}) == len(files):
        with contextlib.suppress(MemtraceError):
            return add_run(store, files)
    return None


def _format_of(file: Path) -> str | None:
    with contextlib.suppress(Refusal, OSError):  # opening it will say why
        return content.format_of(file)
    return None
