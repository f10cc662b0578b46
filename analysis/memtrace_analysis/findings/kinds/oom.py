"""An allocation failed: what was requested, what was live, and why there was not enough memory."""

from dataclasses import replace
from typing import Any

from memtrace_analysis.findings import Context, Evidence, Finding, Row, entries, oom_step, picked, rule
from memtrace_analysis.findings.evidence import Labels
from memtrace_analysis.findings.finding import as_options
from memtrace_analysis.findings.kinds import _keepers, _oom_fixes
from memtrace_analysis.findings.oom_verdicts import explain, requester
from memtrace_analysis.text import words
from memtrace_analysis.text.units import count, format_size
from memtrace_analysis.whatif import advice, shapes

_LINE = "op file line bytes blocks"
_SEARCH = "use a smaller batch; with {} for it in the command, `memtrace dry-run --largest 1..N` finds the largest"
_FACTS = """verdict step phase module op dtype shape inputs requester requested_bytes short_bytes allocated_bytes
cached_bytes deferred_bytes device_free_bytes total_bytes limit_bytes outside_bytes unmapped_bytes peer_bytes
peer_cached_bytes stray_bytes foreign_bytes unexplained_bytes earlier_peak_bytes peer_ranks stray_ranks"""
_CAUSES = {"strays": "stray_context", "misplaced": "stray_context", "outside": "outside_allocator"}


def find(context: Context) -> list[Finding]:
    failures = [*_not_survived(context), *_on_host(context)]
    if context.run.simulated.get("unlimited"):
        failures += _over_capacity(context)
    failures.sort(key=lambda finding: (finding.severity != "error", finding.failed_ns or 0))
    return [*_survived(context), *failures[:1]]


@rule("oom", only_if=["_raw_ooms"])
def _not_survived(evidence: Evidence, _: Row) -> Finding | None:
    rows = [row for outcome in ("fatal", "unknown") for row in evidence.rows if row["outcome"] == outcome]
    rows = oom_step.settled(evidence.context, rows)
    if not rows:
        return None
    first = rows[0]
    # Ranks that do the same work fail together, and which of them is first means nothing.
    alike = [row for row in rows if all(row[key] == first[key] for key in ("file", "line", "verdict"))]
    later = [row for row in rows if row["process_id"] not in {member["process_id"] for member in alike}]
    notes = [f"Afterwards {words.whose(later)} ran out of memory too."] if later else []
    if first["outcome"] == "unknown":
        notes.append("The trace ends there, without showing whether the job survived.")
    # A snapshot never says how its job ended, but one that stops at an OOM was taken because of it.
    severity = "error" if first["outcome"] == "fatal" or evidence.context.run.imported else "warning"
    return _finding(replace(evidence.narrowed(rows, "oom_id"), rows=alike), severity, "ran out of memory", notes)


@rule("oom", "outcome", "verdict", only_if=["_raw_ooms"])
def _survived(evidence: Evidence, first: Row) -> Finding | None:
    if first["outcome"] != "survived":
        return None
    failures = sum(row["failures"] for row in evidence.rows)
    times = f" {failures:,} times, most recently" if failures > 1 else ""
    evidence = replace(evidence, rows=oom_step.settled(evidence.context, evidence.rows))
    return _finding(evidence, "info", f"survived running out of memory{times}", [])


def _finding(evidence: Evidence, severity: str, what: str, notes: list[str]) -> Finding:
    oom, size = evidence.rows[0], evidence.size("requested_bytes")
    request = f"{evidence.it} tried to allocate {_requested(oom)}."
    if oom["requester"]:
        wanted = f", which asked for {size}" if oom["requested_bytes"] else ""
        request = f"There was not enough free memory for {requester(oom)}{wanted}, outside PyTorch's caching allocator."
    if oom["short_bytes"]:
        notes = [f"It needed at least {evidence.size('short_bytes')} more.", *notes]
    step = f" in step {oom['step']}" if oom["step"] else ""
    module = f", in module {oom['module']}" if oom["module"] else ""
    phase = "" if oom["phase"] in (None, "other") else f", during {oom['phase']}"
    keepers, fix = _large(oom, "keepers"), _oom_fixes.choose(evidence.context, oom)
    return evidence.finding(
        severity=severity,
        title=f"{words.subject(evidence.rows)} {what} on {evidence.devices}{step}",
        details=[request, explain(oom), *notes],
        labels={
            "Failed in": words.call_site(oom) + module + phase,
            "Allocating": _shapes(oom),
            **({} if oom["verdict"] == "starved" else _live(oom)),
            "Kept by": map(_kept, keepers),
            **fix.pop("labels", {}),
        },
        bytes=oom["cached_bytes"] if oom["verdict"] == "starved" else oom["requested_bytes"],
        facts=evidence.facts(
            _FACTS,
            failures=sum(row["failures"] for row in evidence.rows),
            keepers=list(map(_keepers.facts, keepers)),
            **_live_facts(oom),
            **fix.pop("facts", {}),
        ),
        kept_by=keepers[0]["path"] if keepers else None,
        question=evidence.on_rank("failure"),
        seen_ns=oom["ts_ns"],
        failed_ns=oom["ts_ns"] if severity == "error" else None,
        caused_by=_CAUSES.get(oom["verdict"], oom["underlying_kind"]),
        **fix,
    )


