"""Fit a run that is too large for its bundle: thin each process, and leave out those that still do not fit."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.engine.trace_notes import name_processes
from memtrace_analysis.exports.bundle.thinned_process import ThinnedProcess
from memtrace_analysis.result import Row

_FIRST_OOM = "SELECT process_id FROM ooms ORDER BY ts_ns, process_id LIMIT 1"
_HIGHEST_PEAK = "SELECT process_id FROM peaks ORDER BY gpu_id IS NULL, peak_allocated_bytes DESC, process_id LIMIT 1"


@dataclass
class Attempt:
    number: int
    findings: list[Row]
    checks: list[Row]
    processes: list[ThinnedProcess]  # the most needed first


def processes_to_keep(database: Database, findings: list[Row]) -> list[ThinnedProcess]:
    """All the processes of an attempt, in the order in which the reader of a bug report needs them."""
    processes = database.run.processes
    failed = sorted((p for p in processes if p.exit_state in ("exception", "killed")), key=lambda p: p.last_seen_ns)
    named = {finding["ranks"][0] for finding in findings if finding["ranks"]}  # one finding can name hundreds
    first = [processes[row["process_id"]] for sql in (_FIRST_OOM, _HIGHEST_PEAK) for row in database.rows(sql)]
    first += [*failed[:1], *(process for process in processes if process.rank in named)]
    for host in dict.fromkeys(process.host for process in first):  # one process samples NVML for its whole host
        on_host = (process for process in processes if process.host == host)
        first.append(max(on_host, key=lambda p: sum(file.size for file in p.files.get("gpu_samples", []))))

    sample_times = [row["ts_ns"] for row in database.rows(load("exports/bundle/kept_samples"))]
    thinned = {process: ThinnedProcess(process, sample_times) for process in [*first, *processes]}
    for row in database.rows(load("exports/bundle/kept_events")):
        thinned[processes[row["process_id"]]].points.append(row)
    for row in database.rows(load("exports/bundle/kept_censuses")):
        thinned[processes[row["process_id"]]].census_ids.append(row["census_id"])
    for row in database.rows(load("exports/bundle/kept_usage")):
        thinned[processes[row["process_id"]]].block_ids.append(row["allocation_id"])
    return list(thinned.values())


def thin(attempts: list[Attempt], staged: Path, output: Path, budget: int) -> list[str]:
    """Write the findings, and at most `budget` zipped bytes more. Returns sentences on what is left out."""
    shutil.rmtree(output, ignore_errors=True)
    shutil.copytree(staged, output, ignore=shutil.ignore_patterns("process-*"))  # the launchers' notes
    left_out = []
    for attempt in attempts:
        directories = {each: output / each.process.directory.relative_to(staged) for each in attempt.processes}
        kept, used = _write_those_that_fit(directories, budget if attempt is attempts[-1] else budget // 2)
        budget -= used
        sentences = []
        if shortened := [each.process for each in kept if each.shortened_tables]:
            sentences.append(
                f"Events of {name_processes(shortened)} are left out. "
                "The summaries and the allocations that were live at the peaks and OOMs are kept."
            )
        if dropped := [each.process for each in attempt.processes[len(kept) :]]:
            sentences.append(f"No allocations of {name_processes(dropped)} are kept.")
        left_out += [f"Attempt {attempt.number}: {each}" if len(attempts) > 1 else each for each in sentences]

        first = attempt.processes[0]  # it carries the findings, even if nothing else of it fits
        if not kept:
            first.write_last_heartbeat(directories[first])
        if sentences:
            note = "This bundle was thinned to fit its size limit; its findings are those of the whole run."
            stored: dict[str, Any] = {"findings": attempt.findings, "checks": attempt.checks}
            if any(process.does_work for process in dropped):
                stored["lacks_processes"] = True
            first.write_facts(directories[first], [" ".join([note, *sentences])], **stored)
    return left_out


def _write_those_that_fit(directories: dict[ThinnedProcess, Path], budget: int) -> tuple[list[ThinnedProcess], int]:
    """The leading processes that were written, and their zipped size."""
    kept: list[ThinnedProcess] = []
    used = 0
    for each, directory in directories.items():
        left = budget - used
        if left <= 0 or (size := each.write(directory, left // (len(directories) - len(kept)), left)) > left:
            shutil.rmtree(directory, ignore_errors=True)
            break
        kept.append(each)
        used += size
    return kept, used
