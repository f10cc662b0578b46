"""Two modules, ops or dtypes side by side, at one instant."""

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.questions import instants
from memtrace_analysis.questions.answers import holdings
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import format_size

KINDS = ("module", "op", "dtype")


def answer(inquiry: Inquiry, kind: str) -> list[Section]:
    sides, narrowing = _sides(inquiry.parameters[kind] or [], kind)
    when = instants.look(inquiry)
    place = _fullest(inquiry)
    inquiry.parameters |= {kind: narrowing or None, "between": kind, "sides": sides, "a": sides[0], "b": sides[1]}
    held = dict.fromkeys(sides, 0) | {row["side"]: row["bytes"] for row in inquiry.rows("details/sides")}
    rows = inquiry.answer_with("compare_selections", keys=holdings.KEYS[inquiry.group_by])
    (larger, high), (smaller, low) = sorted(list(held.items())[:2], key=lambda side: -side[1])
    title = f"{larger} holds {format_size(high)} and {smaller} {format_size(low)}"
    section = holdings.differences(title, rows, sides[0], sides[1])
    ratio = f"{larger} takes {holdings.times(high, low)} {smaller}. " if low else ""
    shares = " and ".join(layout.share(size, place["allocated_bytes"]) for size in (high, low))
    section.lines.append(
        f"{ratio}They are {shares} of the {format_size(place['allocated_bytes'])} on {place['device']} of "
        f"{layout.whose([place])} {when}."
    )
    inquiry.notes += [f"Nothing of {side} is live then. Ask about it alone." for side, size in held.items() if not size]
    if len(sides) == 2:
        return [section]
    every = [{"side": side, "bytes": size} for side, size in held.items()]
    return [layout.table(f"What each {kind} holds", every, {kind: "side", "size": "bytes"}), section]


def _sides(named: list[str], kind: str) -> tuple[list[str], list[str]]:
    """In "attention and the MLP of layer 3" the layer narrows both, and in "the MLP of layers 0 and 3" the MLP does."""
    layers = [name for name in named if kind == "module" and name.startswith("layer ")]
    others = [name for name in named if name not in layers]
    sides, narrowing = (others, layers) if len(others) > 1 else (layers, others)
    if len(sides) < 2:
        raise MemtraceError(f"There is nothing to compare. Name two, as in --between {kind} --{kind} A,B.")
    return sides, narrowing


def _fullest(inquiry: Inquiry) -> Row:
    """Narrow the inquiry to the process and device where the sides hold the most."""
    chosen = inquiry.parameters["process_ids"]
    places = [row for row in inquiry.rows("details/totals") if chosen is None or row["process_id"] in chosen]
    if not places:
        raise MemtraceError("There is nothing to compare: nothing was allocated there and then.")
    place = max(places, key=lambda row: (row["selected_bytes"], row["allocated_bytes"] or 0))
    if sum(bool(row["selected_bytes"]) for row in places) > 1:
        inquiry.note("This is where they hold the most. Name a rank or a device for another.")
    inquiry.parameters["process_ids"] = [place["process_id"]]
    inquiry.parameters["places"] = [place["device"] if place["gpu_id"] is None else str(place["gpu_id"])]
    return place
