"""Every filter, once: its JSON key, its type, and how it reads in a sentence."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from memtrace_analysis.errors import MemtraceError

PHASES = ("forward", "backward", "optimizer", "other")
CATEGORIES = (
    "parameter", "gradient", "optimizer_state", "buffer", "activation", "kv_cache", "communication", "workspace",
    "temporary", "loaded", "unknown",
)  # fmt: skip
LARGEST = 2**62  # fits the database's integers
LONGEST_RANGE = 1 << 20


@dataclass(frozen=True)
class Filter:
    kind: str  # devices, numbers, names, text, dtypes, size, count, width, factor, step, seconds or switch
    noun: str
    phrase: str  # {} stands for the value, and (s) for a plural
    choices: tuple[str, ...] = ()


# For each kind of comparison, the filter that names its sides.
SIDES = {"rank": "ranks", "device": "devices", "step": "steps"} | {
    kind: kind for kind in ("phase", "region", "module", "op", "dtype")
}
# Other names of torch's dtypes.
DTYPES = {
    "fp32": "float32", "f32": "float32", "float": "float32", "fp16": "float16", "f16": "float16", "half": "float16",
    "bf16": "bfloat16", "fp64": "float64", "double": "float64", "long": "int64", "int": "int32",
    "fp8": "float8_e4m3fn,float8_e5m2",
}  # fmt: skip

FILTERS = {
    "between": Filter("text", "kind of comparison", "between {}s", tuple(SIDES)),
    "group_by": Filter("text", "grouping", "by {}"),
    "devices": Filter("devices", "device", "on {}"),
    "exclude_devices": Filter("devices", "excluded device", "not on {}"),
    "ranks": Filter("numbers", "rank", "of rank(s) {}"),
    "exclude_ranks": Filter("numbers", "excluded rank", "not of rank(s) {}"),
    "local_ranks": Filter("numbers", "local rank", "of local rank(s) {} on every node"),
    "nodes": Filter("numbers", "node", "on node(s) {}"),
    "exclude_nodes": Filter("numbers", "excluded node", "not on node(s) {}"),
    "hosts": Filter("names", "host", "on host(s) {}"),
    "pids": Filter("numbers", "process id", "of pid(s) {}"),
    "role": Filter("text", "role", "of {} processes", ("loader_worker",)),
    "phase": Filter("text", "phase", "in phase(s) {}", PHASES),
    "exclude_phase": Filter("text", "excluded phase", "not in phase(s) {}", PHASES),
    "category": Filter("text", "category", "of category {}", CATEGORIES),
    "exclude_category": Filter("text", "excluded category", "not of category {}", CATEGORIES),
    "op": Filter("text", "op", "from op(s) {}"),
    "exclude_op": Filter("text", "excluded op", "not from op(s) {}"),
    "module": Filter("text", "module", "in module(s) {}"),
    "exclude_module": Filter("text", "excluded module", "not in module(s) {}"),
    "dtype": Filter("dtypes", "dtype", "in {}"),
    "exclude_dtype": Filter("dtypes", "excluded dtype", "not in {}"),
    "last_dimension": Filter("width", "last dimension", "whose last dimension is {}"),
    "file": Filter("text", "file", "from file(s) {}"),
    "line": Filter("count", "line", "at line {}"),
    "call": Filter("text", "call", "inside {}"),
    "region": Filter("text", "region", "during {}"),
    "min_bytes": Filter("size", "smallest size", "of at least {}"),
    "max_bytes": Filter("size", "largest size", "of at most {}"),
    "requested_bytes": Filter("size", "size requested", "on a request for {}"),
    "steps": Filter("numbers", "step", "in step(s) {}"),
    "min_step": Filter("step", "first step", "from step {}"),
    "max_step": Filter("step", "last step", "up to step {}"),
    "born_min_step": Filter("step", "first step of birth", "allocated no earlier than step {}"),
    "born_max_step": Filter("step", "last step of birth", "allocated no later than step {}"),
    "since_seconds": Filter("seconds", "start of the time window", "from {}"),
    "until_seconds": Filter("seconds", "end of the time window", "until {}"),
    "freed_in": Filter("text", "way of being freed", "freed by {}", ("gc",)),
    "at": Filter("text", "instant", "at the {}", ("peak", "end", "failure")),
    "after": Filter("text", "instant", "after {}"),
    "during": Filter("text", "instant", "at the highest point of the {} phase", PHASES),
    "per": Filter("text", "unit", "per {}", ("parameter", "sample", "token")),
    "stack": Filter("switch", "stack", "with stacks"),
    "batch_size": Filter("count", "batch size", "with a batch of {}"),
    "batch_factor": Filter("factor", "factor on the batch size", "with {} times the batch"),
    "largest_batch": Filter("switch", "search for the largest batch", "with the largest batch that fits"),
    "recorded_batch_size": Filter("count", "recorded batch size", "from a recorded batch of {}"),
    "sequence_length": Filter("count", "sequence length", "with sequences of {}"),
    "sequence_factor": Filter("factor", "factor on the sequence length", "with {} times the sequence length"),
    "checkpoint": Filter("text", "modules to checkpoint", "with checkpointing of {}"),
    "optimizer": Filter("text", "optimizer", "with the {} optimizer", ("sgd", "fused", "8bit")),
    "shard": Filter("count", "number of shards", "sharded over {} GPUs"),
    "allocator": Filter("text", "allocator's settings", "with {}"),
    "gpu_memory": Filter("size", "GPU's memory", "on a GPU of {}"),
    "limit": Filter("count", "number of rows", "the top {}"),
}
LISTS = frozenset(name for name, spec in FILTERS.items() if spec.kind in ("devices", "numbers", "names"))
_RANGES = (("min_bytes", "max_bytes"), ("min_step", "max_step"), ("born_min_step", "born_max_step"))


def checked(filters: Mapping[str, Any]) -> dict[str, Any]:
    """`filters` in their JSON form and usual order, without those that are unset. Text is taken for any type."""
    if unknown := sorted(set(filters) - set(FILTERS)):
        raise MemtraceError(f"There is no filter called {unknown[0]!r}. The filters are: {', '.join(FILTERS)}.")
    given = {name: filters[name] for name in FILTERS if filters.get(name) not in (None, "", [], ())}
    values = {name: _value(FILTERS[name], value) for name, value in given.items()}
    values = {name: value for name, value in values.items() if value is not False}
    for low, high in (*_RANGES, ("since_seconds", "until_seconds")):
        if low in values and high in values and values[low] > values[high] and values[low] * values[high] >= 0:
            raise MemtraceError(
                f"The {FILTERS[low].noun} ({values[low]}) is above the {FILTERS[high].noun} ({values[high]}), "
                "so nothing can match. Swap them, or drop one."
            )
    return values


def _value(spec: Filter, value: Any) -> Any:
    items = value if isinstance(value, list | tuple | range) else [value]
    parts = [part.strip() for item in items for part in str(item).split(",") if part.strip()]
    if spec.kind == "devices":
        return list(dict.fromkeys(device for part in parts for device in _devices(part)))
    if spec.kind == "numbers":
        return list(dict.fromkeys(number for part in parts for number in _numbers(spec, part)))
    if spec.kind == "switch":
        if str(value).lower() not in ("true", "false"):
            raise MemtraceError(f"The {spec.noun} is either true or false, and not {value!r}.")
        return str(value).lower() == "true"
    if spec.kind == "names":
        return parts
    if spec.kind == "dtypes":
        return ",".join(dict.fromkeys(_dtype(part) for part in parts))
    if spec.kind == "width" and value == "logits":
        return value
    if spec.kind == "text":
        if spec.choices and (wrong := [part for part in parts if part not in spec.choices]):
            raise MemtraceError(f"There is no {spec.noun} {wrong[0]!r}. Choose from: {', '.join(spec.choices)}.")
        return ",".join(parts)
    return _scalar(spec, value)


def _scalar(spec: Filter, value: Any) -> int | float:
    from memtrace_analysis.text.units import parse_size

    if spec.kind == "size" and isinstance(value, str):
        value = parse_size(value)
    try:
        number = float(value) if spec.kind in ("seconds", "factor") else int(str(value))
    except (TypeError, ValueError):
        raise MemtraceError(f"The {spec.noun} must be a number, such as 10, not {value!r}.") from None
    lowest = {"count": 1, "width": 1, "size": 0, "factor": 0.001}.get(spec.kind, -LARGEST)
    highest = 10**9 if spec.kind == "seconds" else LARGEST
    if not max(lowest, -highest) <= number <= highest or math.isnan(number):
        bound = f"at least {lowest}" if -highest <= number < lowest else "an ordinary number"
        raise MemtraceError(f"The {spec.noun} must be {bound}, not {value}.")
    return number


def _dtype(text: str) -> str:
    name = text.lower().removeprefix("torch.")
    if name not in DTYPES and not re.fullmatch(r"(?:b?float|u?int|complex|q[u]?int|bits)\d+\w*|bool", name):
        raise MemtraceError(f"{text!r} is not a dtype. Write, for example, float32, bf16 or int64.")
    return DTYPES.get(name, name)


def _numbers(spec: Filter, text: str) -> range:
    match = re.fullmatch(r"(-?[0-9]{1,15})(?:(?:-|\.\.)([0-9]{1,15}))?", text)
    first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, -1)
    if not 0 <= last - first < LONGEST_RANGE:
        raise MemtraceError(f"{text!r} is not a {spec.noun} or a range of them. Write, for example, 3 or 0,4-7.")
    return range(first, last + 1)


def _devices(text: str) -> list[str]:
    name = text.lower()
    if name in ("cpu", "cuda", "pinned"):
        return [name]
    if re.fullmatch(r"(gpu|mig)-[0-9a-z][0-9a-z-]{3,}", name):
        return [text[:3].upper() + text[3:]]
    if match := re.fullmatch(r"(?:cuda:?|gpu:?)?(-?[0-9]{1,9}(?:-[0-9]{1,9})?)", name):
        return [f"cuda:{index}" for index in _numbers(FILTERS["devices"], match[1])]
    raise MemtraceError(f"{text!r} is not a device. Write cuda:0, cuda (every GPU), cpu, pinned or a GPU's UUID.")
