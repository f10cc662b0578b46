"""When to look: at the peak, the end or the failure, or at the highest point of some steps or seconds."""

from typing import Any

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.questions.filters import PHASES
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text.units import format_ranks

_STEPS = ("steps", "min_step", "max_step")
_TIMES = ("since_seconds", "until_seconds")
_TWO_TIMES = "the question already says when to look"


def resolve(inquiry: Inquiry) -> None:
    """Make steps that count from the last, and seconds, absolute. `spans` says which of those limit the question."""
    filters, parameters = inquiry.filters, inquiry.parameters
    parameters |= {"since_ns": None, "until_ns": None, "oom_id": None}
    parameters |= {"gpu_moment": "gpu_peak", "host_moment": "peak", "spans": "whole"}
    if filters.keys() & _TIMES or (inquiry.name == "timeline" and filters.get("at") == "failure"):
        parameters["spans"] = "times"
        _resolve_times(inquiry)
    if filters.keys() & _STEPS:
        parameters["spans"] = "steps"
        _resolve_steps(inquiry)


def _resolve_steps(inquiry: Inquiry) -> None:
    (extent,) = inquiry.rows("scope/steps")
    first, last = extent["first_step"], extent["last_step"]
    if last is None:
        inquiry.note("The trace records no steps.")
        return
    finished = max(extent["finished_steps"] or last + 1, 1)  # what follows the last optimizer step is not a step

    def absolute(step: int) -> int:
        return max(finished + step, 0) if step < 0 else step

    for name in inquiry.filters.keys() & _STEPS:
        value = inquiry.filters[name]
        inquiry.filters[name] = inquiry.parameters[name] = (
            [*map(absolute, value)] if name == "steps" else absolute(value)
        )
    asked: list[Any] = [*inquiry.filters.get("steps", ()), inquiry.filters.get("min_step", first)]
    if beyond := format_ranks(step for step in asked if step > last):
        inquiry.note(f"The trace has no step {beyond}. Its steps are {first} to {min(last, finished - 1)}.")


def _resolve_times(inquiry: Inquiry) -> None:
    (extent,) = inquiry.rows("scope/times")
    if extent["start_ns"] is None:
        raise MemtraceError("This trace has no timestamps, so it cannot be filtered by seconds. Ask without them.")
    end, inquiry.parameters["origin_ns"] = extent["end_ns"], extent["start_ns"]
    if inquiry.filters.get("at") == "failure":
        failure = first_oom(inquiry)
        inquiry.parameters["until_ns"] = end = (failure["ts_ns"] if failure else None) or end
    for name in ("since", "until"):
        if (seconds := inquiry.filters.get(f"{name}_seconds")) is not None:
            inquiry.parameters[f"{name}_ns"] = (end if seconds < 0 else extent["start_ns"]) + round(seconds * 1e9)
    if (inquiry.parameters["since_ns"] or 0) > extent["end_ns"]:
        inquiry.note(f"The trace ends after {clock(extent['end_ns'] - extent['start_ns'])}.")


def clock(elapsed_ns: int) -> str:
    """In seconds, as the page's timeline and the filters have it."""
    return f"{elapsed_ns / 1e9:.4f}".rstrip("0").rstrip(".") + " s"


def first_oom(inquiry: Inquiry) -> Row | None:
    """The failed allocation that a question about "the failure" means."""
    found = inquiry.rows("scope/failure")
    if not found:
        inquiry.note("No allocation failed here, so the end of the trace is used instead of a failure.")
    return found[0] if found else None


def look(inquiry: Inquiry) -> str:
    """Choose the point in time at which later queries list the live blocks, and return it in words."""
    if "after" in inquiry.filters:
        return _look_after(inquiry)
    if phase := inquiry.filters.get("during"):
        inquiry.refuse("at", *_TIMES, because=_TWO_TIMES)
        inquiry.look_at("instants", spans="phases", phase=[phase], point="peak")
        return f"at the highest point of the {phase} phase{_window(inquiry)}"
    at, since = inquiry.filters.get("at"), inquiry.parameters["since_ns"]
    if since is not None and since == inquiry.parameters["until_ns"]:
        inquiry.refuse(*_STEPS, because=_TWO_TIMES)
        inquiry.look_at("details/at_time")
        return f"at {clock(since - inquiry.parameters['origin_ns'])}"
    if at == "failure" and not inquiry.filters.keys() & _TIMES and (oom := first_oom(inquiry)):
        inquiry.parameters |= {"gpu_moment": "oom", "host_moment": "oom", "oom_id": oom["oom_id"]}
        return "at the failed allocation"
    if window := _window(inquiry):
        inquiry.look_at("instants", point="end" if at == "end" else "peak")
        return f"at the end{window}" if at == "end" else f"at the highest point{window}"
    if at in ("end", "failure"):
        inquiry.parameters |= {"gpu_moment": "end", "host_moment": "end"}
        return "at the end"
    return "at its peak"


def _look_after(inquiry: Inquiry) -> str:
    inquiry.refuse("at", "during", *_TIMES, because=_TWO_TIMES)
    after = inquiry.filters["after"]
    name, parameters = "after", {}
    if after in PHASES:
        name, parameters = "instants", {"spans": "phases", "phase": [after], "point": "end of the highest"}
    else:
        inquiry.refuse(*_STEPS, because=f"{after} is not part of a step")
    if not inquiry.rows(name, **parameters):
        raise MemtraceError(f"Nothing was allocated in {after} there, so the trace does not show when that ended.")
    inquiry.look_at(name, **parameters)
    if after in PHASES:
        return f"at the last allocation of the {after} phase{_window(inquiry) or ' of the step where it goes highest'}"
    return "before the first forward pass" if after == "setup" else f"after {after} returned"


def _window(inquiry: Inquiry) -> str:
    if len(steps := inquiry.filters.get("steps", ())) == 1:
        return f" of step {steps[0]}"
    return {"steps": " of those steps", "times": " of that time range"}.get(inquiry.parameters["spans"], "")
