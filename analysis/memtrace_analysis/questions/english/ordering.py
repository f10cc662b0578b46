"""The shape of the answer: how many rows, and grouped by what."""

import re

from memtrace_analysis.questions.english.sentence import Sentence

_GROUPS = {
    "module_class": r"(?:module|layer) (?:types?|class(?:es)?|kinds?)|class(?:es)?(?: of (?:module|layer)s?)?|"
    r"(?:types?|kinds?) of (?:module|layer)s?",
    "module_pattern": r"module patterns?|parts? of (?:the|my) (?:model|network)|components?",
    "pattern": r"patterns?",
    "library_line": r"library lines?",
    "dtype": r"dtypes?|data ?types?|precisions?",
    "shape": r"(?:tensor )?shapes?|dimensions",
    "function": r"functions?",
    "region": r"regions?",
    "layer": r"layers?(?! \d| norm)",
    "site": r"(?:call ?|allocation )?sites?|@stack|sources?(?! lines?| files?)|locations?",
    "line": r"(?:source |code )?lines?(?: of (?:my |the )?code)?(?! \d)",
    "file": r"(?:source )?files?",
    "op": r"(?:aten |torch |pytorch )?(?:ops?|operators?|operations?|kernels?)",
    "module": r"(?:nn |sub ?)?modules?",
    "category": r"(?:tensor |memory )?(?:categor(?:y|ies)|types?|kinds?)(?: of (?:tensors?|memory))?",
    "phase": r"(?:training )?phases?",
    "block": r"blocks?|tensors?|allocation",
    "rank": r"ranks?|process(?:es)?|workers?",
    "device": r"gpus?|devices?",
    "step": r"steps?",
    "node": r"nodes?|hosts?|machines?",
    "other": r"streams?|threads?|pools?|epochs?|users?",
}
_STACK = r"\b(?:python )?(?:(?:call ?)?stacks?(?: ?traces?)?|back ?traces?|(?:call|code) (?:chains?|paths?))\b"
_TRACEBACK = r"\btracebacks?\b"
_BY = (
    r"(?:(?:group(?:ed)?|split|aggregated?|summed|sum|totals?) by|by|per|for (?:each|every)|(?:on |of |"
    r"in )?(?:each|every)|across(?: all| the)*)"
)
_RANKING = (
    r"(?:top|largest|biggest|heaviest|worst|hungriest|most expensive|costliest|fattest|hottest|hungry|heavy|expensive)"
)


def read_limit(sentence: Sentence) -> None:
    sentence.mark(
        r"\b(?:(?:sort|order|rank)(?:ed)? )?by (?:memory )?(?:size|bytes|memory|usage)\b|\b(?:largest|biggest) first\b",
        "@ranked",
    )
    sentence.mark(r"^(?:rank|sort|order|list) (?:all )?(?:the |my )?(?=[a-z ]+s (?:by\b|@ranked))", "top")
    sentence.mark(r"\bby how much(?: memory)?", "@ranked")

    def limit(match: re.Match[str]) -> str:
        sentence.set("limit", int(match[1]))
        return "@limit"

    count = r"(?<![\w.-])(\d{1,9})(?![\w.])"
    things = (
        r"(?:rows|results|entries|items|lines|allocations|tensors|blocks|sites|ops|modules|layers|collectives|leaks)"
    )
    sentence.take(rf"(?:(?<=\btop )|(?<=largest )|(?<=biggest )|(?<=worst )|(?<=heaviest )){count}", limit)
    sentence.take(rf"{count}(?= (?:{_RANKING}|most|highest|fullest|fastest|smallest|main)\b)", limit)
    sentence.take(rf"\b(?:limit(?:ed)?(?: it)?(?: to)?|head|first) {count}", limit)
    sentence.take(
        rf"\b(?:show|list|give|only|just|print|at most|max|up to|which|what)(?: me)?(?: the)? {count}(?= {things}\b|$)",
        limit,
    )
    sentence.take(rf"{count}(?= (?:rows|results|entries)\b)", limit)


def read_groupings(sentence: Sentence) -> None:
    """Leave a marker for each. Which of them is the grouping depends on the question."""
    if sentence.mark(_STACK, "@stack") or (not sentence.has(r"keep|kept|hold") and sentence.mark(_TRACEBACK, "@stack")):
        sentence.set("stack", True)
    sentence.mark(r"(?<=\beach )block\b|(?<=\bevery )block\b|(?<=\bper )block\b|(?<=\bwhich )block\b", "layer")
    sentence.take(r"\b(layer|module|step|line) by \1\b", lambda match: f"by {match[1]}")
    sentence.mark(
        r"\b(?:individual|single|separate)(?= (?:\w+ )?(?:allocation|tensor|block))|\bindividually\b|\bungrouped\b",
        "@by_block",
    )
    sentence.mark(
        r"\b(?:in|inside|within) the (?:library|framework)\b|\blibrary (?:lines|code)\b", "@which_library_line"
    )
    present = {name: nouns for name, nouns in _GROUPS.items() if sentence.has(nouns)}
    for name, nouns in present.items():
        sentence.take(
            rf"\b{_BY} (?:{nouns})\b|\b(?:{nouns}) (?<!allocation )(?:wise|level|breakdown)\b",
            lambda match, name=name: _grouping(sentence, name, match[0]),  # type: ignore[misc]
        )
    for name, nouns in present.items():
        if name not in ("block", "other"):
            _mark_ranked_group(sentence, name, nouns)


def _mark_ranked_group(sentence: Sentence, name: str, nouns: str) -> None:
    which = f"@which_{name}"
    sentence.mark(rf"(?<=\bwhich )(?:of (?:the|my) )?(?:@limit )?(?:{nouns})\b|(?<=\bwhat )(?:{nouns})\b", which)
    sentence.take(rf"\b({_RANKING}(?: @limit)?(?: memory)?|@limit) (?:{nouns})\b", lambda m: f"{m[1]} {which}")
    sentence.take(rf"(@by_[a-z]+ (?:and|,|then)) (?:{nouns})\b", lambda m: f"{m[1]} @by_{name}")
    sentence.take(rf"\b(?:{nouns}) (?=@ranked|(?:that|which|with) (?:\w+ )?(?:the )?most)", lambda _: which)


def _grouping(sentence: Sentence, name: str, words: str) -> str:
    if (
        words.startswith("across")
        and name in ("rank", "device", "node")
        and sentence.has(r"\b(?:top|largest|biggest)\b")
    ):
        return ""  # "the top 5 across all ranks" does not ask for five of each
    return f"@by_{name}" + (" breakdown" if words.endswith("breakdown") else "")
