"""Readings that depend on which question was asked."""

import re
from collections.abc import Callable

from memtrace_analysis.questions.catalog import CATALOG
from memtrace_analysis.questions.english import holders, sides
from memtrace_analysis.questions.english.sentence import Sentence

_PLACE = {"line", "site", "op", "module", "layer", "file"}
# Besides ranks and devices: what a question's rows are apart by in any case, and what they say of themselves.
_APART = {"leaks": {*_PLACE, "step", "other"}}
_SHOWN = {
    "failure": {*_PLACE, "step", "phase", "shape"},
    "peak": {"op", "line", "step", "phase"},
    "contexts": {"line", "file", "op", "function"},
    "collectives": {"line", "file", "op"},
    "keepers": {"line"},
    "rpc": {"line", "function"},
}


def settle(sentence: Sentence, name: str) -> None:
    if name in _SPECIAL:
        _SPECIAL[name](sentence)
    _kind_of_memory(sentence, name)
    _grouping(sentence, name)
    if sentence.has("@role"):
        sentence.set("role", "loader_worker")
    if name == "peak" or CATALOG[name].instants[:1] == ("peak",) == (sentence.filters.get("at"),):
        _drop(sentence, "at", "peak")


def _drop(sentence: Sentence, name: str, value: str) -> None:
    """Remove a filter that only repeats what the question means."""
    if sentence.filters.get(name) == value:
        del sentence.filters[name]


def _kind_of_memory(sentence: Sentence, name: str) -> None:
    if sentence.has(r"\bpinned\b") and name in ("top_allocations", "timeline", "leaks", "keepers"):
        sentence.add("devices", ["pinned"])
    elif name in ("host_memory", "failure", "rpc"):
        return
    elif sentence.has("@everywhere"):
        sentence.add("devices", ["cuda", "cpu"])
    elif sentence.has(r"@cpu|\b(?:rss|pss)\b") or (sentence.has("@role") and name == "leaks"):
        # People also call a GPU's memory RAM.
        if not any(device.startswith("cuda") for device in sentence.filters.get("devices", ())) or sentence.has(
            r"@cpu (?:and|vs|or)|(?:and|vs|or) (?:the |on )*@cpu"
        ):
            sentence.add("devices", ["cpu"])
    elif sentence.has("@gpu_only"):
        sentence.add("devices", ["cpu"], negated=True)


def _grouping(sentence: Sentence, name: str) -> None:
    """Take the grouping that the question has, and those that its rows show anyway. Any other stays unused."""
    groupings = CATALOG[name].groupings
    asked = re.findall(r"@(by|which)_([a-z_]+)", sentence.text)
    apart = {"rank", "device", "node", *_APART.get(name, ())}
    for how, group in sorted(asked, key=lambda pair: pair[1] in apart):
        is_wanted = (how == "by" and name != "contexts") or name in ("peak", "top_allocations") or group not in apart
        if group in groupings and is_wanted:
            sentence.filters.setdefault("group_by", group)
        chosen = sentence.filters.get("group_by")
        is_shown = how == "which" and (group in _SHOWN.get(name, ()) or chosen == "block")
        if group == chosen or group in apart or is_shown:
            sentence.mark(rf"@{how}_{group}\b", "")


def _lifetime(sentence: Sentence) -> None:
    sentence.mark(r"@at_end(?= of @by_step)|\b(?:after|at the end of) @by_step", "@by_step")
    sentence.mark("@by_step", "")
    if sentence.filters.get("after") in ("backward", "optimizer"):  # the answer says what is freed by when
        del sentence.filters["after"]
    if sentence.filters.get("phase") == "backward" and sentence.has(r"\b(?:free|releas)\w+ (?:\w+ ){1,2}@phase"):
        del sentence.filters["phase"]  # the answer says how much backward frees


def _leaks(sentence: Sentence) -> None:
    if sentence.has(r"\bgc\b|\bcycles?\b|\bgarbage\b"):
        sentence.set("freed_in", "gc")
    _drop(sentence, "at", "failure")  # growth is measured up to the end, however that came
    if sentence.has(r"\bworkers?\b") and sentence.has(r"@cpu|\b(?:rss|dataset)\b"):
        sentence.set("role", "loader_worker")
    if len(sentence.filters.get("steps", ())) == 1:
        sentence.set("min_step", sentence.filters.pop("steps")[0])


def _keepers(sentence: Sentence) -> None:
    if sentence.has(r"\b(?:biggest|largest|heaviest|big|large|huge)(?: @\w+)* (?:tensor|block|allocation)s?\b"):
        sentence.filters["group_by"] = "block"


def _contexts(sentence: Sentence) -> None:
    if "," not in sentence.filters.get("op", ","):  # "does barrier() create one?"
        sentence.set("call", sentence.filters.pop("op"))


def _peak(sentence: Sentence) -> None:
    if "," in sentence.filters.get("phase", "") and not sentence.has("@by_"):
        sentence.filters["group_by"] = "phase"
    if sentence.has(r"\breserved\b") and sentence.has("@threshold"):
        sentence.notes.append("The size is compared with allocated memory. Reserved memory is shown beside it.")


def _failure(sentence: Sentence) -> None:
    sentence.mark("@role", "")  # a worker's death is that of its rank
    _drop(sentence, "at", "failure")


def _fragmentation(sentence: Sentence) -> None:
    if sentence.has(r"@pasted_oom|\boom\b|\bcan not\b|\b(?:fail|crash)"):
        sentence.filters.setdefault("at", "failure")
    sentence.filters.pop("requested_bytes", None)


def _breakdown(sentence: Sentence) -> None:
    if sentence.has(r"\bempty cache\b"):
        sentence.filters.setdefault("at", "end")


def _collectives(sentence: Sentence) -> None:
    is_hang = sentence.has(
        r"\b(?:hang\w*|hung|stuck|deadlock\w*|fr[eo]+z\w+|stall\w*|wait\w*|time ?outs?|timed|never|skip\w*|miss\w+)\b"
    )
    if is_hang and (op := sentence.filters.pop("op", None)):
        sentence.notes.append(f"Read '{op}' as where you saw ranks wait. They may have parted at any call.")
    if is_hang and (ranks := sentence.filters.pop("ranks", None)):
        sentence.notes.append(f"Read rank {ranks[0]} as one that you saw wait. A hang involves its whole group.")
    if is_hang and "epoch" in sentence.filters.get("region", ""):
        sentence.notes.append(f"Read '{sentence.filters.pop('region')}' as when you saw ranks wait.")
    _drop(sentence, "at", "end")


_SPECIAL: dict[str, Callable[[Sentence], None]] = {
    "top_allocations": holders.settle,
    "contexts": _contexts,
    "peak": _peak,
    "compare": sides.settle,
    "lifetime": _lifetime,
    "leaks": _leaks,
    "keepers": _keepers,
    "failure": _failure,
    "fragmentation": _fragmentation,
    "breakdown": _breakdown,
    "collectives": _collectives,
}
