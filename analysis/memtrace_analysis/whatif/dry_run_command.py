"""The dry run that answers what a replay cannot."""

import shlex

from memtrace_analysis.readers.runs import Run
from memtrace_analysis.result import Row
from memtrace_analysis.text import words
from memtrace_analysis.whatif.capacity import card_memory, profile_of, recorded_profile
from memtrace_analysis.whatif.changes import NO_CHANGES, Changes

_STAND_IN = "a100-80gb"  # for a GPU that has no profile
_SAME_MEMORY = 0.005
_MOST_TO_TRY = 1024  # samples in a batch


def dry_run_command(run: Run, device: Row | None = None, changes: Changes = NO_CHANGES, is_search: bool = False) -> str:
    """In backquotes, and with a remark on the job's arguments, which no trace has."""
    profile = profile_of(changes.gpu) if changes.gpu else (device and recorded_profile(device)) or profile_of(_STAND_IN)
    memory = device["total_bytes"] if device and not changes.gpu else None
    memory = card_memory(changes.gpu_memory)[0] if changes.gpu_memory else memory
    flags = ["--gpu", profile.id]
    if memory and abs(memory / (profile.memory_mib << 20) - 1) > _SAME_MEMORY:
        flags += ["--gpu-memory", f"{memory >> 20}MiB" if memory % (1 << 30) else f"{memory >> 30}GiB"]
    if (ranks := changes.shard or len(run.ranks) + len(run.missing_ranks)) > 1:
        flags += ["--world-size", str(ranks)]
    if is_search:
        flags += ["--largest", f"1..{max(changes.batch_size or _MOST_TO_TRY, 2)}"]
    script = words.where({"file": run.processes[device["process_id"] if device else 0].text("script")})
    command = ["memtrace", "dry-run", *flags, "--", "python", script if script.endswith(".py") else "train.py"]
    return f"`{shlex.join(command)}` with the job's arguments{', and {} for its batch size' * is_search}"
