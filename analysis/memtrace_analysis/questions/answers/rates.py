"""Bytes for each parameter, sample or token."""

from memtrace_analysis.questions import scope
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout, words
from memtrace_analysis.text.units import count, format_size

_FIXED = ("parameter", "gradient", "optimizer_state", "buffer", "workspace", "communication")


def sentence(inquiry: Inquiry, models: list[Row], held: dict[str, int], absent: dict[str, int], device: Row) -> str:
    """`held` is live at the chosen time, by category, and `absent` only at other times."""
    if (inquiry.filters["per"], inquiry.filters.get("category")) == ("token", "kv_cache"):
        (cache,) = inquiry.rows("details/kv_per_token", **scope.only(device))
        if cache["bytes"]:
            return (
                f"Each token of each sequence adds {format_size(cache['bytes'])} to the key-value cache, "
                f"over {count(cache['layers'], 'layer')}, on {words.whose([device])}."
            )
    if inquiry.filters["per"] != "parameter":
        return _of_the_batch(inquiry, held, device)
    total = sum(model["parameters"] or 0 for model in models)
    if not total:
        inquiry.refuse("per", because="this trace does not say how many parameters the model has")
    parts = [f"{category} {size / total:.3g}" for category, size in held.items() if size >= total / 10]
    later = [f", and {category} {size / total:.3g} while it is live" for category, size in absent.items() if size]
    return (
        f"Bytes for each of {figure(total)} parameters, on {words.whose([device])}: {', '.join(parts) or 'none'}"
        f"{''.join(later)}. In all {sum(held.values()) / total:.3g} at this time."
    )


def figure(number: int) -> str:
    for unit, size in (("billion", 10**9), ("million", 10**6)):
        if number >= size:
            return f"{number / size:.3g} {unit}"
    return f"{number:,}"


def _of_the_batch(inquiry: Inquiry, held: dict[str, int], device: Row) -> str:
    from memtrace_analysis.whatif.predictor import Predictor, devices_of

    replayed = next(row for row in devices_of(inquiry.database) if layout.device_of(row) == layout.device_of(device))
    predictor, given = Predictor(inquiry.database, replayed), inquiry.filters.get("recorded_batch_size")
    batch, unit = predictor.batch(given), inquiry.filters["per"]
    number = batch.size * (predictor.sequence(given).length if unit == "token" else 1)
    parts = {category: size // number for category, size in held.items() if category not in _FIXED}
    large = {category: size for category, size in parts.items() if size >= sum(parts.values()) / 100}
    return (
        f"{format_size(sum(parts.values()))} for each of the batch's {number:,} {unit}s, on {words.whose([device])}: "
        f"{layout.amounts(large) or 'nothing'}. That leaves out the weights and their state."
        + (f" The batch size is that of {batch.loader}." if batch.loader else "")
    )
