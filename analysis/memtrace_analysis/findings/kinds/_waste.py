"""The three kinds of waste share one query, and are reported if a replay of their fix lowers the peak enough."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from memtrace_analysis.engine.definitions import load
from memtrace_analysis.findings import Context, Evidence, Finding, Row, picked
from memtrace_analysis.findings.kinds import _waste_messages
from memtrace_analysis.text import words
from memtrace_analysis.whatif.changes.waste import without_waste

_LEAST_SAVING = 0.1  # of the peak
_LEAST_BYTES = 8 << 20  # less is not worth a change
_MAX_VARIABLES = 4  # in one fix
_MORE_SPECIFIC = (
    "leak", "gc_retained", "rpc_retained", "stale_checkpoint", "unused_graph", "unused_gradients", "unsharded_state",
)  # fmt: skip


class Saving(NamedTuple):
    rows: Sequence[Row]  # of one process and device: one fix, or several variables that matter only together
    saves: int


def find(context: Context, kind: str) -> Iterator[Finding]:
    """Ranks that run the same code share a finding, so only one of them is replayed."""
    if not context.has("_possible_waste"):
        return
    evidence = replace(Evidence.query(context, "waste"), kind=kind)
    settled: set[str] = set()
    for place in evidence.grouped("process_id", "device"):
        keys = {row["fix_key"] for row in place.rows} - settled
        settled |= keys
        if not any(row["kind"] == kind and row["fix_key"] in keys for row in place.rows):
            continue
        for saving in savings(context, place.rows):
            if saving.rows[0]["kind"] == kind and saving.rows[0]["fix_key"] in keys:
                yield _finding(evidence, saving)


def at_oom(context: Context, oom: Row) -> list[tuple[str, int]]:
    """Each fix, and the least that it saves."""
    rows = Evidence.query(context, "waste").rows if context.has("_possible_waste") else []
    own = [row for row in rows if row["oom_id"] == oom["oom_id"]]
    return [(_waste_messages.fix(saving.rows), saving.saves) for saving in savings(context, own)] if own else []


def savings(context: Context, rows: Sequence[Row]) -> list[Saving]:
    """Those that matter, largest first, for the rows of one process and device."""
    key = rows[0]["process_id"], rows[0]["device"]
    if key not in context.savings:
        context.savings[key] = list(_without_repeats(_replayed(context, rows)))
    return context.savings[key]


def _replayed(context: Context, rows: Sequence[Row]) -> Iterator[Saving]:
    place = {name: rows[0][name] for name in ("process_id", "device")}
    least = max(_LEAST_SAVING * rows[0]["peak_bytes"], _LEAST_BYTES)
    # A gradient or a cast can double what a fix saves.
    if 2 * sum(row["wasted_bytes"] for row in rows) < least or not (predictor := context.predictor(**place)):
        return
    history = predictor.history
    peak = history.peak_bytes()
    if peak < (1 - _LEAST_SAVING) * rows[0]["peak_bytes"]:
        for kind in {row["kind"] for row in rows}:
            context.unchecked[kind].append("the events around the peak are missing, so no fix can be replayed")
        return
    changes: dict[str, list[Row]] = {}

    def replay(chosen: Sequence[Row]) -> Saving:
        for key in {row["fix_key"] for row in chosen} - changes.keys():
            changes[key] = context.database.rows(load("findings/waste/changes"), fix_key=key, **place)
        fixed = without_waste(history, [change for row in chosen for change in changes[row["fix_key"]]])
        saves = peak - fixed.peak_bytes()
        # The same lines' other blocks may have other holders, unless they all go into one collection or graph.
        has_one_holder = chosen[0]["fix_key"].endswith("[*]") or chosen[0]["cause"] == "retained_graph"
        if chosen[0]["kind"] == "unused_at_peak" and not has_one_holder:
            saves = min(saves, sum(row["wasted_bytes"] for row in chosen))
        return Saving(chosen, saves)

    small = []
    for row in filter(_waste_messages.can_be_fixed, rows):
        if 2 * row["wasted_bytes"] >= least and (saving := replay([row])).saves >= least:
            yield saving
        elif row["cause"] == "variable":
            small.append(row)
    small = small[:_MAX_VARIABLES]
    if len(small) > 1 and sum(row["wasted_bytes"] for row in small) >= least:
        yield from (saving for saving in [replay(small)] if saving.saves >= least)


def _without_repeats(found: Iterator[Saving]) -> Iterator[Saving]:
    """A block can be both mostly unread and then unused. The fix that saves more is the one to make."""
    covered: set[int] = set()
    for saving in sorted(found, key=lambda saving: -saving.saves):
        blocks = {block for row in saving.rows for block in row["allocation_ids"] or ()}
        if not blocks or not blocks <= covered:
            yield saving
        covered |= blocks


def _finding(everything: Evidence, saving: Saving) -> Finding:
    rows, worst = list(saving.rows), saving.rows[0]
    alike = [row for row in everything.rows if row["fix_key"] == worst["fix_key"] and row is not worst]
    shared = replace(everything, rows=[worst, *alike])
    title, details, labels = _waste_messages.describe(rows, f"on {shared.devices} in {words.whose(shared.rows)}")
    return everything.narrowed(rows, "process_id", "device", "fix_key").finding(
        severity="info",
        title=title,
        details=details,
        labels=labels,
        ranks=words.ranks_of(shared.rows),
        subjects=replace(everything, rows=[*rows, *alike]).subjects,
        bytes=sum(row["wasted_bytes"] for row in rows),
        facts=picked(worst, "cause is_certain peak_bytes dtype block_bytes read_bytes source_bytes source_dtype")
        | {"shape": worst["shape"] and str(worst["shape"])},
        fix=_waste_messages.fix(rows),
        kept_by=", ".join(_waste_messages.keepers(rows)) or None,
        saves_bytes=saving.saves,
        peak_bytes=worst["peak_bytes"] if worst["oom_id"] is None else None,
        seen_ns=worst["oom_ns"],
        question=shared.on_rank("waste"),
        explained_by=_MORE_SPECIFIC,
    )
