"""The sides of a comparison of peaks. Each is a row of peak.sql or peak_by_gpu.sql, with a `label`."""

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.questions import scope
from memtrace_analysis.questions.answers import peak
from memtrace_analysis.questions.filters import SIDES
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout, words

_DEFAULT_ORDER = ("region", "phase", "step", "rank", "device")
_UNBOUNDED = {"min_bytes": None, "max_bytes": None, "limit": None}


def size(side: Row) -> int:
    return int(side["peak_allocated_bytes"])


def axis(inquiry: Inquiry) -> str:
    """What is compared: the kind of thing of which the question names two, or else one."""
    if local := inquiry.filters.pop("local_ranks", None):
        processes = scope.selected(inquiry, inquiry.rows("scope/processes"))
        ranks = {row["local_rank"]: row["rank"] for row in reversed(processes)}
        inquiry.filters["ranks"] = inquiry.parameters["ranks"] = [ranks[number] for number in local if number in ranks]
        inquiry.note("Local ranks were taken on the first node that has them.")
    named = max(_DEFAULT_ORDER, key=lambda kind: min(len(_asked(inquiry, kind)), 2))
    if "between" not in inquiry.filters and not _asked(inquiry, named):
        named = "rank" if len({row["rank"] for row in inquiry.rows("scope/processes")} - {None}) > 1 else "device"
    if inquiry.filters.setdefault("between", named) == "region":
        _complete_regions(inquiry)
    return str(inquiry.filters["between"])


def choose(inquiry: Inquiry, kind: str) -> tuple[Row, Row, list[Row]]:
    """The two sides to compare, and all that were asked about."""
    asked = _asked(inquiry, kind)
    found = _peaks(inquiry, kind, asked)
    missing = [value for value in asked if value not in found]
    sides = [found[value] for value in asked if value in found] if len(asked) > 1 else list(found.values())
    if len(sides) < 2 or (missing and len(asked) < 3):
        why = (
            f"{kind} {missing[0]} allocated nothing here" if missing else f"there is no second {kind} with allocations"
        )
        known = words.listed((side["label"] for side in found.values()), most=7)
        raise MemtraceError(
            f"There is nothing to compare: {why}. The trace has {known or 'none'}. "
            "Name two ranks, devices, steps or phases; for two runs use `memtrace diff`."
        )
    if len(asked) == 2:
        return sides[0], sides[1], sides
    ordered = sorted(sides, key=size)
    first = found[asked[0]] if len(asked) == 1 else ordered[-1]
    if kind == "step" and len(asked) == 1:
        near = [found[step] for step in (first["step"] - 1, first["step"] + 1) if step in found]
        inquiry.note(f"Only one step was named, so it is compared with {'one next to it' if near else 'another'}.")
        near = near or [side for side in sides if side is not first][:1]
        return first, near[0], sorted([first, *near], key=lambda side: side["step"])
    others = [side for side in ordered if side is not first]
    typical = others[(len(others) - 1) // 2]
    if len(others) > 1:
        inquiry.note(f"This compares {first['label']} with {typical['label']}, whose peak is the median of the others.")
    return first, typical, sides


def _asked(inquiry: Inquiry, kind: str) -> list[int | str]:
    return [value for value in inquiry.parameters[SIDES[kind]] or () if value != "cuda"]


def _complete_regions(inquiry: Inquiry) -> None:
    regions = inquiry.parameters["region"] or ["eval"]
    inquiry.parameters["region"] = regions = regions if len(regions) > 1 else list(dict.fromkeys([*regions, "train"]))
    inquiry.filters["region"] = ",".join(regions)


def _peaks(inquiry: Inquiry, kind: str, asked: list[int | str]) -> dict[int | str, Row]:
    """Every side that could be meant. If fewer than two were named, their filter must not hide the others."""
    if kind != "region" and len(asked) < 2:
        named = inquiry.filters.pop(SIDES[kind], None)
        scope.select(inquiry)
        inquiry.parameters[SIDES[kind]] = None
        inquiry.filters |= {SIDES[kind]: named} if named else {}
    peak.choose_spans(inquiry, kind)
    rows = sorted(inquiry.rows("peak", **_UNBOUNDED), key=size)
    if kind == "device":
        return _devices(inquiry, rows, asked)
    if kind != "rank" and len(set(map(layout.device_of, rows))) > 1:
        highest = max(rows, key=lambda row: (size(row), -row["process_id"]))
        where = f"{words.whose([highest])} on {highest['device']}"
        inquiry.note(f"This is {where}, which peaks highest. Name a rank or device for another.")
        rows = [row for row in rows if layout.device_of(row) == layout.device_of(highest)]
    prefix = f"{kind} " if kind in ("rank", "step") else ""
    by_value = {row[kind]: row | {"label": f"{prefix}{row[kind]}"} for row in rows if row[kind] is not None}
    return dict(sorted(by_value.items()))


def _devices(inquiry: Inquiry, rows: list[Row], asked: list[int | str]) -> dict[int | str, Row]:
    """A name stands for the fullest GPU that has it. GPUs that were not named go by their own number."""
    if inquiry.parameters["spans"] == "whole":
        rows = sorted([r for r in rows if r["gpu_id"] is None] + inquiry.rows("peak_by_gpu", **_UNBOUNDED), key=size)
    devices = inquiry.rows("scope/devices")
    found: dict[int | str, Row] = {}
    for name in asked:
        keys = scope.keys_of(str(name), devices)
        if matching := [row for row in rows if scope.device_key(row) in keys]:
            found[name] = matching[-1] | {"label": name}
            if len(matching) > 1:
                inquiry.note(f"{len(matching):,} devices are called {name}; the fullest is shown.")
    taken = {side["gpu_id"] for side in found.values()}
    is_unique = len({row["device"] for row in rows}) == len(rows)
    for row in sorted(rows, key=lambda row: row["gpu_id"] or 0):
        if len(asked) < 2 and row["gpu_id"] not in taken:
            label = row["device"] if is_unique else f"GPU {row.get('gpu_index', row['gpu_id'])} of {row['host']}"
            found[label] = row | {"label": label}
    return found
