"""What `compare` is to set side by side."""

import re

from memtrace_analysis.questions.english.sentence import Sentence


def settle(sentence: Sentence) -> None:
    filters = sentence.filters
    if sentence.has(r"\b(?:train|training)\b") and "region" in filters and "," not in filters["region"]:
        train_first = sentence.has(r"\b(?:train|training)\b.*@region")
        filters["region"] = f"train,{filters['region']}" if train_first else f"{filters['region']},train"
    if sentence.has("@cpu") and "devices" in filters:
        filters["devices"] = [*filters["devices"], "cpu"]
    has_pair = any(len(filters.get(name, ())) > 1 for name in ("ranks", "devices", "local_ranks"))
    has_pair |= any("," in filters.get(name, "") for name in ("phase", "region"))
    paired = [kind for kind in ("module", "op", "dtype") if _are_sides(filters.get(kind, "").split(","))]
    if paired and not has_pair and len(filters.get("steps", ())) < 2:
        filters["between"] = paired[0]
        sentence.mark(r"@which_(?:module|layer|op|dtype)\b", "")
    elif "min_step" in filters and "max_step" in filters and not has_pair:
        filters["steps"] = [filters.pop("min_step"), filters.pop("max_step")]
    elif not has_pair and len(filters.get("steps", ())) < 2:
        _between(sentence)
    if sentence.has(r"\b(?:spik\w+|jump\w*|surge\w*|happen\w*)\b") and not sentence.has(r"@(?:by|which)_"):
        filters["group_by"] = "site"
    if "nodes" in filters and len(filters["nodes"]) > 1 and not has_pair:
        sentence.problems.append("Nodes cannot be compared as wholes. Compare a rank of each.")


def _are_sides(names: list[str]) -> bool:
    layers = sum(name.startswith("layer ") for name in names)
    return max(layers, len(names) - layers) > 1


def _between(sentence: Sentence) -> None:
    """With no pair named, one side is set against the others of its kind."""
    nouns = {"rank": "rank|processe", "device": "gpu|device", "phase": "phase", "step": "step"}
    for between, noun in nouns.items():
        if sentence.has(rf"\b(?:{noun})s\b|\b(?:one|a) (?:{noun})\b|@(?:by|which)_{between}"):
            sentence.filters["between"] = between
            sentence.mark(rf"@(?:by|which)_{between}", "")
            return
    selections = len(re.findall(r"@(?:module|op|category|dtype|logits|loss|file|line|call)\b", sentence.text))
    has_side = sentence.has(r"@(?:ranks|local_ranks|devices|steps|phase|region)")
    if selections > 1 or (selections and (not has_side or sentence.has(r"@(?:phase|region)"))):
        sentence.problems.append(
            "Two sides must be of one kind: ranks, devices, steps, phases, regions, modules, categories, ops or dtypes."
        )
