"""A dry run's answer, as it is shown."""

from __future__ import annotations

import math
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from memtrace_analysis.dry_run import runner
from memtrace_analysis.dry_run.measurement import Load, Measurement
from memtrace_analysis.dry_run.request import Request
from memtrace_analysis.dry_run.search import search
from memtrace_analysis.dry_run.verdict import Runs, Verdict, judge
from memtrace_analysis.dry_run.watcher import progress
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.findings import Finding
from memtrace_analysis.readers import runs
from memtrace_analysis.result import Result, Row
from memtrace_analysis.text import words
from memtrace_analysis.text.document import Document
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size
from memtrace_analysis.trace import Trace
from torch_memtrace.environment.settings import writable_ancestor
from torch_memtrace.writing.store import hide_from_git

_SIZES = ("peak_allocated", "peak_reserved", "outside_low", "outside_high", "capacity")
_SCHEMA = pa.schema(
    {"rank": pa.int32(), "device": pa.string(), **{f"{name}_bytes": pa.int64() for name in _SIZES}, "fits": pa.bool_()}
)
_COLUMNS = ["rank", "device", "peak allocated", "peak reserved", "outside the allocator", "capacity"]
_MOST_GUESSES = 10


@dataclass(frozen=True, repr=False)
class Answer(Result):
    fits: bool | None
    headline: str
    explanation: list[str]  # why, and what the verdict covers
    categories: list[Row]  # at the highest peak
    guesses: list[Row]
    findings: list[Finding]
    trace: Path | None
    largest: int | None

    def to_json(self) -> dict[str, Any]:
        return {
            "fits": self.fits,
            "verdict": self.headline,
            "trace": self.trace and str(self.trace),
            "largest": self.largest,
            "rows": self.rows.to_pylist(),
            "categories": self.categories,
            "guesses": self.guesses,
            "findings": [finding.to_json() for finding in self.findings],
            "notes": [*self.explanation, *self.notes],
        }

    def sections(self) -> list[Section]:
        """All but the findings and the notes."""
        table = [
            [
                "-" if row["rank"] is None else str(row["rank"]),
                row["device"],
                *(format_size(row[f"peak_{name}_bytes"]) for name in ("allocated", "reserved")),
                words.size_range([row["outside_low_bytes"], row["outside_high_bytes"]]),
                format_size(row["capacity_bytes"]),
            ]
            for row in self.rows.to_pylist()
        ]
        found = [Section(self.headline, lines=self.explanation)]
        if table:
            least = sum(part["bytes"] for part in self.categories) / 1000
            shown = (part for part in self.categories if part["bytes"] >= least)
            parts = ", ".join(f"{part['category']} {format_size(part['bytes'])}" for part in shown)
            found.append(Section("", _COLUMNS, table, [f"At the peak: {parts}."], set(_COLUMNS[2:]), may_cut=False))
        if self.guesses:
            lines = list(map(_describe_guess, self.guesses[:_MOST_GUESSES]))
            more = [f"and {len(self.guesses) - len(lines):,} more"] if len(self.guesses) > len(lines) else []
            found.append(Section("Guessed, since it depends on values that were not computed", lines=lines + more))
        return found

    def document(self, max_rows: int = 0) -> Document:
        return Document([*self.sections(), *(finding.section for finding in self.findings)], self.notes)


def dry_run(request: Request, largest: tuple[int, int] | None = None) -> Answer:
    destination = _runs_directory()
    runner.prepare()
    with tempfile.TemporaryDirectory(prefix="memtrace-dry-run-", ignore_cleanup_errors=True) as scratch:
        progress(f"running on a simulated {request.gpu.name}")
        if largest is None:
            verdict, value, about_next = judge(Runs(request, Path(scratch))), None, list[str]()
            headline = _headline(request, verdict, "It")
        else:
            found = search(request, *largest, Path(scratch))
            verdict, value = found.verdict, found.value
            if value is None:
                headline, about_next = _headline(request, verdict, f"The lowest value, {largest[0]:,},"), []
            else:
                headline = _headline(request, verdict, f"The largest value is {value:,}. It")
                about_next = [
                    f"With {value + 1:,}: {found.next_reason}" if found.next_reason else "That ends the range."
                ]
        run = verdict.run
        trace = run.trace and _keep(run.trace, destination)
    findings, notes = _diagnosis(trace, verdict) if trace and run.loads else ([], [])
    return Answer(
        rows=pa.Table.from_pylist(sorted(_rows(verdict), key=lambda row: (row["rank"] or 0, row["device"])), _SCHEMA),
        notes=[*run.execution.notes, *notes],
        fits=verdict.fits,
        headline=headline,
        explanation=[*about_next, *verdict.reasons, *_coverage(request, verdict)],
        categories=(run.loads[0].rows[0]["categories"] or []) if run.loads else [],
        guesses=_guesses(run),
        findings=findings,
        trace=trace,
        largest=value,
    )


