"""The things that a comparison is between, each with its peak."""

from dataclasses import dataclass

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.questions import names, scope
from memtrace_analysis.questions.answers import peak
from memtrace_analysis.questions.filters import SIDES
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row

_DEFAULT_ORDER = ("region", "phase", "step", "rank", "device")


@dataclass(frozen=True)
class Side:
    label: str
    peak: Row  # a row of peak.sql, or of peak_by_gpu.sql

    @property
    def bytes(self) -> int:
        return int(self.peak["peak_allocated_bytes"])


def axis(inquiry: Inquiry) -> str:
    """What is compared: that of which two were named, else that of which one was."""
    if local := inquiry.filters.get("local_ranks"):
        ranks = {
            row["local_rank"]: row["rank"]
            for row in reversed(inquiry.rows("scope/processes"))
            if row["process_id"] in inquiry.parameters["process_ids"]
        }
        inquiry.filters["ranks"] = inquiry.parameters["ranks"] = [ranks[number] for number in local if number in ranks]
        del inquiry.filters["local_ranks"]
        inquiry.note("Local ranks were taken on the first node that has them.")
    named = {kind: len(_asked(inquiry, kind)) for kind in _DEFAULT_ORDER}
    kind = inquiry.filters.get("between") or max(_DEFAULT_ORDER, key=lambda kind: min(named[kind], 2))
    if "between" not in inquiry.filters and not named[kind]:
        kind = "rank" if len({row["rank"] for row in inquiry.rows("scope/processes")} - {None}) > 1 else "device"
    inquiry.filters["between"] = kind
    if kind == "region":
        _require_regions(inquiry)
    return str(inquiry.filters["between"])


def choose(inquiry: Inquiry, kind: str) -> tuple[Side, Side, list[Side]]:
    """The two to set side by side, and all that were asked about."""
    asked = _asked(inquiry, kind)
    found = _peaks(inquiry, kind, asked)
    missing = [value for value in asked if value not in found]
    sides = [found[value] for value in asked if value in found] if len(asked) > 1 else list(found.values())
    if len(sides) < 2 or (missing and len(asked) < 3):
        lacking = (
            f"{kind} {missing[0]} allocated nothing here" if missing else f"there is no second {kind} with allocations"
        )
        there = ", ".join(side.label for side in list(found.values())[:6]) + ", ..." * (len(found) > 6)
        raise MemtraceError(
            f"There is nothing to compare: {lacking}. The trace has {there or 'none'}. "
            "Name two ranks, devices, steps or phases; for two runs use `memtrace diff`."
        )
    if len(asked) == 2:
        return sides[0], sides[1], sides
    ordered = sorted(sides, key=lambda side: side.bytes)
    first = found[asked[0]] if len(asked) == 1 else ordered[-1]
    if kind == "step" and len(asked) == 1:
        near = [found[step] for step in (int(asked[0]) - 1, int(asked[0]) + 1) if step in found]
        inquiry.note(f"Only one step was named, so it is set against {'a neighbour' if near else 'another'}.")
        near = near or [side for side in sides if side is not first][:1]
        return first, near[0], sorted([first, *near], key=lambda side: side.peak["step"])
    others = [side for side in ordered if side is not first]
    typical = others[(len(others) - 1) // 2]
    if len(others) > 1:
        inquiry.note(f"Set {first.label} against {typical.label}, whose peak is the median of the others.")
    return first, typical, sides


def _asked(inquiry: Inquiry, kind: str) -> list[int | str]:
    return [value for value in inquiry.parameters[SIDES[kind]] or () if value != "cuda"]


def _require_regions(inquiry: Inquiry) -> None:
    regions = inquiry.parameters["region"] or ["eval"]
    inquiry.parameters["region"] = regions = regions if len(regions) > 1 else list(dict.fromkeys([*regions, "train"]))
    inquiry.filters["region"] = ",".join(regions)
    if unmarked := names.unmarked_regions(inquiry):
        raise MemtraceError(
            f'{names.how_to_mark(unmarked[0])} This trace can answer "compare phases" and "peak per step".'
        )


def _peaks(inquiry: Inquiry, kind: str, asked: list[int | str]) -> dict[int | str, Side]:
    """Every side that could be meant. The filter of the axis selects sides, so it selects no rows."""
    if kind != "region" and len(asked) < 2:
        named = inquiry.filters.pop(SIDES[kind], None)
        scope.select(inquiry)
        inquiry.parameters[SIDES[kind]] = None
        inquiry.filters |= {SIDES[kind]: named} if named else {}
    peak.choose_spans(inquiry, by_phase=kind == "phase", by_step=kind == "step")
    unbounded = {"min_bytes": None, "max_bytes": None, "limit": None}
    rows = sorted(inquiry.rows(peak.query(inquiry), **unbounded), key=lambda row: row["peak_allocated_bytes"])
    if kind == "rank":
        return dict(
            sorted({row["rank"]: Side(f"rank {row['rank']}", row) for row in rows if row["rank"] is not None}.items())
        )
    if kind == "device":
        if inquiry.parameters["spans"] == "whole":
            rows = [row for row in rows if row["gpu_id"] is None] + inquiry.rows("peak_by_gpu", **unbounded)
        return _devices(inquiry, rows, asked)
    return _within_one_process(inquiry, kind, rows)


def _devices(inquiry: Inquiry, rows: list[Row], asked: list[int | str]) -> dict[int | str, Side]:
    """A name stands for the fullest GPU that has it. GPUs that were not named go by their own number."""
    everywhere = inquiry.rows("scope/devices")
    rows = sorted(rows, key=lambda row: row["peak_allocated_bytes"])
    found: dict[int | str, Side] = {}
    for name in asked:
        places = scope.places_of(str(name), everywhere)
        if matching := [
            row for row in rows if str(row["device"] if row["gpu_id"] is None else row["gpu_id"]) in places
        ]:
            found[name] = Side(str(name), matching[-1])
            if len(matching) > 1:
                inquiry.note(f"{len(matching):,} devices are called {name}; the fullest stands for them.")
    taken = {side.peak["gpu_id"] for side in found.values()}
    is_unique = len({row["device"] for row in rows}) == len(rows)
    for row in sorted(rows, key=lambda row: row["gpu_id"] or 0) if len(asked) < 2 else ():
        if row["gpu_id"] not in taken:
            label = row["device"] if is_unique else f"GPU {row.get('gpu_index', row['gpu_id'])} of {row['host']}"
            found[label] = Side(label, row)
    return found


def _within_one_process(inquiry: Inquiry, kind: str, rows: list[Row]) -> dict[int | str, Side]:
    places = {(row["process_id"], row["device"]) for row in rows}
    if len(places) > 1:
        highest = max(rows, key=lambda row: (row["peak_allocated_bytes"], -row["process_id"]))
        inquiry.note(
            f"This is rank {highest['rank']} on {highest['device']}, which peaks highest. Name a rank or "
            "device for another."
        )
        rows = [row for row in rows if (row["process_id"], row["device"]) == (highest["process_id"], highest["device"])]
    prefix = "step " if kind == "step" else ""
    by_value = {row[kind]: Side(f"{prefix}{row[kind]}", row) for row in rows if row[kind] is not None}
    return dict(sorted(by_value.items()))
