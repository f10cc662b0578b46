"""A selection step by step: how much of it is made, held, freed and carried over."""

from collections import defaultdict
from collections.abc import Iterator

from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import format_ranks, format_size

_MOST_SCANNED = 4  # processes, unless some were named
_MOST_ROWS = 14


def answer(inquiry: Inquiry) -> list[Section]:
    makers = inquiry.rows("details/lifetime") or inquiry.rows("details/lifetime", module=None)
    everyone = list(dict.fromkeys(row["process_id"] for row in makers))
    scanned = everyone if inquiry.parameters["process_ids"] is not None else everyone[:_MOST_SCANNED]
    if len(scanned) < len(everyone):
        inquiry.note(f"These are the {len(scanned)} processes that allocated the most of it. Name a rank for another.")
    series = defaultdict(list)
    for row in inquiry.answer_with("lifetime", scanned=scanned):
        series[row["process_id"], row["device"]].append(row)
    if not series:
        inquiry.note("Nothing that matches was allocated at any time.")
    groups = layout.alike(list(series.values()), len, lambda steps: [max(row["peak_bytes"] for row in steps)])
    return [_section(group) for group in groups[: layout.MOST_SECTIONS]]


def _section(group: list[list[Row]]) -> Section:
    steps = group[0]
    cells: layout.Cells = {
        "step": lambda row: format_ranks(member["step"] for member in row["steps"]),
        "at its start": "start_bytes",
        "most at once": "peak_bytes",
        "allocations": "allocations",
        "made": "allocated_bytes",
        "freed": "freed_bytes",
    }
    title = f"{steps[0]['device']} of {layout.whose([other[0] for other in group])}"
    section = layout.table(
        title, _runs([row for row in steps if row["start_bytes"] is not None] or steps), cells, _MOST_ROWS
    )
    section.lines += _verdict(steps)
    return section


def _runs(steps: list[Row]) -> list[Row]:
    """Steps that follow one another with the same figures share a row, once there are many."""
    runs: list[Row] = []
    for row in steps:
        figures = [row[name] for name in ("start_bytes", "peak_bytes", "allocated_bytes", "freed_bytes")]
        if len(steps) > _MOST_ROWS and runs and runs[-1]["figures"] == figures:
            runs[-1]["steps"].append(row)
        else:
            runs.append(row | {"figures": figures, "steps": [row]})
    return runs


def _verdict(steps: list[Row]) -> Iterator[str]:
    later = [row for row in steps if row["step"] > 0 and row["start_bytes"] is not None]
    if later:
        low, high = (choose(row["start_bytes"] for row in later) for choose in (min, max))
        when = f"at the start of step{'s' * (len(later) > 1)} {format_ranks(row['step'] for row in later)}"
        if not high:
            yield f"It is freed between steps: none of it is live {when}."
        else:
            amount = format_size(high) if low == high else f"{format_size(low)} to {format_size(high)}"
            share = layout.share(high, max(row["peak_bytes"] for row in steps))
            yield f"{amount} of it is carried over: that is live {when}, and is up to {share} of its most."
    freed, in_backward = (sum(row[name] for row in steps) for name in ("freed_bytes", "backward_bytes"))
    if in_backward:
        yield f"Of what is freed, {layout.share(in_backward, freed)} goes during a backward pass."
