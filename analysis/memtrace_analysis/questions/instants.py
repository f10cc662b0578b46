"""When to look: at the peak, the end or the failure, or at the highest point of some steps or seconds."""

from typing import Any

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.questions.filters import PHASES
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text.units import format_ranks

_STEPS = ("steps", "min_step", "max_step")
_TIMES = ("since_seconds", "until_seconds")


def has_steps(inquiry: Inquiry) -> bool:
    return any(name in inquiry.filters for name in _STEPS)


def has_window(inquiry: Inquiry) -> bool:
    return has_steps(inquiry) or any(name in inquiry.filters for name in _TIMES)


def resolve(inquiry: Inquiry) -> None:
    """Make steps that count from the last, and seconds, absolute."""
    inquiry.parameters |= {"since_ns": None, "until_ns": None, "oom_id": None}
    inquiry.parameters |= {"gpu_moment": "gpu_peak", "host_moment": "peak"}
    inquiry.parameters["spans"] = "steps" if has_steps(inquiry) else "times"
    if has_steps(inquiry):
        _resolve_steps(inquiry)
    if any(name in inquiry.filters for name in _TIMES) or (inquiry.name, inquiry.filters.get("at")) == (
        "timeline",
        "failure",
    ):
        _resolve_times(inquiry)


def _resolve_steps(inquiry: Inquiry) -> None:
    (extent,) = inquiry.rows("scope/steps")
    first, last = extent["first_step"], extent["last_step"]
    if last is None:
        inquiry.note("The trace records no steps.")
        return
    finished = max(extent["finished_steps"] or last + 1, 1)  # what follows the last optimizer step is not a step

    def absolute(step: int) -> int:
        return max(finished + step, 0) if step < 0 else step

    for name in _STEPS:
        if (value := inquiry.filters.get(name)) is not None:
            resolved = [absolute(step) for step in value] if name == "steps" else absolute(value)
            inquiry.filters[name] = inquiry.parameters[name] = resolved
    asked: list[Any] = [*inquiry.filters.get("steps", ()), inquiry.filters.get("min_step", first)]
    if beyond := [step for step in asked if step > last]:
        inquiry.note(
            f"The trace has no step {format_ranks(beyond)}. Its steps are {first} to {min(last, finished - 1)}."
        )


def _resolve_times(inquiry: Inquiry) -> None:
    (extent,) = inquiry.rows("scope/times")
    if extent["start_ns"] is None:
        raise MemtraceError("This trace has no times, so it cannot be cut by seconds. Ask without them.")
    end = extent["end_ns"]
    if inquiry.filters.get("at") == "failure":
        failure = first_oom(inquiry)
        inquiry.parameters["until_ns"] = end = (failure["ts_ns"] if failure else None) or end
    for name in ("since", "until"):
        if (seconds := inquiry.filters.get(f"{name}_seconds")) is not None:
            inquiry.parameters[f"{name}_ns"] = (end if seconds < 0 else extent["start_ns"]) + round(seconds * 1e9)
    if (inquiry.parameters["since_ns"] or 0) > extent["end_ns"]:
        inquiry.note(f"The trace ends after {(extent['end_ns'] - extent['start_ns']) / 1e9:.1f} s.")


def first_oom(inquiry: Inquiry) -> Row | None:
    """The failed allocation that a question about "the failure" means."""
    found = inquiry.rows("scope/failure")
    if not found:
        inquiry.note("No allocation failed here, so the end of the trace stands in for the failure.")
    return found[0] if found else None


def look(inquiry: Inquiry, default: str = "peak") -> str:
    """Choose the moments that the inquiry's holders describe, and return them in words."""
    if "after" in inquiry.filters:
        return _look_after(inquiry)
    if phase := inquiry.filters.get("during"):
        inquiry.refuse("at", *_TIMES, because="the question has another instant already")
        inquiry.look_at("during")
        return f"at the highest point of the {phase} phase" + f" {_window(inquiry)}" * has_steps(inquiry)
    at = inquiry.filters.get("at", default)
    if at == "failure" and not any(name in inquiry.filters for name in _TIMES) and (oom := first_oom(inquiry)):
        inquiry.parameters |= {"gpu_moment": "oom", "host_moment": "oom", "oom_id": oom["oom_id"]}
        return "at the failed allocation"
    if has_window(inquiry):
        inquiry.look_at("instants", at_end=at == "end")
        return f"at {'the end' if at == 'end' else 'its highest point'} {_window(inquiry)}"
    if at in ("end", "failure"):
        inquiry.parameters |= {"gpu_moment": "end", "host_moment": "end"}
        return "at the end"
    return "at its peak"


def _look_after(inquiry: Inquiry) -> str:
    inquiry.refuse("at", "during", *_TIMES, because="the question has another instant already")
    after = inquiry.filters["after"]
    if after not in PHASES:
        inquiry.refuse(*_STEPS, because=f"{after} belongs to no one step")
    if not inquiry.rows("after"):
        raise MemtraceError(f"Nothing was allocated in {after} there, so the trace does not show when that ended.")
    inquiry.look_at("after")
    if after in PHASES:
        step = _window(inquiry) if has_steps(inquiry) else "of the step where it goes highest"
        return f"at the last allocation of the {after} phase {step}"
    return "before the first forward pass" if after == "setup" else f"after {after} returned"


def _window(inquiry: Inquiry) -> str:
    steps = inquiry.filters.get("steps", ())
    if len(steps) == 1:
        return f"of step {steps[0]}"
    return "of those steps" if has_steps(inquiry) else "of that time"
