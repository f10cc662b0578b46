"""Every filter, once: its JSON key, its type, how it reads in a sentence, and its flag's help."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.text.units import parse_size
from memtrace_analysis.text.words import CATEGORIES

PHASES = ("forward", "backward", "optimizer", "other")
SETTINGS = (
    "checkpointing", "attention", "precision", "optimizer", "parameters", "batch", "parallelism", "compile",
    "allocator",
)  # fmt: skip
LARGEST = 2**62  # fits the database's integers
LONGEST_RANGE = 1 << 20


@dataclass(frozen=True)
class Filter:
    kind: str  # devices, numbers, names, text, dtypes, size, count, factor, step, seconds or switch
    noun: str
    phrase: str  # {} stands for the value, and (s) for a plural
    help: str  # the choices are added to it
    choices: tuple[str, ...] = ()


def _with_exclusion(name: str, spec: Filter) -> dict[str, Filter]:
    noun, text = f"excluded {spec.noun}", f"Everything except this {spec.noun}."
    return {name: spec, f"exclude_{name}": Filter(spec.kind, noun, f"not {spec.phrase}", text, spec.choices)}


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
    "between": Filter("text", "kind of comparison", "between {}s", "What to compare.", tuple(SIDES)),
    "group_by": Filter("text", "grouping", "by {}", "What a row is, such as site, layer, op, dtype or category."),
    **_with_exclusion("devices", Filter("devices", "device", "on {}", "cuda:0, cuda (all), cpu, pinned or a UUID.")),
    **_with_exclusion("ranks", Filter("numbers", "rank", "of rank(s) {}", "Ranks, such as 3 or 0,4-7.")),
    "local_ranks": Filter("numbers", "local rank", "of local rank(s) {} on every node", "Ranks within each node."),
    **_with_exclusion("nodes", Filter("numbers", "node", "on node(s) {}", "Nodes by number.")),
    "hosts": Filter("names", "host", "on host(s) {}", "Nodes by name."),
    "pids": Filter("numbers", "process id", "of pid(s) {}", "Processes by their id."),
    "role": Filter("text", "role", "of {} processes", "Only DataLoader workers.", ("loader_worker",)),
    **_with_exclusion("phase", Filter("text", "phase", "in phase(s) {}", "The part of the step.", PHASES)),
    **_with_exclusion("category", Filter("text", "category", "of category {}", "What the memory is for.", CATEGORIES)),
    **_with_exclusion("op", Filter("text", "op", "from op(s) {}", "Such as aten::linear or all_reduce.")),
    **_with_exclusion("module", Filter("text", "module", "in module(s) {}", "Part of a module's path, or its class.")),
    **_with_exclusion("dtype", Filter("dtypes", "dtype", "in {}", "Such as float32 or bf16.")),
    "last_dimension": Filter("count", "last dimension", "whose last dimension is {}", "Size of the last dim."),
    "file": Filter("text", "file", "from file(s) {}", "The end of a file's path, or a package, as in transformers/."),
    "line": Filter("count", "line", "at line {}", "A source line, including the code that it calls."),
    "call": Filter("text", "call", "inside {}", "A function on the stack, such as torch.load."),
    "region": Filter("text", "region", "in {}", "A marked region, a function, or train, eval, loss, logits, decode."),
    "variable": Filter("text", "variable", "through the variable {}", "A variable or attribute that holds tensors."),
    "setting": Filter("text", "setting", "for {}", "How the job ran.", SETTINGS),
    "last": Filter("count", "number of last calls", "the last {} of each rank", "Only each rank's last N collectives."),
    "min_bytes": Filter("size", "smallest size", "of at least {}", "Rows of at least this size, such as 500MB."),
    "max_bytes": Filter("size", "largest size", "of at most {}", "Rows of at most this size, such as 2GiB."),
    "requested_bytes": Filter("size", "size requested", "on a request for {}", "The size of a failed allocation."),
    "steps": Filter("numbers", "step", "in step(s) {}", "Steps, such as 7 or 3,9. The last is -1."),
    "min_step": Filter("step", "first step", "from step {}", "The first step to look at."),
    "max_step": Filter("step", "last step", "up to step {}", "The last step to look at."),
    "born_min_step": Filter(
        "step", "first step of allocation", "allocated no earlier than step {}", "Allocated in this step or later."
    ),
    "born_max_step": Filter(
        "step", "last step of allocation", "allocated no later than step {}", "Allocated in this step or earlier."
    ),
    "since_seconds": Filter("seconds", "start time", "from {}", "After the start or, if negative, before the end."),
    "until_seconds": Filter("seconds", "end time", "until {}", "After the start or, if negative, before the end."),
    "freed_in": Filter("text", "way of being freed", "freed by {}", "What the garbage collector freed.", ("gc",)),
    "at": Filter("text", "point in time", "at the {}", "When to look.", ("peak", "end", "failure")),
    "after": Filter("text", "point in time", "after {}", "Look just after a phase, a function, or `setup`."),
    "during": Filter("text", "phase", "at the highest point of the {} phase", "Look at this phase's peak.", PHASES),
    "per": Filter("text", "unit", "per {}", "Also give the bytes per unit.", ("parameter", "sample", "token")),
    "stack": Filter("switch", "stack", "with stacks", "Print each row's whole stack."),
    "batch_size": Filter("count", "batch size", "with a batch of {}", "Another batch size, as the job sets it."),
    "batch_factor": Filter("factor", "batch size factor", "with {} times the batch", "Multiply the batch size by X."),
    "largest_batch": Filter(
        "switch",
        "search for the largest batch",
        "with the largest batch that fits",
        "Find the largest batch that fits.",
    ),
    "recorded_batch_size": Filter(
        "count", "recorded batch size", "from a recorded batch of {}", "The job's batch size, if it has no DataLoader."
    ),
    "sequence_length": Filter(
        "count", "sequence length", "with sequences of {}", "The number of tokens in each sample."
    ),
    "sequence_factor": Filter(
        "factor", "sequence length factor", "with {} times the sequence length", "Multiply the sequence length by X."
    ),
    "checkpoint": Filter(
        "text",
        "activation checkpointing",
        "with activation checkpointing of {}",
        "Activation checkpointing of these modules: 'model.layers.*', a class, or auto.",
    ),
    "optimizer": Filter("text", "optimizer", "with the {} optimizer", "Another optimizer.", ("sgd", "fused", "8bit")),
    "shard": Filter("count", "number of shards", "sharded over {} GPUs", "Shard the model over N GPUs, as FSDP2 does."),
    "allocator": Filter("text", "allocator's settings", "with {}", "A value for PYTORCH_CUDA_ALLOC_CONF."),
    "gpu": Filter("text", "GPU", "on the GPU {}", "Another GPU, such as h100. dry-run --list-gpus lists them."),
    "gpu_memory": Filter("size", "GPU's memory", "on a GPU of {}", "Another GPU's memory: 79GiB, or a card of 80GB."),
    "limit": Filter("count", "number of rows", "the top {}", "How many rows in each table; for whatif, GPUs."),
}
LISTS = frozenset(name for name, spec in FILTERS.items() if spec.kind in ("devices", "numbers", "names"))
# Text filters that can have several values, which JSON gives as one string.
COMMA_SEPARATED = frozenset(
    name
    for name in FILTERS
    if name.removeprefix("exclude_")
    in ("phase", "category", "op", "module", "dtype", "file", "region", "checkpoint", "setting")
)
_RANGES = (("min_bytes", "max_bytes"), ("min_step", "max_step"), ("born_min_step", "born_max_step"))


def checked(filters: Mapping[str, Any]) -> dict[str, Any]:
    """`filters` in their JSON form and usual order, without those that are unset. Text is taken for any type."""
    if unknown := sorted(set(filters) - set(FILTERS)):
        raise MemtraceError(f"There is no filter called {unknown[0]!r}. The filters are: {', '.join(FILTERS)}.")
    if filters.get("last_dimension") == "logits":
        filters = {**filters, "last_dimension": None, "region": "logits"}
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
    if spec.kind == "text":
        if spec.choices and (wrong := [part for part in parts if part not in spec.choices]):
            raise MemtraceError(f"There is no {spec.noun} {wrong[0]!r}. Choose from: {', '.join(spec.choices)}.")
        return ",".join(parts)
    return _scalar(spec, value)


def _scalar(spec: Filter, value: Any) -> int | float:
    if spec.kind == "size" and isinstance(value, str):
        value = parse_size(value)
    try:
        number = float(value) if spec.kind in ("seconds", "factor") else int(str(value))
    except (TypeError, ValueError):
        raise MemtraceError(f"The {spec.noun} must be a number, such as 10, not {value!r}.") from None
    lowest = {"count": 1, "size": 0, "factor": 0.001}.get(spec.kind, -LARGEST)
    highest = 10**9 if spec.kind == "seconds" else LARGEST
    if not max(lowest, -highest) <= number <= highest or math.isnan(number):
        bound = f"at least {lowest}" if -highest <= number < lowest else f"between {-highest:.0e} and {highest:.0e}"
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
