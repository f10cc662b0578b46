"""Group processes into launches, and find the launches of one job."""

from __future__ import annotations

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePath

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.readers.processes import Process
from memtrace_analysis.readers.roles import assign_roles, world_of

_PORT = re.compile(r"(?!slurm:|mpi:|file:).*:(\d+)")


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
            world_of(p)
            for p in self.processes
            if p.rank is not None and p.text("endpoint") and sizes[p.attempt] < (p.number("world_size") or 0)
        }

    @functools.cached_property
    def likeness(self) -> set[tuple[object, ...]]:
        """What the launches of one job share, however they spell its address."""
        first = next((p for p in self.processes if p.rank is not None), self.processes[0])
        program = first.text("label"), PurePath(first.text("script") or "").name, first.number("scheduler_job")
        ports = ((_PORT.fullmatch(endpoint or ""), size) for endpoint, size in self.open_worlds)
        return {(port[1], size, *program) for port, size in ports if port}

    def overlaps(self, other: Launch) -> bool:
        return self.started_ns <= other.ended_ns and other.started_ns <= self.ended_ns


def group_launches(processes: Iterable[Process]) -> list[Launch]:
    """The launches to which `processes` belong, newest first."""
    groups: dict[str, dict[object, Process]] = defaultdict(dict)
    launch_in: dict[Path, str] = {}
    processes = sorted(processes, key=lambda p: (p.text("launch") is None, p.started_ns, p.directory))
    ray_jobs = _ray_jobs(processes)
    for process in processes:
        folder = process.directory.parent
        # A process whose facts are lost is taken to belong with its neighbours.
        launch = launch_in[folder] = process.text("launch") or launch_in.get(folder) or str(folder)
        identity = (process.host, process.pid, process.started_ns) if process.pid else process.directory
        groups[ray_jobs.get(launch, launch)].setdefault(
            identity, process
        )  # a directory that was copied twice counts once
    launches = [Launch(name, list(group.values())) for name, group in groups.items()]
    for each in launches:
        assign_roles(each.processes)
    return sorted(launches, key=lambda launch: launch.started_ns, reverse=True)


def _ray_jobs(processes: list[Process]) -> dict[str, str]:
    """One name for all the launches that a Ray job's driver and workers are in, on any node."""
    first_of_job: dict[str, str] = {}
    names: dict[str, str] = {}
    for process in processes:
        if (job := process.text("ray_job")) and (launch := process.text("launch")):
            names.setdefault(launch, first_of_job.setdefault(job, names.get(launch, launch)))
    return names


def job_of(seed: Launch, launches: Iterable[Launch]) -> list[Launch]:
    """`seed` and the launches that hold its other ranks."""
    meanwhile = [other for other in launches if other is not seed and other.open_worlds and other.overlaps(seed)]
    job = _joined(seed, [other for other in meanwhile if other.open_worlds & seed.open_worlds])
    if not lacks_ranks(job):
        return job
    # Nodes can spell one address differently, as localhost, a name or a number. Its port is the same.
    strangers = [other for other in meanwhile if other not in job and other.likeness & seed.likeness]
    spellings = [[each for each in strangers if each.open_worlds & other.open_worlds] for other in strangers]
    return _joined(
        seed, [*job[1:], *(other for other, alike in zip(strangers, spellings, strict=True) if lacks_ranks(alike))]
    )


def _joined(seed: Launch, peers: list[Launch]) -> list[Launch]:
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
                    f"rank {place[1]} of a job with the same port and size, at the same time. "
                    "Copy the directories of one job into a directory of their own, and name that."
                )
    return [seed, *fitting]


def lacks_ranks(job: list[Launch]) -> bool:
    sizes = Counter(attempt for launch in job for attempt, _ in launch.places)
    wanted = max((size or 0 for launch in job for _, size in launch.open_worlds), default=0)
    return any(size < wanted for size in sizes.values())
