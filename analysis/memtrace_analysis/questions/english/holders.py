"""The readings that are particular to `top_allocations`."""

import re

from memtrace_analysis.questions.english.sentence import Sentence
from memtrace_analysis.questions.english.times import SURVIVING

_GROUPED = r"@(?:by|which)_(?!rank|device|node)"
_LARGEST = r"(?:biggest|largest|heaviest|fattest)"
_FORM = r"(?:@which_|\b)(?:shape|dimension|dtype|data type|precision)s?\b"
_MADE_BEFORE = {
    ("gradient", "forward"), ("gradient", "optimizer"), ("activation", "backward"), ("activation", "optimizer"),
    ("optimizer_state", "forward"), ("optimizer_state", "backward"),
}  # fmt: skip
_MORE = r"(?:more|bigger|larger|heavier|higher)"
_ABOUT_THE_MODEL = r"\b(?:ddp|dataparallel)\b|\bmodel size|(?:is|of) (?:the|my) model$|\bmodel (?:itself|alone)"


def settle(sentence: Sentence) -> None:
    if sentence.has(r"\b(?:smallest|tiniest|least|bottom|lowest)\b"):
        sentence.problems.append("Allocations are listed largest first. For small ones give a size: under 1 KiB.")
    for reading in (_left_over, _live_during, _library_lines, _one_tensor, _nouns, _comparisons):
        reading(sentence)
    if not sentence.has(_GROUPED) and "group_by" not in sentence.filters:
        _implied_grouping(sentence)


def _one_tensor(sentence: Sentence) -> None:
    filters = sentence.filters
    largest = rf"\b(?:{_LARGEST}|top)(?: @\w+| \w+ed)* (?:tensor|allocation|block|buffer)"
    is_one = re.search(rf"{_LARGEST} (?:activation|gradient|weight|parameter|temporary)\b(?! memory)", sentence.plain)
    if is_one or sentence.has(rf"{largest}\b") or (sentence.has(largest) and sentence.has(_FORM)):
        filters["group_by"] = "block"
        filters |= {"limit": 1} if "stack" in filters and "limit" not in filters else {}
        sentence.mark(_FORM, "")


def _nouns(sentence: Sentence) -> None:
    """In "show the layers" the rows are to be layers."""
    if not sentence.has("@by_|@which_"):
        sentence.mark(r"\bmy (?:own )?(?:code|script)\b", "@which_line")
    sentence.take(r"\b(shape|dtype|precision|layer|module|op|line)s\b|\b(shape|dtype|precision)\b", _as_grouping)


def _comparisons(sentence: Sentence) -> None:
    """Rows by layer, category or phase stand side by side already."""
    filters = sentence.filters
    others = r"\b(?:than|vs|to|with|from) (?:all )?(?:the )?(?:other (?:layers|@which_layer)|others|rest)\b"
    if "category" not in filters and sentence.mark(others, "@by_layer"):
        _against_other_layers(sentence)
    if sentence.has(r"@which_"):
        sentence.mark(rf"\b{_MORE}\b(?!.*\b(?:than|or)\b)", "")
    if sentence.has(r"@(?:by|which)_layer"):
        sentence.mark(r"\b(?:same|equal(?:ly)?|(?:un)?even(?:ly)?|(?:im|un)?balanced|differ(?:ent)?|compare)\b", "")
    if "category" in filters and sentence.mark(r"\b(?:than|vs|to) (?:the|my) model\b(?: itself)?", "vs"):
        sentence.add("category", ["parameter"])
    if "category" in filters and sentence.mark(r"\bvs (?:everything else|the rest|the total)\b", ""):
        sentence.shown_by = "category"
    has_pair = "," in filters.get("category", "") or "," in filters.get("phase", "")
    if has_pair and not sentence.has(
        rf"{_GROUPED}|@(?:module|op|dtype|ranks|devices|steps).*\b(?:vs|than)\b.*@(?!cat)"
    ):
        sentence.mark(rf"@times|\b(?:vs|than|between|ratio|compar\w+|side|against|twice|same|less|{_MORE})\b", "")


def _implied_grouping(sentence: Sentence) -> None:
    filters = sentence.filters
    if sentence.has(r"\b(?:un)?shard|\bfsdp\b") and "category" not in filters:
        filters["group_by"] = "category"
        sentence.mark(r"@by_rank", "")
    elif "," in filters.get("category", "") or "per" in filters or sentence.has(_ABOUT_THE_MODEL):
        filters["group_by"] = "category"
    elif "," in filters.get("phase", ""):
        filters["group_by"] = "phase"
    elif sentence.has(r"@dtype (?:or|and) (?:in )?@dtype"):
        filters["group_by"] = "dtype"
    elif sentence.has(r"\bblocks?\b") or (sentence.has(r"\btensors?\b") and sentence.has("@threshold")):
        filters["group_by"] = "block"
    elif "max_bytes" in filters and sentence.has(r"\ballocations?\b"):
        filters["group_by"] = "block"  # a site's total could hide blocks of the size that was asked for
    elif sentence.has(rf"\b(?:{_LARGEST}|top)(?: @\w+)* tensors\b"):
        sentence.shown_by = "block"
    elif "after" in filters and sentence.has(r"\bhow much\b|\bwhy\b") and "category" not in filters:
        sentence.shown_by = "category"


def _as_grouping(match: re.Match[str]) -> str:
    noun = match[1] or match[2]
    return f"@which_{'dtype' if noun == 'precision' else noun}"


def _left_over(sentence: Sentence) -> None:
    """What was not freed is what is live at the end, unless the question says when."""
    filters = sentence.filters
    is_left = sentence.has(rf"{SURVIVING}|@born|\bwhat (?:is|was) left\b")
    is_left |= sentence.mark(r"\b(?:not|never)((?: \w+){0,3}) (?:freed|released)\b", "")
    if is_left and not {"at", "after", "steps"} & filters.keys():
        filters["at"] = "end"


def _live_during(sentence: Sentence) -> None:
    """A phase selects what it made, unless the question is about what exists while it runs."""
    filters = sentence.filters
    phase, category = filters.get("phase", ","), filters.get("category")
    is_there = sentence.has(
        r"\b(?:exist\w*|a?live|resident|held|in (?:memory|use))\b.*\b(?:during|in|while) (?:the )?@phase"
    )
    is_older = category == "parameter" or (category, phase) in _MADE_BEFORE
    if "," not in phase and (is_there or is_older) and not {"at", "after"} & filters.keys():
        filters["during"] = filters.pop("phase")


def _against_other_layers(sentence: Sentence) -> None:
    if re.fullmatch(r"layer -?\d+", sentence.filters.get("module", "")):
        sentence.filters["module"] = "layer *"
        sentence.mark(rf"\b(?:{_MORE}|less|smaller|compar\w+)\b", "")
    else:
        sentence.problems.append("Name the two things to compare, such as: attention vs mlp.")


def _library_lines(sentence: Sentence) -> None:
    """The lines of a library's file are not the user's, which is what `line` means."""
    if not sentence.has(r"\blines?\b|@(?:by|which)_(?:library_)?line"):
        return
    files = sentence.filters.get("file", "").split(",")
    is_library = sentence.mark(
        r"\b(?:instead of|rather than|not)(?: in)? (?:my|the user)(?: own)? (?:script|code)\b", ""
    )
    is_library |= sentence.mark(r"\b(?:librar(?:y|ies)|frameworks?)\b", "")
    if is_library or any(file.endswith("/") or "library" in sentence.look_up(file) for file in files if file):
        sentence.mark(r"\blines?\b|@(?:by|which)_line", "@which_library_line")
