"""A selection step by step: how much of it is allocated, held, freed and left for the next step."""

import itertools
from collections.abc import Iterator

from memtrace_analysis.questions.answers import describe
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout, words
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import format_ranks, format_size

_MAX_SCANNED = 4  # processes, unless some were named
_MAX_ROWS = 14
_FIGURES = ("start_bytes", "peak_bytes", "allocated_bytes", "freed_bytes")


def answer(inquiry: Inquiry) -> list[Section]:
    made = inquiry.rows("details/site_totals") or inquiry.rows("details/site_totals", module=None)
    everyone = list(dict.fromkeys(row["process_id"] for row in made))
    scanned = everyone if inquiry.parameters["process_ids"] is not None else everyone[:_MAX_SCANNED]
    if len(scanned) < len(everyone):
        inquiry.note(f"These are the {len(scanned)} processes that allocated the most of it. Name a rank for another.")
    query, section = "lifetime", _section
    if inquiry.group_by == "request":
        inquiry.refuse("steps", "min_step", "max_step", because="a request is not part of a step")
        query, section = "lifetime_by_request", _requests
    if not (devices := layout.by_device(inquiry.answer_with(query, process_ids=scanned))):
        inquiry.note(f"Nothing that matches was allocated in any {inquiry.group_by}.")
    return describe.each_device(inquiry, devices, section, lambda d: len(d["rows"]), lambda d: [_peak(d["rows"])])


def _peak(steps: list[Row]) -> int:
    return int(max(row["peak_bytes"] for row in steps))


def _section(device: Row) -> Section:
    shown = [row for row in device["rows"] if row["start_bytes"] is not None] or device["rows"]
    if len(shown) > _MAX_ROWS:  # then consecutive steps with the same figures share a row
        runs = [list(run) for _, run in itertools.groupby(shown, lambda row: [row[name] for name in _FIGURES])]
        shown = [run[0] | {"step": format_ranks(row["step"] for row in run)} for run in runs]
    levels: layout.Cells = {"at its start": "start_bytes", "most at once": "peak_bytes"}
    cells = layout.columns("step", levels, "allocations", "allocated_bytes", "freed_bytes")
    section = layout.table(f"{device['device']} of {words.whose([device])}", shown, cells, _MAX_ROWS)
    section.lines += _summary(device["rows"])
    return section


def _requests(device: Row) -> Section:
    rows = device["rows"]
    cells = layout.columns("request", {"at its start": "start_bytes", "most at once": "peak_bytes"})
    section = layout.table(f"{device['device']} of {words.whose([device])}", rows, cells, _MAX_ROWS)
    section.lines.append(f"A request is each pass through {device['first_module']} that is not a decode step.")
    if len(rows) < 3:
        section.lines.append(
            "Cannot tell whether memory goes back down: that takes three requests, as the first warms up."
        )
        return section
    first, second, last = (rows[index]["start_bytes"] for index in (0, 1, -1))
    used = _peak(rows[:1]) - first  # what is small beside this is the inputs, or a library's workspace
    if last - second > used / 100:
        verdict = f"does not go back down: it rose by {format_size((last - second) / (len(rows) - 2))} a request"
    elif second - first > used / 10:
        verdict = (
            f"goes back to {format_size(last)} each time, which is {format_size(second - first)} more than at first"
        )
    else:
        verdict = f"goes back down to {format_size(last)} each time"
    section.lines.append(f"Between requests, allocated memory {verdict}. The allocator keeps what is freed as cache.")
    return section


def _summary(steps: list[Row]) -> Iterator[str]:
    if later := [row for row in steps if row["step"] > 0 and row["start_bytes"] is not None]:
        low, high = (choose(row["start_bytes"] for row in later) for choose in (min, max))
        at = f"at the start of {'steps' if len(later) > 1 else 'step'} {format_ranks(row['step'] for row in later)}"
        if not high:
            yield f"It is freed between steps: none of it is live {at}."
        else:
            amount = format_size(high) if low == high else f"{format_size(low)} to {format_size(high)}"
            share = layout.share(high, _peak(steps))
            yield f"{amount} of it is carried over: that is live {at}, and is up to {share} of its peak."
    freed, in_backward = (sum(row[name] for row in steps) for name in ("freed_bytes", "backward_bytes"))
    if in_backward:
        yield f"The backward pass frees {layout.share(in_backward, freed)} of what is freed."
