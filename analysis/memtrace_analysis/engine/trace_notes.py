"""The notes that tell the reader of an answer what is missing from the trace or damaged in it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from memtrace_analysis.readers import trace_files
from memtrace_analysis.readers.processes import Process
from memtrace_analysis.readers.runs import Run
from memtrace_analysis.text import units, words

_MAX_DAMAGE_NOTES = 5


class TraceNotes:
    """The notes so far. Files are checked as they are read, so the list grows with the questions asked."""

    def __init__(self, run: Run) -> None:
        self._fixed = [
            *_about_simulation(run),
            *run.notes,
            *_from_bundle(run),
            *_about_run(run),
            *_about_recording(run.processes),
        ]
        self.found: dict[str, str] = {}  # for each, the name of the damaged file that it is about, if any
        self._damaged_originals = {table for process in run.processes for table in process.damaged_originals}
        self.may_change = False  # a file could not be opened, and perhaps can be next time
        for process in run.processes:
            for file, problem in process.problems:
                self.add_damage(process, file.path.name, problem)

    def add(self, note: str) -> None:
        self.found[note] = ""

    def add_damage(self, process: Process, file_name: str, problem: str) -> None:
        self.may_change |= problem.startswith((trace_files.VANISHED, trace_files.UNREADABLE))
        if is_damage(process, problem):
            self.found[f"{file_name} of {process.name} {problem}, so some of what it recorded is missing."] = file_name

    def damaged_tables(self) -> set[str]:
        return {file_name.rpartition("-")[0] for file_name in list(self.found.values())} | self._damaged_originals

    def all(self) -> list[str]:
        found = dict(self.found)
        damage = sorted(note for note in found if found[note])
        if len(damage) > _MAX_DAMAGE_NOTES:
            more = len(damage) - _MAX_DAMAGE_NOTES + 1
            damage[_MAX_DAMAGE_NOTES - 1 :] = [f"{more:,} more files are damaged or cut short."]
        return [*self._fixed, *(note for note in found if not found[note]), *damage]


def is_damage(process: Process, problem: str) -> bool:
    return process.exit_state != "running" or problem not in trace_files.UNFINISHED


def name_processes(processes: Iterable[Process]) -> str:
    return words.whose([{"rank": process.rank, "process_name": process.name} for process in processes])


def _from_bundle(run: Run) -> list[str]:
    lists = (process.mapping("bundle").get("notes") for process in run.processes)
    return list(dict.fromkeys(str(note) for notes in lists if isinstance(notes, list) for note in notes))


def _about_simulation(run: Run) -> Iterator[str]:
    if simulated := run.simulated:
        source = f"{'a dry run on ' if simulated.get('dry_run') else ''}a simulated {simulated.get('gpu')}"
        yield (
            f"This trace is from {source}. PyTorch made the allocations, but no kernel ran."
            " Times, and sizes outside its allocator, are not measurements."
        )
    if simulated.get("unlimited"):
        yield "To show what the job needs, the simulated GPU granted memory beyond its capacity."
    if simulated.get("no_peers") and run.missing_ranks:
        yield f"Only {units.name_ranks(run.ranks)} of {len(run.ranks) + len(run.missing_ranks):,} ran."


def _about_run(run: Run) -> Iterator[str]:
    if run.missing_ranks and not run.simulated.get("no_peers"):
        yield (
            f"The trace lacks {units.name_ranks(run.missing_ranks)}. "
            "If other nodes wrote to their own disks, copy their run directories next to this one."
        )
    if len(run.attempts) > 1:
        yield f"This is attempt {run.attempt} of {units.format_ranks(run.attempts)}. Use --attempt to choose another."
    if run.running:
        yield "The job is still running; this answer uses what it has written so far."


def _about_recording(processes: list[Process]) -> Iterator[str]:
    affected: dict[tuple[str, str], list[Process]] = defaultdict(list)
    for process in processes:
        for note in _what_is_missing(process):
            affected[note].append(process)
    for (what, why), members in affected.items():
        whose = "" if len(members) == len(processes) else f" for {name_processes(members)}"
        yield f"{what}{whose}: {why.rstrip('.')}."


def _what_is_missing(process: Process) -> Iterator[tuple[str, str]]:
    if not process.facts:
        yield "Rank, host and exit state are unknown", "the facts file is missing or unreadable"
    for what, why in process.mapping("missing").items():
        yield "Not recorded", f"{what} ({why})"
    if process.facts.get("late_start"):
        yield (
            "Recording began late",
            "earlier peaks and CPU tensors are unknown, and earlier allocations have no source line",
        )
    if process.truncated:
        yield "Rows were removed to fit a size limit, or lost to a write error", ", ".join(sorted(process.truncated))
    if process.text("mode") == "native" and ("sites" in process.files) != ("frames" in process.files):
        yield "Source lines are unknown", f"there is no {'frames' if 'sites' in process.files else 'sites'} file"
