"""A keeper grows, or holds much for nothing. Without a census, a site's live memory keeps growing."""

from __future__ import annotations

from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding, Row, Subject
from memtrace_analysis.findings.kinds import _keepers, _sites
from memtrace_analysis.findings.kinds.fragmentation import SHARE_A_POOL
from memtrace_analysis.text import units, words
from memtrace_analysis.text.units import format_size
from memtrace_analysis.whatif.changes import cures

TOO_SLOW = "too_slow"  # the excuse of a real leak that cannot matter
_FAR_OFF_STEPS = 10**7
_FAR_OFF_SECONDS = 30 * 86_400
_BETTER_DESCRIPTIONS = ("rpc_retained", "unused_graph", "gc_retained")
_NOTHING = "nothing"
# By the `excuse` of `_judged_growth`: why the growth is not taken for a leak, and what could be done about it.
_EXCUSES = {
    "first_use": (
        "It is optimizer state or a library's workspace, which is made on first use and has a limit.",
        _NOTHING,
    ),
    "growing_model": ("It belongs to a model that gains layers.", _NOTHING),
    "one_for_each_model": (
        "It gains an entry for each model that the job builds.",
        "nothing, if they are all needed; else keep their scores, or save each to disk",
    ),
    "bounded": ("It is filling towards its limit, which fits.", "nothing; or lower its maxlen or maxsize"),
    "longer_batches": ("It only keeps pace with batches that get longer.", "nothing, if the longest batch fits"),
    "generation": ("It is the key-value cache of one generation.", "nothing, if the longest output fits"),
    "one_pass": ("It belongs to one long forward pass.", _NOTHING),
    "joined": (
        "They are results that were collected and then joined.",
        "nothing, if they all fit; else move each to the CPU, or reduce it, as it is made",
    ),
    "setting_up": ("It grew while a model or a dataset was being set up.", _NOTHING),
    "evaluation": (
        "It grew after training, as an evaluation's predictions do, and adds little to the job's peak.",
        "nothing, if they all fit; else move each to the CPU, or reduce it, as it is made",
    ),
    "few_rises": ("It rose too few times to tell a leak from warm-up.", "record a longer run"),
}


def find(case: Case) -> Iterator[Finding]:
    if case.has("_growth"):
        yield from (_growing(case, *group) for group in case.evidence("leak").grouped("file", "line"))
        yield from (
            _excused(case, *group) for group in case.evidence("leak", "excused").grouped("excuse", "file", "line")
        )
    if case.has("_raw_censuses") and case.has("_raw_keepers WHERE via IN ('view', 'graph', 'traceback', 'cycle')"):
        yield from (_wasting(*group) for group in case.evidence("leak", "waste").grouped("file", "line"))


def _growing(case: Case, rows: list[Row], sql: str) -> Finding:
    worst, keepers = rows[0], rows[0]["keepers"] or []
    first, *others = worst["lines"]
    lines = [first, *(line for line in others if line["bytes"] >= worst["growth_bytes"] / 100)]
    labelled = [
        *_sites.rows_under("Kept by", map(_keepers.describe, keepers)),
        *_sites.rows_under("Made at", map(_sites.holding, lines)),
    ]
    title = f"{_sites.subject_and_verb(rows, 'leaks', 'leak')} {_pace(worst)} on {_sites.place(rows)}"
    if keepers:
        pace = "" if _pace(worst) == "memory" else f" by {_pace(worst)}"
        title = f"{_keeps(rows, keepers[0], 'held_bytes')}, and grows{pace}"
    matters = any(row["could_fill"] or row["pools"] or _keeps_graphs_on_host(row) for row in rows)
    # A graph's nodes are host memory, wherever its tensors are.
    on_host = [Subject(row["process_id"], "cpu") for row in rows if _keeps_graphs_on_host(row)]
    return _sites.finding(
        rows,
        sql,
        "growth_bytes",
        "leaks",
        kind="leak",
        severity="warning" if matters else "info",
        excuse=None if matters else TOO_SLOW,
        title=title,
        details=list(_details(case, rows)),
        labelled=labelled,
        fix=_fix(worst),
        cure=None if worst["pools"] or first["grows"] == "size" else cures.let_go,
        kept_by=keepers[0]["path"] if keepers else None,
        subjects=_sites.subjects_of(rows) + on_host,
        explained_by=("rpc_retained",),
    )


def _wasting(rows: list[Row], sql: str) -> Finding:
    worst, keeper = rows[0], rows[0]["keeper"]
    wasted, peak = format_size(worst["wasted_bytes"]), format_size(worst["peak_bytes"])
    what = {"view": "lies outside its views", "traceback": "belongs to a call that failed", "cycle": "is garbage"}
    return _sites.finding(
        rows,
        sql,
        "held_bytes",
        "what keeps memory alive",
        kind="leak",
        severity="warning",
        title=_keeps(rows, keeper, "held_bytes"),
        details=[
            f"Of a peak of {peak}, {wasted} {what.get(keeper['via'], 'is saved for a backward that never comes')}."
        ],
        labelled=[("Kept by", _keepers.describe(keeper)), ("Made at", _sites.made_by(worst))],
        fix=_keepers.cure(keeper),
        cure=cures.let_go,
        kept_by=keeper["path"],
        explained_by=_BETTER_DESCRIPTIONS,
    )


