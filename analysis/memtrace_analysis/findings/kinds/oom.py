"""An allocation failed: what was asked for, what was live, and why there was no room."""

from __future__ import annotations

from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding, Row
from memtrace_analysis.findings.case import Evidence
from memtrace_analysis.findings.kinds import _keepers, _oom_particulars, _sites
from memtrace_analysis.findings.kinds._oom_fixes import remedy_for
from memtrace_analysis.findings.oom_verdicts import explain, requester
from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_size

_CAUSES = {"strays": "stray_context", "misplaced": "stray_context", "outside": "outside_allocator"}


def find(case: Case) -> Iterator[Finding]:
    failures: list[Finding] = []
    if case.has("_raw_ooms"):
        evidence = case.evidence("oom")
        yield from _survived(case, evidence)
        failures += _unsurvived(case, evidence)
    if case.has("_host_ooms"):
        failures.append(_on_host(case.evidence("oom", "on_host")))
    yield from sorted(failures, key=lambda finding: (finding.severity != "error", finding.failed_ns or 0))[:1]


def _unsurvived(case: Case, evidence: Evidence) -> Iterator[Finding]:
    rows = sorted(
        (row for row in evidence.rows if row["outcome"] != "survived"), key=lambda row: row["outcome"] != "fatal"
    )
    if not rows:
        return
    first = rows[0]
    # Ranks that do the same work fail together, and which of them is first means nothing.
    alike = [row for row in rows if all(row[key] == first[key] for key in ("file", "line", "verdict"))]
    later = [row for row in rows if row["process_id"] not in {member["process_id"] for member in alike}]
    remarks = [f"Afterwards {words.whose(later)} ran out of memory too."] if later else []
    if first["outcome"] == "unknown":
        remarks.append("The trace ends there, without showing whether the job survived.")
    # A snapshot never says how its job ended, but one that stops at an OOM was taken because of it.
    severity = "error" if first["outcome"] == "fatal" or case.database.run.imported else "warning"
    yield _finding(
        case, alike, severity, "ran out of memory", remarks, evidence.sql(oom_id=[row["oom_id"] for row in rows])
    )


def _survived(case: Case, evidence: Evidence) -> Iterator[Finding]:
    for rows, sql in evidence.grouped("outcome", "verdict"):
        if rows[0]["outcome"] == "survived":
            failures = sum(row["failures"] for row in rows)
            what = "survived running out of memory" + (f" {failures:,} times, last" if failures > 1 else "")
            yield _finding(case, rows, "info", what, [], sql)


def _finding(case: Case, rows: list[Row], severity: str, what: str, remarks: list[str], sql: str) -> Finding:
    first = rows[0]
    keepers = [keeper for keeper in first["keepers"] or () if keeper["bytes"] >= first["allocated_bytes"] / 100]
    step = f" in step {first['step']}" if first["step"] else ""
    short = [f"It was short of at least {format_size(first['short_bytes'])}."] * bool(first["short_bytes"])
    remedy = remedy_for(case, first)
    labelled = [
        ("Asked by", _request(first)),
        *_sites.rows_under("For", filter(None, [_oom_particulars.request(first)])),
        *(() if first["verdict"] == "starved" else _live(first)),
        *_sites.rows_under("Kept by", map(_kept, keepers)),
        *remedy.pop("labelled", ()),
    ]
    return _sites.finding(
        rows,
        sql,
        "cached_bytes" if first["verdict"] == "starved" else "requested_bytes",
        "failure",
        kind="oom",
        severity=severity,
        title=f"{words.capitalised(words.whose(rows))} {what} on {_sites.place(rows)}{step}",
        details=[
            _asked(rows),
            explain(first),
            *short,
            *remarks,
        ],
        labelled=labelled,
        kept_by=keepers[0]["path"] if keepers else None,
        failed_ns=first["ts_ns"] if severity == "error" else None,
        caused_by=_CAUSES.get(first["verdict"], first["underlying_kind"]),
        **remedy,
    )


def _asked(rows: list[Row]) -> str:
    first, size = rows[0], format_size(rows[0]["requested_bytes"])
    if not first["requester"]:
        return f"{_sites.quoted(rows)} asked for {size}."
    wanted = f", which asked for {size}" if first["requested_bytes"] else ""
    return f"There was no room for {requester(first)}{wanted}, outside PyTorch's caching allocator."


def _on_host(evidence: Evidence) -> Finding:
    first, rows = evidence.rows[0], evidence.rows
    asked = "memory" if first["requested_bytes"] is None else format_size(first["requested_bytes"])
    details = [f"{_sites.quoted(rows)} asked for {asked}, and the operating system refused."]
    if first["allocated_bytes"] is not None and first["ram_bytes"] is not None:
        held, ram = format_size(first["allocated_bytes"]), format_size(first["ram_bytes"])
        details.append(f"Its CPU tensors took {held} of the {ram} that the host allows the job.")
    fix = "hold less in host memory, or raise the limit on it (the container's, or ulimit -v)"
    if (first["requested_bytes"] or 0) > (first["allocated_bytes"] or 0):
        fix = "check the shapes that reach this line, and compute it in chunks or on a smaller batch"
    return _sites.finding(
        rows,
        evidence.text,
        "requested_bytes",
        "top allocations on cpu at the end",
        kind="oom",
        severity="error",
        title=f"{words.capitalised(words.whose(rows))} ran out of host memory",
        details=details,
        labelled=[("Asked by", _sites.made_by(first)), *_live(first)],
        fix=fix,
        failed_ns=first["ts_ns"],
    )


def _kept(keeper: Row) -> str:
    return (
        f"{format_size(keeper['bytes'])} by {keeper['name'] if keeper['is_model_state'] else _keepers.describe(keeper)}"
    )


def _request(oom: Row) -> str:
    inside = [oom["module"] and f"module {oom['module']}", oom["phase"] != "other" and oom["phase"]]
    return ", ".join(filter(None, [_sites.made_by(oom), *inside]))


def _live(oom: Row) -> Iterator[tuple[str, str]]:
    def large(name: str) -> list[Row]:
        return [entry for entry in oom.get(name) or () if entry["bytes"] >= oom["allocated_bytes"] / 100]

    if any(entry["category"] != "unknown" for entry in large("categories")):
        yield "Live then", ", ".join(f"{each['category']} {format_size(each['bytes'])}" for each in large("categories"))
    if any(line["op"] is None for line in large("lines")) and large("ops"):
        yield "By op", ", ".join(f"{each['op']} {format_size(each['bytes'])}" for each in large("ops"))
    if any(line["op"] is None for line in large("lines")):
        parts = (f"{format_size(each['bytes'])} in {each['part']}" for each in large("parts"))
        yield from _sites.rows_under("By module", parts)
    yield from _sites.rows_under("Largest", map(_sites.holding, large("lines")))
    shapes = (f"{format_size(each['bytes'])} in {each['blocks']:,} of {each['form']}" for each in large("shapes"))
    yield from _sites.rows_under("By shape", shapes)
