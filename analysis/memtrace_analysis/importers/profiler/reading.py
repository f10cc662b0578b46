"""Read a torch.profiler trace that has memory events."""

from __future__ import annotations

import bisect
from typing import Any, TextIO

from memtrace_analysis.importers import values
from memtrace_analysis.importers.history import History
from memtrace_analysis.importers.limits import MAX_DEVICES, Refusal
from memtrace_analysis.importers.profiler.blocks import ProfiledBlocks
from memtrace_analysis.importers.profiler.collectives import Collectives
from memtrace_analysis.importers.profiler.events import Profile, TraceEvent, read_profile
from memtrace_analysis.importers.profiler.scopes import Scopes

_NEVER_RECORDED = "segments, requested sizes, contexts and memory outside the allocator"


def read_profiler_trace(file: TextIO) -> History:
    profile = read_profile(file)
    if base_ns := values.optional_count(profile.header.get("baseTimeNanoseconds"), 1 << 62):
        profile.events = [e._replace(ts_ns=e.ts_ns + base_ns, end_ns=e.end_ns + base_ns) for e in profile.events]
    history = History(facts=_facts(profile), missing={_NEVER_RECORDED: "a profiler trace does not hold them"})
    scopes, blocks, collectives = Scopes(history.sites), ProfiledBlocks(history), Collectives(history, profile.events)
    step_ends = _range_ends(profile.events, "Optimizer.step#") or _range_ends(profile.events, "ProfilerStep#")
    for event in profile.events:
        if not event.category:
            blocks.add(event, scopes.site(event))
            continue
        scopes.enter(event)
        if collectives.is_call(event):
            step = bisect.bisect_left(step_ends, event.ts_ns) if step_ends else None
            collectives.add(event, history.sites.site_id(scopes.site(event)), step)
        elif event.name == "record_param_comms":
            collectives.describe(event)
    if not history.events:
        if "other devices" in history.missing:
            raise Refusal("has memory events only for devices other than CPUs and NVIDIA or AMD GPUs.")
        raise Refusal("has no memory events. Record it again with torch.profiler.profile(profile_memory=True).")
    blocks.add_opening_state()
    history.add_steps(step_ends)
    if history.sites.has_frames:
        history.missing["exact lines"] = "the profiler gives the line on which each function begins"
    else:
        history.missing["stacks"] = "profile with with_stack=True to get lines and modules"
    if history.collectives:
        history.missing["the order of collectives across ranks"] = "a profile does not count them from the job's start"
    return history


def _range_ends(events: list[TraceEvent], prefix: str) -> list[int]:
    """When each outermost range of a name ends."""
    ends: list[int] = []
    for event in events:
        if event.name.startswith(prefix) and (not ends or event.ts_ns >= ends[-1]):
            ends.append(event.end_ns)
    return ends


def _facts(profile: Profile) -> dict[str, Any]:
    header = profile.header
    distributed = values.mapping(header.get("distributedInfo"))
    properties = header.get("deviceProperties")
    gpus = [
        {
            "device": gpu["id"],
            "uuid": None,
            "name": values.text(gpu.get("name")) or None,
            "total_bytes": values.optional_count(gpu.get("totalGlobalMem"), 1 << 50),
        }
        for gpu in map(values.mapping, properties[:MAX_DEVICES] if isinstance(properties, list) else [])
        if values.optional_count(gpu.get("id"), MAX_DEVICES) is not None
    ]
    cuda = values.optional_count(header.get("cuda_runtime_version"), 100_000)
    versions = {
        "cuda": f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else None,
        "nccl": values.text(distributed.get("nccl_version")),
    }
    facts = {
        "pid": profile.pid,
        "host": values.text(header.get("host_name")) or None,
        "rank": values.optional_count(distributed.get("rank")),
        "world_size": values.optional_count(distributed.get("world_size")),
        "gpus": gpus or None,
        "versions": {name: version for name, version in versions.items() if version},
    }
    return {key: value for key, value in facts.items() if value is not None}
