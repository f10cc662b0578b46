"""Convert bundles, PyTorch snapshots and profiler traces into ordinary run directories."""

from __future__ import annotations

import contextlib
import gc
import os
from collections.abc import Iterator
from pathlib import Path

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.importers import archive, content
from memtrace_analysis.importers.limits import Refusal
from memtrace_analysis.importers.process_directory import write_process
from memtrace_analysis.importers.ranks import assign_ranks
from memtrace_analysis.readers.writing import write_facts
from memtrace_analysis.text.units import plain
from torch_memtrace import schema


def convert(path: Path, destination: Path) -> list[str] | None:
    """Write what `path` holds as runs under `destination`. Returns notes, or None for a directory of other things."""
    if path.is_dir():
        return _import_recognised(_files_in(path), destination)
    with _reading(path):
        if not path.is_file():
            raise Refusal("is not a regular file. Save it to one first.")
        if archive.is_zip(path):
            return _import_archive(path, destination)
    return _import_files([path], destination)


def sources_of(path: Path) -> list[Path]:
    """The files that `convert` takes."""
    return list(_formats_of(_files_in(path))) if path.is_dir() else [path]


def _files_in(directory: Path) -> list[Path]:
    with _reading(directory):
        return sorted(entry for entry in directory.iterdir() if entry.is_file() and not entry.name.startswith("."))


def _import_archive(path: Path, destination: Path) -> list[str]:
    unpacked = destination / ".unpacked"
    files = archive.unpack(path, unpacked)
    runs = sorted(
        {file.parents[1] for file in files if schema.FILE_NAME.fullmatch(file.name) and file.parent != unpacked}
    )
    # The deepest first, so that no run is moved along with one that holds it.
    for number, run in reversed(list(enumerate(runs))):
        run.rename(destination / (f"run-{number}" if number else "run"))
    notes = [] if runs else _import_recognised(sorted(files), destination)
    if notes is None:
        remedy = "Make one with `memtrace bundle`."
        if any(file.name == "data.pkl" for file in files):
            remedy = "It looks like a checkpoint file from torch.save."
        elif any(map(archive.is_zip, files)):
            remedy = "It holds another zip: unpack it and open the inner one."
        raise Refusal(f"is a zip with no run, snapshot or profiler trace in it. {remedy}")
    return notes


def _formats_of(files: list[Path]) -> dict[Path, str]:
    formats = {}
    for file in files:
        with _reading(file):
            if found := content.format_of(file):
                formats[file] = found
    return formats


def _import_recognised(files: list[Path], destination: Path) -> list[str] | None:
    formats = _formats_of(files)
    examples = {found: plain(file.name) for file, found in formats.items()}
    if len(examples) > 1:
        raise MemtraceError(
            f"{examples['snapshot']} is a snapshot and {examples['profile']} a profiler trace, so they are not "
            "the ranks of one job. Give one file, or a directory with one file for each rank."
        )
    return _import_files(list(formats), destination) if formats else None


def _import_files(files: list[Path], destination: Path) -> list[str]:
    directories = [destination / "run" / f"process-{number:05d}" for number in range(len(files))]
    processes = []
    for file, directory in zip(files, directories, strict=True):
        with _reading(file), _without_garbage_collection():
            processes.append(write_process(content.read_history(file), directory))
    top = os.path.commonpath([file.absolute().parent for file in files])
    names = [plain(file.absolute().relative_to(top)) for file in files]
    ranks, notes = assign_ranks(names, [facts.get("rank") for facts in processes])
    for facts, rank, directory in zip(processes, ranks, directories, strict=True):
        if "started_ns" in facts:  # ranks in containers share a pid, and would pass for copies if they began together
            facts["started_ns"] = max(facts["started_ns"] - rank, 1)
        write_facts(directory, facts | {"rank": rank}, facts.get("started_ns", schema.UNKNOWN))
    return notes


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    name = plain(path.name)
    try:
        yield
    except Refusal as refusal:
        raise MemtraceError(f"{name} {refusal}") from None
    except OverflowError:
        raise MemtraceError(f"{name} has sizes or times that overflow. Use the file as PyTorch wrote it.") from None
    except MemoryError:
        raise MemtraceError(f"{name} does not fit in this machine's memory. Open it on a larger one.") from None
    except OSError as error:
        reason = error.strerror or error
        raise MemtraceError(f"Cannot read {name}: {reason}. Check the file, and the free space in TMPDIR.") from None


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """An import makes millions of objects and no cycles, and the collector would double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
