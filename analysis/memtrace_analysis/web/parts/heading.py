"""The top of a run's page: its name, its state and a line of facts."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from string import ascii_uppercase

from memtrace_analysis.engine.database import Database
from memtrace_analysis.readers.runs import Run
from memtrace_analysis.result import Row
from memtrace_analysis.text import units
from memtrace_analysis.web.parts.places import Place

STATES = {
    "running": "running", "exception": "failed", "killed": "killed", "unknown": "", "stopped": "stopped",
    "clean": "finished",
}  # fmt: skip


def heading(database: Database, places: dict[str, Place]) -> Row:
    run = database.run
    facts = [units.count(len(run.ranks), "rank")]
    if (hosts := len({process.host for process in run.processes})) > 1:
        facts.append(units.count(hosts, "host"))
    models = Counter(row["name"] for row in database.rows("SELECT name FROM gpus SEMI JOIN gpu_peaks USING (gpu_id)"))
    facts += [f"{n:,} × {name[:60]}" if name else units.count(n, "GPU") for name, n in models.most_common(3)]
    if (steps := max((process.heartbeat.get("step") or 0 for process in run.processes), default=0)) > 0:
        facts.append(units.count(steps, "step"))
    if run.imported:
        facts.append("imported")
    else:
        started_ns = min(process.started_ns for process in run.processes)
        facts.append(units.format_duration(max(process.last_seen_ns for process in run.processes) - started_ns))
        facts.append(units.format_time(started_ns))
    fullest = max((p for p in places.values() if p.kind == "gpu"), key=lambda p: p.peak_bytes or 0, default=None)
    if fullest and fullest.peak_bytes:
        facts.append(f"peak {units.format_size(fullest.peak_bytes)} in tensors on {fullest.title}")
    versions = next(filter(None, (process.mapping("versions") for process in run.processes)), {})
    known = ", ".join(f"{name} {version}" for name, version in versions.items() if version)
    state = min((process.exit_state for process in run.processes), key=list(STATES).index)
    return {
        "title": title_of(run),
        "state": STATES[state],
        "is_simulated": bool(run.simulated),
        "facts": facts,
        "versions": known[:500],
    }


def title_of(run: Run) -> str:
    script = run.script
    names = [re.split(r"[/\\]", script)[-1] if script else run.path.name, run.label]
    return " · ".join(name[:120] for name in names if name)


def distinct_titles(runs: Sequence[Run]) -> list[str]:
    """Runs of one script get the first thing that tells them apart."""
    titles = list(map(title_of, runs))
    if len(set(titles)) == len(runs):
        return titles
    choices = [run.path.name for run in runs], [f"attempt {run.attempt}" for run in runs]
    endings = next((each for each in choices if len(set(each)) == len(runs)), ascii_uppercase)
    return [f"{title} · {ending}" for title, ending in zip(titles, endings, strict=False)]
