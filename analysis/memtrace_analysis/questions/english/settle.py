"""Readings that depend on which question was asked."""

import re
from collections.abc import Callable

from memtrace_analysis.questions.catalog import CATALOG
from memtrace_analysis.questions.english.sentence import Sentence
from memtrace_analysis.questions.english.times import SURVIVING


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
    """Take the grouping that the question has. Rows are apart by rank, device and node in any case."""
    groupings = CATALOG[name].groupings
    asked = [(how, group) for how, group in re.findall(r"@(by|which)_([a-z]+)", sentence.text) if group != "other"]
    implied = {"rank", "device", "node"} | {"leaks": {"step", "line", "site", "op", "module", "file"}}.get(name, set())
    asked.sort(key=lambda pair: pair[1] in implied)
    for how, group in asked:
        if group in groupings and "group_by" not in sentence.filters:
            if (how == "by" and name != "contexts") or name in ("peak", "top_allocations") or group not in implied:
                sentence.filters["group_by"] = group
        elif how == "by" and group not in implied and group != sentence.filters.get("group_by"):
            instead = sentence.filters.get("group_by", groupings[0])
            sentence.notes.append(f"'by {group}' was not applied: this answer is by {instead}.")


def _top_allocations(sentence: Sentence) -> None:
    filters = sentence.filters
    if sentence.has(r"\b(?:smallest|tiniest|least|bottom|lowest)\b"):
        sentence.problems.append("Allocations are listed largest first. For small ones give a size: under 1 KiB.")
    is_grouped = sentence.has(r"@(?:by|which)_(?!rank|device|node)")
    if "at" not in filters and sentence.has(rf"{SURVIVING}|@born|\bwhat (?:is|was) left\b") and "steps" not in filters:
        filters["at"] = "end"
    if is_grouped:
        return
    if sentence.has(r"\b(?:un)?shard|\bfsdp\b") and "category" not in filters:
        filters["group_by"] = "category"
        sentence.mark(r"@by_rank", "")
    elif "," in filters.get("category", "") or sentence.has(
        r"\b(?:ddp|dataparallel)\b|\bmodel size|(?:is|of) (?:the|my) model$"
    ):
        filters["group_by"] = "category"
        if sentence.has(r"\bvs\b"):
            filters.pop("category", None)  # each is to be seen against the whole
    elif "," in filters.get("phase", ""):
        filters["group_by"] = "phase"
    elif sentence.has(r"\bblocks?\b") or (sentence.has(r"\btensors?\b") and sentence.has("@threshold")):
        filters["group_by"] = "block"
    elif "max_bytes" in filters and sentence.has(r"\ballocations?\b"):
        filters["group_by"] = "block"  # a site's total could hide blocks of the size that was asked for


def _compare(sentence: Sentence) -> None:
    filters = sentence.filters
    if sentence.has(r"\b(?:train|training)\b") and "region" in filters and "," not in filters["region"]:
        train_first = sentence.has(r"\b(?:train|training)\b.*@region")
        filters["region"] = f"train,{filters['region']}" if train_first else f"{filters['region']},train"
    if sentence.has("@cpu") and "devices" in filters:
        filters["devices"] = [*filters["devices"], "cpu"]
    has_pair = any(len(filters.get(name, ())) > 1 for name in ("ranks", "devices", "local_ranks"))
    has_pair |= any("," in filters.get(name, "") for name in ("phase", "region"))
    if "min_step" in filters and "max_step" in filters and not has_pair:
        filters["steps"] = [filters.pop("min_step"), filters.pop("max_step")]
    elif not has_pair and len(filters.get("steps", ())) < 2:
        for between, noun in (
            ("rank", "rank|processe"),
            ("device", "gpu|device"),
            ("phase", "phase"),
            ("step", "step"),
        ):
            if sentence.has(rf"\b(?:{noun})s\b|\b(?:one|a) (?:{noun})\b|@(?:by|which)_{between}"):
                filters["between"] = between
                sentence.mark(rf"@(?:by|which)_{between}", "")
                break
    if sentence.has(r"\b(?:spik\w+|jump\w*|surge\w*|happen\w*)\b") and not sentence.has(r"@(?:by|which)_"):
        filters["group_by"] = "site"
    if "nodes" in filters and len(filters["nodes"]) > 1 and not has_pair:
        sentence.problems.append("Nodes cannot be compared as wholes. Compare a rank of each.")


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
    if sentence.has(r"\breserved\b") and sentence.has("@threshold"):
        sentence.notes.append("The size is compared with allocated memory. Reserved memory is shown beside it.")


def _failure(sentence: Sentence) -> None:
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
        sentence.notes.append(f"'{op}' was not applied as a filter: where ranks wait is often not where they parted.")
    if is_hang and (ranks := sentence.filters.pop("ranks", None)):
        sentence.notes.append(f"Rank {ranks[0]} was not applied as a filter: a hang involves the whole group.")
    _drop(sentence, "at", "end")


_SPECIAL: dict[str, Callable[[Sentence], None]] = {
    "top_allocations": _top_allocations,
    "contexts": _contexts,
    "peak": _peak,
    "compare": _compare,
    "leaks": _leaks,
    "keepers": _keepers,
    "failure": _failure,
    "fragmentation": _fragmentation,
    "breakdown": _breakdown,
    "collectives": _collectives,
}
