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
    def attempt_ranks(self) -> set[tuple[int | None, int]]:
        return {(p.attempt, p.rank) for p in self.processes if p.rank is not None}

    @functools.cached_property
    def incomplete_worlds(self) -> set[tuple[str | None, int | None]]:
        """The (endpoint, world size) of each world of which this launch has only some ranks."""
        sizes = Counter(attempt for attempt, _ in self.attempt_ranks)
        return {
            world_of(p)
            for p in self.processes
            if p.rank is not None and p.text("endpoint") and sizes[p.attempt] < (p.number("world_size") or 0)
        }

    @functools.cached_property
    def job_keys(self) -> set[tuple[object, ...]]:
        """What the launches of one job share, even if they write its address differently."""
        first = next((p for p in self.processes if p.rank is not None), self.processes[0])
        program = first.text("label"), PurePath(first.text("script") or "").name, first.number("scheduler_job")
        ports = ((_PORT.fullmatch(endpoint or ""), size) for endpoint, size in self.incomplete_worlds)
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
        # A process whose facts are lost is taken to belong with the others in its directory.
        launch = launch_in[folder] = process.text("launch") or launch_in.get(folder) or str(folder)
        groups[ray_jobs.get(launch, launch)].setdefault(process.identity, process)  # so that a second copy is ignored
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
    concurrent = [other for other in launches if other is not seed and other.incomplete_worlds and other.overlaps(seed)]
    job = _joined(seed, [other for other in concurrent if other.incomplete_worlds & seed.incomplete_worlds])
    if not lacks_ranks(job):
        return job
    # Nodes can write one address differently, as localhost, a name or a number. Its port is the same.
    similar = [other for other in concurrent if other not in job and other.job_keys & seed.job_keys]
    for other in similar:
        if lacks_ranks([each for each in similar if each.incomplete_worlds & other.incomplete_worlds]):
            job.append(other)
    return _joined(seed, job[1:])


def _joined(seed: Launch, peers: list[Launch]) -> list[Launch]:
    fitting = [other for other in peers if not other.attempt_ranks & seed.attempt_ranks]
    if not fitting:
        return [seed]
    owners: dict[tuple[int | None, int], Launch] = {}
    for launch in [seed, *peers]:
        for attempt, rank in launch.attempt_ranks:
            owner = owners.setdefault((attempt, rank), launch)
            if owner is not launch:
                raise MemtraceError(
                    f"Cannot tell which nodes belong to one job: {owner.directory} and {launch.directory} both have "
                    f"rank {rank} of a job with the same port and size, at the same time. "
                    "Copy the directories of one job into a new directory, and give that path."
                )
    return [seed, *fitting]


def lacks_ranks(job: list[Launch]) -> bool:
    sizes = Counter(attempt for launch in job for attempt, _ in launch.attempt_ranks)
    wanted = max((size or 0 for launch in job for _, size in launch.incomplete_worlds), default=0)
    return any(size < wanted for size in sizes.values())
