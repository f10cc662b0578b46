"""Choose the likeliest question that uses every word and filter, or refuse."""

import copy
import re

from memtrace_analysis.questions.catalog import CATALOG
from memtrace_analysis.questions.english import cues, settle, vocabulary
from memtrace_analysis.questions.english.sentence import Sentence, compiled
from memtrace_analysis.questions.filters import FILTERS
from memtrace_analysis.questions.question import NotUnderstood

_USUAL = ("top_allocations", "peak", "breakdown", "leaks", "failure")
_OWN_WORD = 13  # the weight of a word that is evidence for a question
_NEAR = 14  # a question that is further behind the likeliest is not what was meant, even if it could use every word
_CLEAR = 8
_PLACED = {
    "top_allocations": "top allocations on {}", "peak": "peak memory on {}", "breakdown": "breakdown of {}",
    "contexts": "contexts on {}", "leaks": "leaks on {}", "timeline": "timeline of {}",
    "keepers": "keepers on {}",
}  # fmt: skip
# What a marker tells of, where it stands for no filter, and the questions to which that is only background.
_BACKGROUND = {
    "@setting": ("a setting of the job", {"leaks", "failure", "contexts", "collectives", "fragmentation"}),
    "@times": ("a ratio that you saw", {*vocabulary.SYMPTOMS, "compare", "peak", "host_memory"}),
    "@counting": ("a count", {"top_allocations", "lifetime", "keepers", "leaks", "collectives", "rpc"}),
    "@loss": ("the loss alone", {"top_allocations", "lifetime", "keepers", "leaks", "failure"}),
    "@pasted_timeout": ("that error", {"collectives", "failure"}),
}


def choose(sentence: Sentence, named: str | None = None) -> tuple[str, Sentence]:
    """The question, and the sentence as that question reads it."""
    scored = scores(sentence)
    likely = [named] if named else sorted((name for name in scored if scored[name]), key=lambda name: -scored[name])
    if not named:
        _refuse_other_subjects(sentence, likely, scored)
    if "@name" in sentence.text:  # the trace has yet to say what that is
        return likely[0], settled(sentence, likely[0])
    objections = []
    for name in (name for name in likely if scored[name] >= scored[likely[0]] - _NEAR):
        trial = settled(sentence, name)
        if not (objection := next(iter(trial.problems), None) or _objection(trial, name)):
            return name, trial
        objections.append((len(_unused(trial, name)), objection))
    raise refusal(sentence, min(objections, key=lambda objection: objection[0])[1])


def settled(sentence: Sentence, name: str) -> Sentence:
    trial = copy.deepcopy(sentence)
    settle.settle(trial, name)
    return trial


def scores(sentence: Sentence) -> dict[str, int]:
    text = sentence.text + (" @versus" if sentence.versus else "")
    return {
        name: sum(weight for weight, pattern in evidence if compiled(pattern).search(text))
        + _OWN_WORD * any(vocabulary.is_evidence_for(name, word) for word in text.split())
        for name, evidence in cues.CUES.items()
    }


def _refuse_other_subjects(sentence: Sentence, likely: list[str], scored: dict[str, int]) -> None:
    if compiled(cues.ANOTHER_RUN).search(sentence.plain) and not sentence.has(r"\b(?:orphan|zombie|left ?over|still)"):
        raise refusal(
            sentence, "A question reads one run. To compare two, give both paths: memtrace diff OLD_TRACE NEW_TRACE."
        )
    about_memory = sentence.has(cues.ABOUT_MEMORY)
    excuses = {"unless about memory": about_memory, "unless clear": max(scored.values()) >= _CLEAR}
    for when, reason, pattern in cues.REFUSALS:
        if compiled(pattern).search(sentence.plain) and not excuses.get(when):
            raise refusal(sentence, reason)
    if not likely:
        is_near = about_memory or sentence.filters
        raise refusal(sentence, "That could mean several things." if is_near else "That was not understood.")


def _unused(sentence: Sentence, name: str) -> list[str]:
    words = (word for word in sentence.text.split() if re.search(r"[\w%]", word))
    return [
        word
        for word in words
        if (word.startswith(("@by_", "@which_")) or word[0] != "@") and not vocabulary.belongs_to(name, word)
    ]


def _objection(sentence: Sentence, name: str) -> str | None:
    """Why answering the question `name` would be answering another than the one that was asked."""
    if sentence.unknown:
        return (
            f"'{sentence.unknown[0]}' is neither a word that memtrace can apply, nor the name of anything in the trace."
        )
    for word in _unused(sentence, name):
        if re.match(r"-?\d", word):
            if "@pasted" not in sentence.text:
                return (
                    f"It is not clear what '{word}' refers to. Give it a noun or a unit, as in rank 3, cuda:3, step 3, "
                    "top 3 or over 3 MiB."
                )
        elif word[0] == "@":
            group = word.partition("_")[2].replace("_", " ")
            how = "in that way" if group == "other" else f"by {group} here"
            return f"The nearest question, `{name}`, cannot group its rows {how}."
        else:
            shown = sentence.literal(word) if word[0] == "$" else word
            return f"The nearest question, `{name}`, has no use for '{shown}', and would answer something else."
    for marker, (what, users) in _BACKGROUND.items():
        if marker in sentence.text and name not in users:
            return f"The nearest question, `{name}`, has no use for {what}, and would answer something else."
    for key, value in sentence.filters.items():
        if reason := CATALOG[name].objection(key, value):
            return f"The {FILTERS[key].noun} cannot be applied: {reason}."
    return None


def refusal(sentence: Sentence, reason: str) -> NotUnderstood:
    scored = scores(sentence)
    nearest = ["whatif"] * sentence.has(r"\b(?:fit|what if|would)\b")
    nearest += sorted((name for name in scored if scored[name]), key=lambda name: -scored[name])
    return NotUnderstood(reason, [_example(sentence, name) for name in list(dict.fromkeys([*nearest, *_USUAL]))[:3]])


def _example(sentence: Sentence, name: str) -> str:
    places = [*sentence.filters.get("devices", ()), *(f"rank {rank}" for rank in sentence.filters.get("ranks", ()))]
    if places and name in _PLACED and "-" not in places[0]:
        return _PLACED[name].format(places[0])
    return "top allocations" if name == "top_allocations" else CATALOG[name].examples[0]
