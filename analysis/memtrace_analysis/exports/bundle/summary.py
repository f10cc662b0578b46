"""The Markdown that goes into the text of a bug report. It stays short however large the job."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.trace_notes import name_processes
from memtrace_analysis.findings import Diagnosis, Finding
from memtrace_analysis.questions.answering import answer
from memtrace_analysis.text import units, words
from memtrace_analysis.text.document import Document
from memtrace_analysis.text.formats import markdown_text
from memtrace_analysis.text.sections import Section

_MAX_FINDINGS, _MAX_NOTES, _MAX_VARIANTS = 10, 12, 4


def summarise(database: Database, diagnosis: Diagnosis, trace: str) -> str:
    largest = answer(database, "top_allocations", limit=5, group_by="pattern").sections[:1]
    sections = {
        "Findings": "\n\n".join([*_findings(diagnosis.findings, trace), markdown_text(diagnosis.verdict)]),
        "GPU memory by process": _tables(answer(database, "breakdown").sections),
        "Largest allocations at the highest peak": _tables(largest),
        "Environment": _bullets(_environment(database)),
        "Limits of this trace": _bullets(diagnosis.notes[:_MAX_NOTES]),
    }
    parts = ["## memtrace summary", markdown_text(_outcome(database))]
    parts += [f"### {title}\n\n{body.strip()}" for title, body in sections.items() if body]
    return "\n\n".join(parts) + "\n"


def _outcome(database: Database) -> str:
    by_state = defaultdict(list)
    for process in database.run.processes:
        if process.does_work:
            state = f"exit status {process.exit_status}" if process.exit_status else process.exit_state
            by_state[process.mapping("exit").get("type") or state].append(process)
    hosts = {process.host for process in database.run.processes} - {None}
    where = f" on {units.count(len(hosts), 'host')}" if hosts else ""
    endings = "; ".join(
        f"{state} ({name_processes(members)})" for state, members in list(by_state.items())[:_MAX_NOTES]
    )
    ranks = database.run.ranks
    size = units.count(len(ranks), "rank") if ranks else units.count(len(database.run.processes), "process")
    where += ", with simulated GPUs" if database.run.simulated else ""
    return f"{size}{where}. Exit: {endings}."


def _findings(findings: list[Finding], trace: str) -> Iterator[str]:
    for finding in findings[:_MAX_FINDINGS]:
        where = [("Where", f"{finding.file}:{finding.line}")] if finding.file else []
        asked = [("Evidence", f"memtrace query {words.quoted(finding.question)} {trace}")] if finding.question else []
        yield f"#{finding.markdown(*where, *asked)}"  # one level below the section's heading
    if len(findings) > _MAX_FINDINGS:
        yield markdown_text(f"For {len(findings) - _MAX_FINDINGS} more, run: memtrace diagnose {trace}")


def _environment(database: Database) -> Iterator[str]:
    processes = database.run.processes
    for title, key, between in (("Versions", "versions", " "), ("Settings", "settings", "=")):
        variants = Counter(
            ", ".join(f"{name}{between}{value}" for name, value in p.mapping(key).items() if value is not None)
            for p in processes
            if p.does_work
        )
        yield from (f"{title}: {variant}" for variant, _ in variants.most_common(_MAX_VARIANTS) if variant)
    for gpus in database.rows(
        "SELECT name, total_bytes, count(*) AS n FROM gpus WHERE name IS NOT NULL GROUP BY ALL ORDER BY ALL"
    ):
        yield f"GPUs: {gpus['n']} x {gpus['name']} ({units.format_size(gpus['total_bytes'])})"
    yield "Recording mode: " + ", ".join(sorted({process.text("mode") or "unknown" for process in processes}))


def _tables(sections: list[Section]) -> str:
    return Document([section for section in sections if section.rows], []).markdown()


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {markdown_text(line)}" for line in lines)
