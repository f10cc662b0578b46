"""Give the processes of a launch their parents, ranks, roles and attempts."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator

from memtrace_analysis.readers.processes import Process

_MIN_WORK_BYTES = 1 << 20
_MIN_WORK_SHARE = 0.25  # of the highest peak of the launch
_WRITER_LAG_NS = 500_000_000  # a writer's last rows can be this much later than its process's end


def assign_roles(processes: list[Process]) -> None:
    """`processes` are in order of start."""
    _link_parents(processes)
    _assign_ranks(processes)
    _assign_attempts(processes)
    parents = {process.parent for process in processes}
    for process in processes:
        process.role = "rank" if process.rank is not None else "parent" if process in parents else "helper"
    if any(process.rank is None for process in processes):
        _find_small_helpers(processes)


def world_of(process: Process) -> tuple[str | None, int | None]:
    """Its endpoint and world size, which identify its default process group."""
    return process.text("endpoint"), process.number("world_size")


def _ancestors(process: Process) -> Iterator[Process]:
    while process.parent is not None:
        process = process.parent
        yield process


def _link_parents(processes: list[Process]) -> None:
    # A parent can start recording after its child, and a pid is used twice after exec or in a long job.
    by_pid = {(p.host, p.pid): p for p in reversed(processes) if p.pid is not None}
    for process in processes:
        process.parent = None
    for process in processes:
        for key in ("started_by", "parent_pid"):
            parent = by_pid.get((process.host, process.number(key) or -1))
            if parent is not None and parent is not process and process not in _ancestors(parent):
                process.parent = parent
                break
        if process.pid is not None:
            by_pid[process.host, process.pid] = process


def _assign_ranks(processes: list[Process]) -> None:
    """A rank that comes from the environment is inherited, so several processes can claim one."""
    below: dict[Process, list[Process]] = defaultdict(list)
    for process in processes:
        process.rank = process.number("rank") if _has_communicated(process) or not _is_pool_worker(process) else None
        if process.rank is not None:
            for ancestor in _ancestors(process):
                below[ancestor].append(process)
    for process in [process for process in below if _only_passes_rank_on(process, below[process])]:
        process.rank = None
    for process in processes:
        if any(_keeps_rank_from(ancestor, process) for ancestor in _ancestors(process)):
            process.rank = None
    _resolve_duplicate_ranks([process for process in processes if process.rank is not None])
    if all(process.rank is None for process in processes):
        roots = (p for p in processes if p.parent is None and p.facts and not _is_pool_worker(p))
        if root := next(roots, None):
            root.rank = 0


def _is_pool_worker(process: Process) -> bool:
    return process.facts.get("pool_worker") is True


def _has_communicated(process: Process) -> bool:
    """Whether it joined a process group or RPC, which a process that only inherited its rank does not."""
    communicated = "groups" in process.files or "collectives" in process.files or process.text("rpc_name")
    return bool(communicated) and process.number("world_size") != 1


def _only_passes_rank_on(process: Process, descendants: list[Process]) -> bool:
    """True for a wrapper around the real rank, or a SLURM task that starts its own process group with mp.spawn."""
    same_rank = [other for other in descendants if other.rank == process.rank]
    if not same_rank or _has_communicated(process):
        return False
    same_world = process.number("world_size") and all(world_of(p) == world_of(process) for p in same_rank)
    return any(map(_has_communicated, same_rank)) or (len(same_rank) < len(descendants) and not same_world)


def _keeps_rank_from(ancestor: Process, process: Process) -> bool:
    """A rank may start the other ranks, as in Lightning. A separate process group that it starts gets no ranks."""
    sizes = {ancestor.number("world_size"), process.number("world_size")} - {None}
    is_separate = _has_communicated(ancestor) and len(sizes) > 1
    return ancestor.rank is not None and (ancestor.rank == process.rank or is_separate)


def _resolve_duplicate_ranks(ranked: list[Process]) -> None:
    """A shell, or a parent that was not recorded, hands its rank to every program that it starts."""
    claims: dict[object, list[Process]] = defaultdict(list)
    for process in ranked:
        claims[_restarts(process), process.rank].append(process)
    for claimants in (each for each in claims.values() if len(each) > 1):
        owner = max(claimants, key=lambda p: (_has_communicated(p), _steps(p), p.peak_bytes))
        for other in claimants:
            in_turn = _is_after(owner, other) or _is_after(other, owner)
            is_restart = in_turn and other.text("script") == owner.text("script")
            if other is not owner and not _has_communicated(other) and not is_restart:
                other.rank = None


def _is_after(process: Process, earlier: Process) -> bool:
    return process.started_ns > max(earlier.started_ns, earlier.last_seen_ns - _WRITER_LAG_NS)


def _steps(process: Process) -> int:
    return process.heartbeat.get("step") or 0


def _find_small_helpers(processes: list[Process]) -> None:
    """Sets `does_work`. If no process did much, none counts as small, except those that only start ranks."""
    highest = max(process.peak_bytes for process in processes)
    all_idle = highest < _MIN_WORK_BYTES and not any(map(_steps, processes))
    least = max(_MIN_WORK_BYTES, _MIN_WORK_SHARE * highest)
    launchers = {ancestor for p in processes if p.rank is not None for ancestor in _ancestors(p)}
    for process in processes:
        parent = process.parent
        process.does_work = (
            process.rank is not None
            or (all_idle and process not in launchers)
            or _steps(process) > 0
            or process.peak_bytes >= least
            or "ooms" in process.files
            or (parent is not None and parent.pid == process.pid and parent.does_work)  # the same process, after exec
        )


def _assign_attempts(processes: list[Process]) -> None:
    """A new attempt begins when the launcher restarts, or when one parent starts another process group."""
    ranked = sorted((p for p in processes if p.rank is not None), key=_restarts)
    ranks_of: dict[object, set[int | None]] = defaultdict(set)
    for process in ranked:
        ranks_of[world_of(process)].add(process.rank)

    def fits(process: Process, first: Process) -> bool:
        own, other = world_of(process), world_of(first)
        # Two worlds are two jobs if they have a rank in common, or if one began after the other had ended.
        is_later = all(p.number("world_size") for p in (process, first)) and _is_after(process, first)
        is_another_job = own != other and (is_later or not ranks_of[own].isdisjoint(ranks_of[other]))
        return (first.attempt, process.rank) not in taken and not is_another_job

    taken: set[tuple[int | None, int | None]] = set()  # (attempt, rank)
    extra = 0
    for restarts, members in itertools.groupby(ranked, _restarts):
        firsts: list[Process] = []  # of each attempt since this restart
        for process in members:
            candidates = [first for first in firsts if world_of(first) == world_of(process)] or firsts
            if candidates and fits(process, candidates[-1]):
                process.attempt = candidates[-1].attempt
            else:
                extra += 1 if firsts else 0
                process.attempt = restarts + extra
                firsts.append(process)
            taken.add((process.attempt, process.rank))
    for process in processes:
        if process.rank is None:
            process.attempt = next((a.attempt for a in _ancestors(process) if a.rank is not None), None)


def _restarts(process: Process) -> int:
    return process.number("attempt") or 0
