"""One peak for a whole run, with which to compare runs."""

from __future__ import annotations

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.readers.runs import Run
from memtrace_analysis.readers.summary_file import read_summary
from memtrace_analysis.result import Row
from torch_memtrace import schema

NO_PEAK: Row = {"peak_allocated_bytes": None, "peak_device": None}


def highest_peak(run: Run) -> Row:
    """That of its fullest GPU, over all the processes on it. With no GPU, that of one process's CPU tensors."""
    try:
        _, size, device = max(_from_summaries(run) or _from_events(run), default=(False, None, None))
    except MemtraceError:  # the other commands say what is wrong with it
        return NO_PEAK
    return dict(zip(NO_PEAK, (size, device), strict=True))


def _from_summaries(run: Run) -> list[tuple[bool, int, str]]:
    """Empty if one is missing, or if processes share a GPU, since their peaks cannot be added."""
    peaks, used = [], set()
    for process in run.processes:
        if (summary := read_summary(process)) is None:
            return []
        for each in summary["devices"][0].as_py() or ():
            if each["device"] == schema.CPU:
                peaks.append((False, each["peak_bytes"], "cpu"))
            elif each["device"] >= 0 and each["peak_bytes"]:
                gpu = process.host, process.gpu(each["device"])[0] or (process.process_id, each["device"])
                if gpu in used:
                    return []
                used.add(gpu)
                peaks.append((True, each["peak_bytes"], f"cuda:{each['device']}"))
    return peaks


def _from_events(run: Run) -> list[tuple[bool, int, str]]:
    from memtrace_analysis.engine.definitions import load
    from memtrace_analysis.engine.peak_files import without_events
    from memtrace_analysis.engine.relations import open_database

    with open_database(run) as whole, without_events(whole) as database:
        rows = database.cached_table(load("comparison/highest")).to_pylist()
    return [(row["is_gpu"], row["bytes"], row["device"]) for row in rows if row["device"] != "pinned"]
