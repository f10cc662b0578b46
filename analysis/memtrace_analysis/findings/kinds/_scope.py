"""Whether a trace can show a kind of fault at all."""

from memtrace_analysis.findings import Case


def lacks_recording(case: Case, kind: str) -> bool:
    """True, with a note, for a snapshot or a profiler trace: they know nothing of the job around the allocator."""
    imported = all(process.text("mode") == "imported" for process in case.database.run.processes)
    if imported:
        case.cannot_check(kind, "an imported file shows only the allocator; record with TORCH_MEMTRACE=1 for these")
    return imported


def lacks_nvml(case: Case, kind: str) -> bool:
    """True, with a note, if the job used GPUs and nothing measured their memory outside the allocator."""
    if lacks_recording(case, kind):
        return True
    processes = case.database.run.processes
    unmeasured = any("nvml" in process.mapping("missing") for process in processes) and any(
        "driver_calls" in process.files for process in processes
    )
    if unmeasured and not any("gpu_samples" in process.files for process in processes):
        case.cannot_check(kind, "NVML was not available")
        return True
    return False
