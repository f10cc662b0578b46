"""Give the processes of a launch their ranks, roles and attempts, and find the launches of one job."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.readers.processes import Process


@dataclass(eq=False)
class Launch:
    """What one launcher, or one root process, started on one node. Processes are in order of start."""

    name: str
    processes: list[Process]

    @property
    def started_ns(self) -> int:
        return self.processes[0].started_ns

    @property
    def directory(self) -> Path:
        return self.processes[0].directory.parent

    @functools.cached_property
    def ended_ns(self) -> float:
        return max(float("inf") if p.exit_state == "running" else p.last_seen_ns for p in self.processes)

    @functools.cached_property
    def places(self) -> set[tuple[int | None, int]]:
        return {(p.attempt, p.rank) for p in self.processes if p.rank is not None}

    @functools.cached_property
    def open_worlds(self) -> set[tuple[str | None, int | None]]:
        """The (endpoint, world size) of each world of which this launch has only some ranks."""
        sizes = Counter(attempt for attempt, _ in self.places)
        return {
            _world(p)
            for p in self.processes
            if p.rank is not None and p.text("endpoint") and sizes[p.attempt] < (p.number("world_size") or 0)
        }

    def overlaps(self, other: Launch) -> bool:
        return self.started_ns <= other.ended_ns and other.started_ns <= self.ended_ns


def group_launches(processes: Iterable[Process]) -> list[Launch]:
    """The launches to which `processes` belong, newest first."""
    groups: dict[str, dict[object, Process]] = defaultdict(dict)
    launch_in: dict[Path, str] = {}
    for process in sorted(processes, key=lambda p: (p.text("launch") is None, p.started_ns, p.directory)):
        folder = process.directory.parent
        # A process whose facts are lost is taken to belong with its neighbours.
        launch = launch_in[folder] = process.text("launch") or launch_in.get(folder) or str(folder)
        identity = (process.host, process.pid, process.started_ns) if process.pid else process.directory
        groups[launch].setdefault(identity, process)  # a directory that was copied twice counts once
    launches = [Launch(name, list(group.values())) for name, group in groups.items()]
    for each in launches:
        _link_parents(each.processes)
        _assign_ranks(each.processes)
        _assign_attempts(each.processes)
    return sorted(launches, key=lambda launch: launch.started_ns, reverse=True)


def job_of(seed: Launch, launches: Iterable[Launch]) -> list[Launch]:
    """`seed` and the launches that hold its other ranks."""
    peers = [
        other
        for other in launches
        if other is not seed and other.open_worlds & seed.open_worlds and other.overlaps(seed)
    ]
    fitting = [other for other in peers if not other.places & seed.places]
    if not fitting:
        return [seed]
    holders: dict[tuple[int | None, int], Launch] = {}
    for launch in [seed, *peers]:
        for place in launch.places:
            rival = holders.setdefault(place, launch)
            if rival is not launch:
                raise MemtraceError(
                    f"Cannot tell which nodes belong to one job: {rival.directory} and {launch.directory} both have "
                    f"rank {place[1]} of a job with the same endpoint and size, at the same time. "
                    "Copy the directories of one job into a directory of their own, and name that."
                )
    return [seed, *fitting]


def lacks_ranks(job: list[Launch]) -> bool:
    sizes = Counter(attempt for launch in job for attempt, _ in launch.places)
    wanted = max((size or 0 for launch in job for _, size in launch.open_worlds), default=0)
    return any(size < wanted for size in sizes.values())


def _world(process: Process) -> tuple[str | None, int | None]:
    return process.text("endpoint"), process.number("world_size")


def _ancestors(process: Process) -> Iterator[Process]:
    while process.parent is not None:
        process = process.parent
        yield process


def _link_parents(processes: list[Process]) -> None:
    # A parent can start recording after its child, and a pid can be used twice in a long job.
    by_pid = {(p.host, p.pid): p for p in reversed(processes) if p.pid is not None}
    for process in processes:
        process.parent = None
    for process in processes:
        parent = by_pid.get((process.host, process.number("parent_pid") or -1))
        if parent is not None and parent is not process and process not in _ancestors(parent):
            process.parent = parent
        if process.pid is not None:
            by_pid[process.host, process.pid] = process


def _assign_ranks(processes: list[Process]) -> None:
    ranks_below: dict[Process | None, set[int]] = defaultdict(set)
    for process in processes:
        process.rank = process.number("rank")
        if process.rank is not None:
            ranks_below[process.parent].add(process.rank)
    # A rank that comes from the environment is inherited. It is the parent's, unless the parent started
    # a world of its own, as mp.spawn does inside a SLURM task.
    for process in processes:
        if process.rank in ranks_below[process] and len(ranks_below[process]) > 1:
            process.rank = None
    for process in processes:
        if any(ancestor.rank == process.rank for ancestor in _ancestors(process)):
            process.rank = None
    if all(process.rank is None for process in processes):
        for root in [p for p in processes if p.parent is None and p.facts][:1]:
            root.rank = 0
    parents = {process.parent for process in processes}
    for process in processes:
        process.role = "rank" if process.rank is not None else "parent" if process in parents else "helper"


def _assign_attempts(processes: list[Process]) -> None:
    """Count the launcher's restarts, and worlds that one parent starts in turn."""
    ranked = sorted((p for p in processes if p.rank is not None), key=lambda p: p.number("attempt") or 0)
    extra = 0
    current: dict[int | None, Process] = {}
    for process in ranked:
        restarts = process.number("attempt") or 0
        first = next(iter(current.values()), process)
        if restarts != (first.number("attempt") or 0):
            current = {}
        elif process.rank in current or _follows(process, first):
            current, extra = {}, extra + 1
        current[process.rank] = process
        process.attempt = restarts + extra
    for process in processes:
        if process.rank is None:
            process.attempt = next((a.attempt for a in _ancestors(process) if a.rank is not None), None)


def _follows(process: Process, earlier: Process) -> bool:
    """Whether `process` is of another world, which began after `earlier` had ended."""
    known = process.number("world_size") and earlier.number("world_size")
    return bool(known) and _world(process) != _world(earlier) and process.started_ns > earlier.last_seen_ns