@rule("oom/over_capacity")
def _over_capacity(evidence: Evidence, worst: Row) -> Finding:
    predictor = evidence.context.predictor(worst["process_id"], worst["device"])
    options = [
        *[each for each in (advice.options(predictor) if predictor else ()) if each.changes][:3],
        advice.Advice(_SEARCH),
    ]
    return evidence.finding(
        severity="error",
        title=f"{words.subject(evidence.rows)} would run out of memory on {evidence.devices}",
        details=[
            f"{evidence.it} has {evidence.size('peak_allocated_bytes')} in tensors at the peak, and"
            f" {evidence.size('peak_reserved_bytes')} with PyTorch's cache.",
            f"It can use {evidence.size('usable_bytes')}.",
        ],
        labels={"Peak at": words.call_site(worst)},
        bytes=worst["peak_allocated_bytes"],
        question=evidence.on_rank("peak memory"),
        facts=evidence.facts("peak_allocated_bytes peak_reserved_bytes usable_bytes"),
        **as_options(options),
        offers_other_fixes=True,
    )


@rule("oom/on_host", only_if=["_host_ooms"])
def _on_host(evidence: Evidence, first: Row) -> Finding:
    details = [f"{evidence.it} tried to allocate {_requested(first)}, and the operating system refused."]
    if first["allocated_bytes"] is not None and first["ram_bytes"] is not None:
        held, ram = evidence.size("allocated_bytes"), evidence.size("ram_bytes")
        details.append(f"Its CPU tensors took {held} of the {ram} that the host allows the job.")
    fix = "use less host memory, or raise the limit on it (the container's, or ulimit -v)"
    return evidence.finding(
        severity="error",
        title=f"{words.subject(evidence.rows)} ran out of host memory",
        details=details,
        labels={"Failed in": words.call_site(first), **_live(first)},
        bytes=first["requested_bytes"],
        facts=evidence.facts("requested_bytes allocated_bytes ram_bytes", **_live_facts(first)),
        fix=_oom_fixes.CHECK_SHAPES if (first["requested_bytes"] or 0) > (first["allocated_bytes"] or 0) else fix,
        question=evidence.on_rank("top allocations on cpu at the end"),
        failed_ns=first["ts_ns"],
    )


def _requested(oom: Row) -> str:
    return "memory" if oom["requested_bytes"] is None else format_size(oom["requested_bytes"])


def _shapes(oom: Row) -> str | None:
    """Such as `float32[4096, 4096], computed from float32[4096, 1], float32[4096]`."""
    result = f"{oom['dtype'] or ''}{oom['shape']}" if oom["shape"] else None
    if not oom["inputs"]:
        return result
    if not (oom["shape"] and oom["dtype"]):
        result = shapes.result_of(oom["inputs"], oom["shape"], oom["requested_bytes"]) or result
    return f"{result or 'a tensor'}, computed from {oom['inputs']}"


def _kept(keeper: Row) -> str:
    name = keeper["name"] if keeper["is_model_state"] else _keepers.describe(keeper)
    return f"{format_size(keeper['bytes'])} in {name}"


def _large(oom: Row, column: str) -> list[Row]:
    return [entry for entry in oom.get(column) or () if entry["bytes"] >= oom["allocated_bytes"] / 100]


def _live_facts(oom: Row) -> dict[str, Any]:
    by_name = {column: entries(_large(oom, column), "name bytes") for column in ("categories", "ops", "parts")}
    return by_name | {
        "lines": entries(_large(oom, "lines"), _LINE),
        "new_line": picked(oom["new_line"], _LINE) if oom.get("new_line") else None,
        "shapes": entries(_large(oom, "shapes"), "name bytes blocks"),
    }


def _live(oom: Row) -> Labels:
    def amounts(column: str) -> str:
        return ", ".join(f"{each['name']} {format_size(each['bytes'])}" for each in _large(oom, column))

    labels: dict[str, str | list[str]] = {}
    if any(each["name"] != "unknown" for each in _large(oom, "categories")):
        labels["Live tensors"] = amounts("categories")
    if any(line["op"] is None for line in _large(oom, "lines")):  # a line that runs many ops says little
        labels["By op"] = amounts("ops")
        labels["By module"] = [f"{format_size(each['bytes'])} in {each['name']}" for each in _large(oom, "parts")]
    labels["By line"] = list(map(words.allocations, _large(oom, "lines")))
    labels["By shape"] = [
        f"{format_size(each['bytes'])} in {count(each['blocks'], 'block')} of {each['name']}"
        for each in _large(oom, "shapes")
    ]
    return labels
