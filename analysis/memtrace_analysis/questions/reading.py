"""Say how a question was read."""

from typing import Any

from memtrace_analysis.questions.filters import FILTERS, SIDES
from memtrace_analysis.text.units import format_ranks, format_size

# Where the question's own name does not read well.
_SUBJECTS = {
    "peak": "peak memory",
    "breakdown": "breakdown of GPU memory",
    "contexts": "CUDA contexts",
    "keepers": "what keeps memory alive",
    "failure": "the failure and its cause",
    "lifetime": "what is allocated, freed and kept",
    "rpc": "RPC requests",
    "whatif": "a replay of the job",
}
_WITHOUT_SCOPE = ("settings", "failure", "collectives", "contexts", "breakdown", "fragmentation", "compare", "whatif")


def reading(name: str, filters: dict[str, Any], scope: str, names: dict[str, str]) -> str:
    subject, filters = _SUBJECTS.get(name, name.replace("_", " ")), dict(filters)
    if kind := filters.pop("between", None):
        sides = _sides(kind, filters.pop(SIDES[kind], ()))
        subject += f" {sides}," if filters else f" {sides}"
    if filters.get("born_min_step", "none") == filters.get("born_max_step"):
        subject += f" made in step {filters.pop('born_min_step')},"
        del filters["born_max_step"]
    counts_back = any(filters.get(name, 0) < 0 for name in ("since_seconds", "until_seconds"))
    end = filters.pop("at") if counts_back and filters.get("at") == "failure" else "end"
    instant = None
    if filters.get("since_seconds", "none") == filters.get("until_seconds"):
        instant = filters.pop("since_seconds")
        del filters["until_seconds"]
    phrases = [_phrase(key, filters[key], end) for key in FILTERS if key in filters]
    if scope and name not in _WITHOUT_SCOPE:
        phrases.insert(1 if "group_by" in filters else 0, scope)
    if instant is not None:
        phrases.append(
            f"{'live ' * (name == 'top_allocations')}at {_phrase('since_seconds', instant, end).removeprefix('from ')}"
        )
    elif name == "top_allocations" and not {"at", "after", "during"} & filters.keys() and end == "end":
        phrases.append("live at the peak")
    line = f"Read as: {subject} {', '.join(phrases)}".rstrip()
    return line + "".join(f". '{word}' means {meaning}" for word, meaning in names.items()) + "." * bool(names)


def _sides(kind: str, named: Any) -> str:
    sides: list[Any] = named.split(",") if isinstance(named, str) else named
    prefix = "" if kind in ("device", "module", "op", "dtype") else f"{kind} "
    if len(sides) == 2:
        return f"{prefix}{sides[0]} with {prefix}{sides[1]}"
    if not prefix and kind != "device":
        return ", ".join(sides)
    if len(sides) == 1:
        return f"{prefix}{sides[0]} with the other {kind}s"
    return f"{kind}s {format_ranks(sides) if kind in ('rank', 'step') else ', '.join(sides)}".rstrip()


def _phrase(key: str, value: Any, end: str) -> str:
    spec = FILTERS[key]
    several = len(value) > 1 if isinstance(value, list) else "," in str(value)
    if spec.kind == "size":
        shown = format_size(value)
        shown = f"{value / 10**9:g} GB" if value % 10**8 == 0 and value >= 10**9 else shown
        shown = f"{value // 10**6} MB" if value % 10**6 == 0 and 0 < value < 10**9 else shown
    elif spec.kind == "factor":
        shown = f"{value:g}"
    elif spec.kind == "seconds":
        shown = f"{-value:g} s before the {end}" if value < 0 else f"{value:g} s after the start"
    elif spec.kind == "numbers" and len(value) != 2:
        shown = format_ranks(value)
    elif isinstance(value, list):
        shown = " and ".join(map(str, value)) if len(value) == 2 else ", ".join(value)
        shown = "each GPU" if shown == "cuda" else shown
    else:
        shown = "the repeated modules" if (key, value) == ("checkpoint", "auto") else str(value).replace(",", ", ")
    return spec.phrase.replace("(s)", "s" if several else "").format(shown)
