"""Choose the question, or refuse."""

import re

from memtrace_analysis.questions.catalog import CATALOG
from memtrace_analysis.questions.english import cues
from memtrace_analysis.questions.english.sentence import Sentence, compiled
from memtrace_analysis.questions.english.spelling import is_known
from memtrace_analysis.questions.question import NotUnderstood

_USUAL = ("top_allocations", "peak", "breakdown", "leaks", "failure")
_DECISIVE = 13  # the weight of a cue that names its question outright
_CLEAR = 8
_WEAK = 5
_PER_UNUSED_FILTER = 3
_PLACED = {
    "top_allocations": "top allocations on {}", "peak": "peak memory on {}", "breakdown": "breakdown of {}",
    "contexts": "contexts on {}", "leaks": "leaks on {}", "timeline": "timeline of {}",
    "keepers": "keepers on {}",
}  # fmt: skip


def choose(sentence: Sentence) -> str:
    scored = scores(sentence)
    best = max(scored, key=lambda name: scored[name] and max(scored[name] - _penalty(sentence, name), 0.5))
    if sentence.has(cues.ANOTHER_RUN) and not sentence.has(r"\b(?:orphan|zombie|left ?over|still)"):
        raise refusal(
            sentence, "A question reads one run. To compare two, give both paths: memtrace diff OLD_TRACE NEW_TRACE."
        )
    excuses = {"unless about memory": sentence.has(cues.ABOUT_MEMORY), "unless clear": scored[best] >= _CLEAR}
    for when, reason, pattern in cues.REFUSALS:
        if sentence.has(pattern) and not excuses.get(when):
            raise refusal(sentence, reason)
    about_memory = sentence.has(cues.ABOUT_MEMORY) or sentence.filters
    is_foreign = not all(word[0] in "@$," or is_known(word) for word in sentence.text.split())
    is_weak = scored[best] <= (_WEAK if is_foreign and not about_memory else 0)
    if is_weak or (best == "top_allocations" and not sentence.has(cues.ABOUT_SIZE)):
        raise refusal(sentence, "That could mean several things." if about_memory else "That was not understood.")
    _refuse_two_questions(sentence)
    return best


def scores(sentence: Sentence, text: str | None = None) -> dict[str, int]:
    text = text or sentence.text + (" @versus" if sentence.versus else "")
    return {
        name: sum(weight for weight, pattern in evidence if compiled(pattern).search(text))
        for name, evidence in cues.CUES.items()
    }


def _penalty(sentence: Sentence, name: str) -> int:
    """Of two likely questions, the one that can apply every constraint was meant."""
    wanted = {*sentence.filters, *["role"] * sentence.has("@role")} - {"at"}
    return _PER_UNUSED_FILTER * len(wanted - CATALOG[name].filters)


def refusal(sentence: Sentence, reason: str) -> NotUnderstood:
    scored = scores(sentence)
    nearest = ["whatif"] * sentence.has(r"\b(?:fit|what if|would)\b")
    nearest += sorted((name for name in scored if scored[name]), key=lambda name: -scored[name])
    return NotUnderstood(reason, [_example(sentence, name) for name in list(dict.fromkeys([*nearest, *_USUAL]))[:3]])


def _refuse_two_questions(sentence: Sentence) -> None:
    """Answering half of "show leaks and contexts" would drop the other half."""
    named = []
    for clause in re.split(r"\b(?:and|or|also|plus)\b", sentence.text):
        scored = scores(sentence, clause or " ")
        best = max(scored, key=scored.__getitem__)
        is_named = scored[best] >= _DECISIVE or clause.strip() in CATALOG
        if is_named and len(clause.split()) <= 4 and best != "compare":
            named.append(best)
    if len(set(named)) > 1:
        examples = [_example(sentence, name) for name in dict.fromkeys(named)]
        raise NotUnderstood("That is more than one question. Ask them one at a time.", examples)


def _example(sentence: Sentence, name: str) -> str:
    places = [*sentence.filters.get("devices", ()), *(f"rank {rank}" for rank in sentence.filters.get("ranks", ()))]
    if places and name in _PLACED and "-" not in places[0]:
        return _PLACED[name].format(places[0])
    return "top allocations" if name == "top_allocations" else CATALOG[name].examples[0]
