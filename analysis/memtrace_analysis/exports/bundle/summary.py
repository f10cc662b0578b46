"""The Markdown that goes into the text of a bug report. It stays short however large the job."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from memtrace_analysis.engine.caveats import name_processes
from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.text import units
from memtrace_analysis.text.formats import markdown_text
from memtrace_analysis.text.sections import of_rows
from memtrace_analysis.text.tables import as_markdown

_MOST_FINDINGS, _MOST_GPUS, _MOST_NOTES, _MOST_VARIANTS = 10, 16, 12, 4


def summarise(database: Database, findings: Sequence[dict[str, Any]], verdict: str, notes: Sequence[str]) -> str:
    sections = {
        "Findings": "\n".join([*_findings(findings), "", markdown_text(verdict)]),
        "GPU memory": _ledger(database),
        "Largest holders at the highest peak": _table(database.table(load("exports/bundle/summary_holders"))),
        "Environment": _bullets(list(_environment(database))),
        "Limits of this trace": _bullets(notes[:_MOST_NOTES]),
    }
    parts = ["## memtrace summary", markdown_text(_outcome(database))]
    parts += [f"### {title}\n\n{body.strip()}" for title, body in sections.items() if body]
    return "\n\n".join(parts) + "\n"


def _outcome(database: Database) -> str:
    by_state = defaultdict(list)
    for process in database.run.processes:
        if process.does_work:
            status = process.exit_status and f"status {process.exit_status}"
            by_state[process.mapping("exit").get("type") or status or process.exit_state].append(process)
    hosts = {process.host for process in database.run.processes} - {None}
    where = f" on {units.count(len(hosts), 'host')}" if hosts else ""
    endings = "; ".join(
        f"{state} ({name_processes(members)})" for state, members in list(by_state.items())[:_MOST_NOTES]
    )
    ranks = database.run.ranks
    size = units.count(len(ranks), "rank") if ranks else units.count(len(database.run.processes), "process")
    return f"{size}{where}. Exit: {endings}."


def _findings(findings: Sequence[dict[str, Any]]) -> Iterator[str]:
    for finding in findings[:_MOST_FINDINGS]:
        title = markdown_text(f"{finding['severity']}: {finding['kind']}")
        yield f"- **{title}.** {markdown_text(finding['summary'])}"
        if finding["file"]:
            yield "  - Where: " + markdown_text(f"{finding['file']}:{finding['line']}")
        if finding["fix"]:
            yield "  - Fix: " + markdown_text(finding["fix"])
    if len(findings) > _MOST_FINDINGS:
        yield f"- `memtrace diagnose` on the bundle lists {len(findings) - _MOST_FINDINGS} more."


def _ledger(database: Database) -> str:
    gpus = database.table(load("exports/bundle/summary_gpus"))
    if not len(gpus):
        return ""
    ranks = pa.array([units.format_ranks(ranks or []) for ranks in gpus["ranks"].to_pylist()], pa.string())
    gpus = gpus.set_column(gpus.schema.get_field_index("ranks"), "ranks", ranks)
    shown = f" These are the fullest {_MOST_GPUS} of {len(gpus):,} GPUs." if len(gpus) > _MOST_GPUS else ""
    meaning = "The parts after `peak` are those of the GPU's fullest NVML sample, or without NVML those at the peak."
    return f"{_table(gpus[:_MOST_GPUS])}\n\n{meaning}{shown}"


def _environment(database: Database) -> Iterator[str]:
    processes = database.run.processes
    for title, key, between in (("Versions", "versions", " "), ("Settings", "settings", "=")):
        variants = Counter(
            ", ".join(f"{name}{between}{value}" for name, value in p.mapping(key).items() if value is not None)
            for p in processes
            if p.does_work
        )
        yield from (f"{title}: {variant}" for variant, _ in variants.most_common(_MOST_VARIANTS) if variant)
    for gpus in database.rows(
        "SELECT name, total_bytes, count(*) AS n FROM gpus WHERE name IS NOT NULL GROUP BY ALL ORDER BY ALL"
    ):
        yield f"GPUs: {gpus['n']} x {gpus['name']} ({units.format_size(gpus['total_bytes'])})"
    yield "Recording mode: " + ", ".join(sorted({process.text("mode") or "unknown" for process in processes}))


def _table(rows: pa.Table) -> str:
    """Columns that are all unknown are left out, and sizes are written for people."""
    columns = {}
    for name in rows.column_names:
        cells = rows[name].to_pylist()
        if any(cell is not None for cell in cells):
            title = "size" if name == "bytes" else name.removesuffix("_bytes")
            columns[title] = [units.format_size(cell) for cell in cells] if name.endswith("bytes") else cells
    return as_markdown(of_rows(pa.table(columns))) if columns else ""


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {markdown_text(line)}" for line in lines)