def _runs_directory() -> Path:
    directory = runs.default_path().absolute()
    if not writable_ancestor(directory):
        raise MemtraceError(f"The trace cannot be written to {directory}. Set TORCH_MEMTRACE_DIR.")
    return directory


def _keep(trace: Path, directory: Path) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    kept = Path(shutil.move(trace, directory))
    hide_from_git(kept)
    return kept


def _diagnosis(trace: Path, verdict: Verdict) -> tuple[list[Finding], list[str]]:
    """What a few steps cannot rule out is left to `diagnose`."""
    with Trace(trace) as opened:
        diagnosis, notes = opened.diagnose(), opened._database.notes
    findings = [each for each in diagnosis.findings if each.kind != "oom" or verdict.fits is False]
    return findings, notes


def _headline(request: Request, verdict: Verdict, subject: str) -> str:
    gpu = f"a simulated {request.gpu.name} ({format_size(request.gpu.memory_mib << 20)})"
    if verdict.fits is None:
        return f"Cannot tell whether {subject[0].lower()}{subject[1:]} fits on {gpu}."
    if not verdict.run.loads or (verdict.has_failed and verdict.run.loads[0].headroom > 0):
        return f"{subject} does not fit on {gpu}."
    load = verdict.run.loads[0]
    if verdict.fits:
        spare = min(load.headroom, load.capacity - load.outside_high - load.reserved)
        return f"{subject} fits on {gpu}, with {format_size(spare)} to spare ({spare / load.capacity:.0%})."
    if verdict.has_failed:
        needs = f"at least {format_size(load.allocated + load.outside_low)}"
    else:
        least = max(load.allocated + load.outside_low, load.capacity)
        needs = words.size_range([least, max(least, load.reserved + load.outside_high + load.workspace)])
    return f"{subject} does not fit on {gpu}: it needs {needs}."


def _coverage(request: Request, verdict: Verdict) -> Iterator[str]:
    run = verdict.run
    if verdict.has_failed:
        if run.loads:
            yield "The figures cover only what ran before that."
    elif run.was_stopped:
        steps = count(run.steps, "optimizer step")
        yield f"This covers start-up and {steps}. Later code, such as evaluation and saving, did not run."
    else:
        yield "This covers the whole command."
    loaders = sorted(run.execution.reported("loader"), key=lambda each: math.prod(each["largest"] or [0]))
    for loader in {(each["file"], each["line"]): each for each in loaders}.values():  # of all ranks, the largest
        seen = f"{'' if loader['is_complete'] else 'the first '}{loader['batches']:,} batches"
        seen += f" at {words.where(loader)}" if loader["file"] else ""
        if loader["largest"] and loader["largest_ran"]:
            yield f"Lengths vary, so the largest of {seen} was run early. Its shape is {loader['largest']}."
        elif not loader["is_complete"] and not loader["varies"] and loader["batches"] > 1:
            yield f"{words.capitalised(seen)} have one shape, and the rest are assumed to."
    if request.world_size and not run.execution.reported("world"):
        if not verdict.has_failed:
            yield "The job made no process group, so --world-size had no effect."
    elif request.world_size:
        node = count(request.gpus_per_node, "GPU")
        scope = "Where ranks differ, the answer is for that rank only."
        if run.uses_send_or_recv:
            scope = "It sends or receives, as a pipeline stage does, so the answer is for that rank only; see --rank."
        yield f"Rank {request.rank} of {request.world_size:,} ran alone, on a node of {node}. {scope}"


def _rows(verdict: Verdict) -> Iterator[Row]:
    for load in verdict.run.loads:
        for row in load.rows:
            yield row | {
                "outside_low_bytes": load.outside_low,
                "outside_high_bytes": load.outside_high + load.workspace,
                "capacity_bytes": load.capacity,
                "fits": _fits(verdict, load),
            }


def _fits(verdict: Verdict, load: Load) -> bool | None:
    """Of a job that does not fit, some GPUs may."""
    if verdict.fits is not False or load is verdict.run.loads[0] or load.allocated + load.outside_low > load.capacity:
        return verdict.fits
    has_room = load.reserved + load.outside_high + load.workspace <= load.capacity
    return True if has_room and not verdict.has_failed else None


def _guesses(run: Measurement) -> list[Row]:
    keys = ("file", "line", "op", "decides", "library_file", "library_line")
    distinct = dict.fromkeys(tuple(map(guess.get, keys)) for guess in run.execution.reported("guess"))
    return sorted((dict(zip(keys, each, strict=True)) for each in distinct), key=lambda each: each["decides"] != "size")


def _describe_guess(guess: Row) -> str:
    library = words.where({"file": guess["library_file"], "line": guess["library_line"]})
    return f"A {guess['decides']} from {words.call_site(guess)}{f', in {library}' if library else ''}"
