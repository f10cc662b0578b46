"""From a path to one attempt of one job."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.readers import folders, trace_files
from memtrace_analysis.readers.launches import Launch, group_launches, job_of, lacks_ranks
from memtrace_analysis.readers.liveness import WaitBudget
from memtrace_analysis.readers.processes import Process, read_process
from memtrace_analysis.text import units

HOW_TO_RECORD = "Record one with: TORCH_MEMTRACE=1 python train.py"


@dataclass
class Run:
    path: Path
    processes: list[Process]  # of this attempt
    attempt: int
    attempts: tuple[int, ...]
    folders: dict[Path, list[Path]]  # the run's directories, and the process directories that they held
    all_processes: list[Process] = field(default_factory=list)  # of all attempts
    notes: list[str] = field(default_factory=list)
    user_package_files: list[str] = field(default_factory=list)  # in installed packages that count as the user's code
    temporary: bool = False  # converted from a file, and gone when the trace is closed

    @staticmethod
    def empty() -> Run:
        return Run(Path(), [], 0, (0,), {})

    @property
    def label(self) -> str | None:
        return next(filter(None, (process.text("label") for process in self.processes)), None)

    @property
    def script(self) -> str | None:
        return next(filter(None, (process.text("script") for process in self.processes)), None)

    @property
    def disk_bytes(self) -> int:
        return sum(file.size for process in self.all_processes for files in process.files.values() for file in files)

    @property
    def imported(self) -> bool:
        return any(process.text("mode") == "imported" for process in self.processes)

    @property
    def simulated(self) -> dict[str, Any]:
        """The fact of that name. It is empty for real GPUs."""
        return next(filter(None, (process.mapping("simulated") for process in self.processes)), {})

    @property
    def running(self) -> bool:
        return any(process.exit_state == "running" for process in self.processes)

    @property
    def ranks(self) -> list[int]:
        return [process.rank for process in self.processes if process.rank is not None]

    @property
    def missing_ranks(self) -> list[int]:
        size = max((p.number("world_size", 2**20) or 0 for p in self.processes if p.rank is not None), default=0)
        return sorted(set(range(size)) - set(self.ranks))

    def with_process_names(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """`rows`, in which those of a process with no rank also have its `process_name` and `process_pid`."""
        names = {p.process_id: {"process_name": p.name, "process_pid": p.pid} for p in self.processes if p.rank is None}
        return [row | names[row["process_id"]] if row.get("process_id") in names else row for row in rows]

    def changed(self) -> bool:
        """Whether opening the run again would see something new."""
        return any(list(folders.process_directories(folder)) != held for folder, held in self.folders.items()) or any(
            trace_files.list_files(p.directory) != p.files
            or (p.exit_state == "running" and read_process(p.directory).exit_state != "running")
            for p in self.processes
        )


def default_path() -> Path:
    return Path(os.environ.get("TORCH_MEMTRACE_DIR") or "memtrace-runs").expanduser()


def find_run(path: Path, attempt: int | None = None, converted_from: Path | None = None) -> Run | None:
    """The newest run at or under the directory `path`, or None if there is none."""
    path, budget = Path(os.path.abspath(path)), WaitBudget()
    if folders.is_process_directory(path):
        return _assemble(converted_from or path, group_launches([read_process(path, budget)]), attempt)
    found = folders.find_folders(path)
    if not found:
        return None
    newest = max(found, key=_started_ns) if len(found) > 1 else found[0]
    processes = _read_folder(newest, budget)
    if not processes:
        return None
    launches = group_launches(processes)
    job = job_of(launches[0], launches)
    if lacks_ranks(job) or any(process.text("ray_job") for process in processes):
        if found == [path] and converted_from is None:  # the other nodes may be its siblings
            found = folders.find_folders(path.parent, depth=1)
        others = _read_folders((folder for folder in found if folder != newest), lambda _: None, budget)
        own = {process.identity for process in processes}
        launches = group_launches(processes + [process for process in others if process.identity not in own])
        job = job_of(next(launch for launch in launches if job[0].processes[0] in launch.processes), launches)
    return _assemble(converted_from or _common_path(job), job, attempt)


def list_runs(path: Path, report: Callable[[str], None] = lambda _: None) -> list[Run]:
    """Every run at or under `path`, newest first, each at its last attempt."""
    launches = group_launches(_read_folders(folders.find_folders(Path(os.path.abspath(path))), report, WaitBudget()))
    runs: list[Run] = []
    taken: set[Launch] = set()
    for seed in launches:
        if seed not in taken:
            job = [seed]
            try:
                job = job_of(seed, (launch for launch in launches if launch not in taken))
            except MemtraceError as ambiguity:
                report(str(ambiguity))
            taken.update(job)
            runs.append(_assemble(_common_path(job), job, None))
    return runs


def _common_path(job: list[Launch]) -> Path:
    """A path that opens `job`: any one of sibling directories finds the others."""
    if len({launch.directory.parent for launch in job}) == 1:
        return job[0].directory
    return Path(os.path.commonpath([launch.directory for launch in job]))


def _started_ns(folder: Path) -> int:
    for directory in folders.process_directories(folder):
        try:
            return read_process(directory).started_ns
        except MemtraceError:  # a newer format, which is refused only if it is the run that is wanted
            return Process(directory, trace_files.list_files(directory)).started_ns
    return 0


def _read_folder(folder: Path, budget: WaitBudget) -> list[Process]:
    return [read_process(directory, budget) for directory in folders.process_directories(folder)]


def _read_folders(found: Iterable[Path], report: Callable[[str], None], budget: WaitBudget) -> list[Process]:
    processes = []
    for folder in found:
        try:
            processes += _read_folder(folder, budget)
        except MemtraceError as error:
            report(str(error))
    return processes


def _assemble(path: Path, job: list[Launch], attempt: int | None) -> Run:
    all_processes = [process for launch in job for process in launch.processes]
    attempts = tuple(sorted({p.attempt for p in all_processes if p.attempt is not None})) or (0,)
    if attempt is None:
        attempt = attempts[-1]
    if attempt not in attempts:
        raise MemtraceError(f"{path} has no attempt {attempt}. Give --attempt one of: {units.format_ranks(attempts)}.")
    chosen = [process for process in all_processes if process.attempt in (attempt, None)]
    chosen.sort(key=lambda p: (p.rank is None, p.rank or 0, p.started_ns, p.directory))
    for process_id, process in enumerate(chosen):
        process.process_id = process_id
    held = {folder: list(folders.process_directories(folder)) for folder in {p.directory.parent for p in all_processes}}
    run = Run(path, chosen, attempt, attempts, held, all_processes)
    if len(job) > 1 and not set.intersection(*(launch.incomplete_worlds for launch in job)):
        run.notes.append(
            "The nodes use different master addresses, and are treated as one job because the port is the same."
        )
    return run