def _excused(case: Case, rows: list[Row], sql: str) -> Finding:
    worst, keeper = rows[0], rows[0]["keeper"]
    why, fix = _EXCUSES[worst["excuse"]]
    what = _keepers.name(keeper) if keeper else f"Memory from {_sites.made_by(worst)}"
    verdict = "which is not a leak"
    if worst["excuse"] == "few_rises":
        verdict = "which may be a leak"
        case.cannot_check("leak", "some memory grew, but too few times to judge")
    return _sites.finding(
        rows,
        sql,
        "grown_bytes",
        "what keeps memory alive" if keeper else "top allocations",
        kind="leak",
        severity="info",
        excuse=worst["excuse"],
        title=f"{what} grew by {_sites.amount_on(rows, 'grown_bytes')} in {words.whose(rows)}, {verdict}",
        details=[why],
        labelled=[("Kept by", _keepers.describe(keeper)), ("Made at", _sites.made_by(worst))] if keeper else [],
        fix=fix,
        kept_by=keeper and keeper["path"],
        explained_by=_BETTER_DESCRIPTIONS,
    )


def _keeps(rows: list[Row], keeper: Row, column: str) -> str:
    return f"{_keepers.name(keeper)} keeps {_sites.amount_on(rows, column)} in {words.whose(rows)}"


def _keeps_graphs_on_host(leak: Row) -> bool:
    return bool(leak["heap_growth_bytes"]) and any(line["builds_graph"] for line in leak["lines"])


def _pace(leak: Row) -> str:
    if leak["bytes_per_step"] is not None:
        return f"{format_size(leak['bytes_per_step'])} a step"
    if leak["bytes_per_entry"] is not None:
        return f"{format_size(leak['bytes_per_entry'])} an entry"
    return "memory" if leak["bytes_per_second"] is None else f"{format_size(leak['bytes_per_second'])} a second"


def _details(case: Case, rows: list[Row]) -> Iterator[str]:
    leak = rows[0]
    blocks = f" and {units.count(leak['growth_blocks'], 'block')}" if leak["growth_blocks"] else ""
    span = "" if leak["bytes_per_step"] is None else f" from step {leak['first_step']} to step {leak['last_step']}"
    growth = format_size(leak["growth_bytes"])
    yield f"{_sites.quoted(rows)} grew by {growth}{blocks}{span}, with no sign of levelling off."
    if leak["pools"]:
        pooled = format_size(leak["pool_bytes"])
        yield f"It also has {leak['pools']:,} private pools, such as CUDA graphs', of {pooled} in all."
    elif _keeps_graphs_on_host(leak):
        yield f"Host memory grew by {format_size(leak['heap_growth_bytes'])} too, as it does when graphs are kept."
    elif not any(row["could_fill"] for row in rows):
        yield "That is too slow to fill the memory in any plausible run."
    elif outlook := _outlook(leak):
        yield outlook
    if not leak["keepers"]:
        yield "What keeps them is unknown, since no census saw them; the line that allocates a tensor need not keep it."
        collector = case.facts(leak["process_id"]).get("gc")
        if isinstance(collector, dict) and collector.get("enabled") is False:
            yield "The cycle collector is disabled, so a reference cycle would be enough to keep them."


def _outlook(leak: Row) -> str | None:
    steps, seconds = leak["steps_left"], leak["seconds_left"]
    memory = "the GPU" if leak["device"].startswith("cuda") else "host memory"
    if steps is not None:
        if steps > _FAR_OFF_STEPS:
            return None
        return f"At this pace {memory} is full " + (
            f"in about {units.count(steps, 'more step')}." if steps else "within a step."
        )
    if seconds is None or seconds > _FAR_OFF_SECONDS:
        return None
    return f"At this pace {memory} is full in about {units.format_duration(seconds * 1e9)}."


def _fix(leak: Row) -> str:
    top = leak["lines"][0]
    if leak["pools"]:
        return SHARE_A_POOL
    if top["grows"] == "size":
        tensor = _keepers.name(leak["keepers"][0]) if leak["keepers"] else "this tensor"
        return (
            f"{tensor} is replaced by a longer one again and again: keep only its recent part, or reduce it as you go"
        )
    if leak["keepers"]:
        return _keepers.cure(leak["keepers"][0])
    return (
        "find what collects these tensors and bound it, or keep .item() of a loss; a native recording, with a call of"
        " torch_memtrace.census() inside the loop, names it"
    )
