"""Give the processes of a launch their parents, ranks, roles and attempts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from memtrace_analysis.readers.processes import Process

_LEAST_WORK_BYTES = 1 << 20
_LEAST_WORK_SHARE = 0.25  # of the highest peak of the launch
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
        _find_who_works(processes)


def world_of(process: Process) -> tuple[str | None, int | None]:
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
        process.rank = process.number("rank") if _has_joined(process) or not _is_pooled(process) else None
        if process.rank is not None:
            for ancestor in _ancestors(process):
                below[ancestor].append(process)
    for process in [process for process in below if _only_passes_on(process, below[process])]:
        process.rank = None
    for process in processes:
        if any(_outranks(ancestor, process) for ancestor in _ancestors(process)):
            process.rank = None
    _settle_rivals([process for process in processes if process.rank is not None])
    if all(process.rank is None for process in processes):
        for root in [p for p in processes if p.parent is None and p.facts and not _is_pooled(p)][:1]:
            root.rank = 0


def _is_pooled(process: Process) -> bool:
    return process.facts.get("pool_worker") is True


def _has_joined(process: Process) -> bool:
    """Whether it dealt with other ranks, which a process that only inherited a rank cannot."""
    spoke = "groups" in process.files or "collectives" in process.files or process.text("rpc_name")
    return bool(spoke) and process.number("world_size") != 1


def _only_passes_on(process: Process, descendants: list[Process]) -> bool:
    """As does a wrapper around the real rank, or a SLURM task that starts a world of its own with mp.spawn."""
    heirs = [other for other in descendants if other.rank == process.rank]
    if not heirs or _has_joined(process):
        return False
    same_world = process.number("world_size") and all(world_of(heir) == world_of(process) for heir in heirs)
    return any(map(_has_joined, heirs)) or (len(heirs) < len(descendants) and not same_world)


def _outranks(ancestor: Process, process: Process) -> bool:
    """A rank may start its peers, as Lightning's first does. A world that it starts on the side has no ranks."""
    sizes = {ancestor.number("world_size"), process.number("world_size")} - {None}
    return ancestor.rank is not None and (ancestor.rank == process.rank or (_has_joined(ancestor) and len(sizes) > 1))


def _settle_rivals(claimants: list[Process]) -> None:
    """A shell, or a parent that was not recorded, hands its rank to every program that it starts."""
    claims: dict[object, list[Process]] = defaultdict(list)
    for process in claimants:
        claims[process.number("attempt") or 0, process.rank].append(process)
    for rivals in (rivals for rivals in claims.values() if len(rivals) > 1):
        holder = max(rivals, key=lambda p: (_has_joined(p), _steps(p), p.peak_bytes))
        for other in rivals:
            in_turn = _is_after(holder, other) or _is_after(other, holder)
            is_restart = in_turn and other.text("script") == holder.text("script")
            if other is not holder and not _has_joined(other) and not is_restart:
                other.rank = None


def _is_after(process: Process, earlier: Process) -> bool:
    return process.started_ns > max(earlier.started_ns, earlier.last_seen_ns - _WRITER_LAG_NS)


def _steps(process: Process) -> int:
    return process.heartbeat.get("step") or 0


def _find_who_works(processes: list[Process]) -> None:
    """Where nobody did much, nobody is small beside the others."""
    highest = max(process.peak_bytes for process in processes)
    all_idle = highest < _LEAST_WORK_BYTES and not any(map(_steps, processes))
    least = max(_LEAST_WORK_BYTES, _LEAST_WORK_SHARE * highest)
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
    """Count the launcher's restarts, and worlds that one parent starts in turn or side by side."""
    ranked = sorted((p for p in processes if p.rank is not None), key=lambda p: p.number("attempt") or 0)
    ranks_of: dict[object, set[int | None]] = defaultdict(set)
    for process in ranked:
        ranks_of[world_of(process)].add(process.rank)

    def belongs(process: Process, attempt: dict[int | None, Process]) -> bool:
        first = next(iter(attempt.values()))
        worlds = world_of(process), world_of(first)
        # Two worlds that have a rank in common are two jobs, even if they ran side by side.
        are_rivals = worlds[0] != worlds[1] and bool(ranks_of[worlds[0]] & ranks_of[worlds[1]])
        return process.rank not in attempt and not are_rivals and not _follows(process, first)

    extra = 0
    attempts: list[dict[int | None, Process]] = []  # since the last restart
    for process in ranked:
        restarts = process.number("attempt") or 0
        if attempts and restarts != (next(iter(attempts[0].values())).number("attempt") or 0):
            attempts = []
        latest = {world_of(next(iter(attempt.values()))): attempt for attempt in attempts}
        attempt = latest.get(world_of(process), attempts[-1] if attempts else {})
        if attempt and belongs(process, attempt):
            process.attempt = next(iter(attempt.values())).attempt
            attempt[process.rank] = process
        else:
            extra += bool(attempts)
            process.attempt = restarts + extra
            attempts.append({process.rank: process})
    for process in processes:
        if process.rank is None:
            process.attempt = next((a.attempt for a in _ancestors(process) if a.rank is not None), None)


def _follows(process: Process, earlier: Process) -> bool:
    """Whether `process` is of another world, which began after `earlier` had ended."""
    known = process.number("world_size") and earlier.number("world_size")
    return bool(known) and world_of(process) != world_of(earlier) and _is_after(process, earlier)
