"""Account for whatever no pattern took, so that no constraint is dropped in silence."""

import re

from memtrace_analysis.questions.english.sentence import Sentence
from memtrace_analysis.questions.english.spelling import is_known

_NOT_AN_INDEX = r"(?<!gpu )(?<!cuda )(?<!device )(?<!rank )(?<!node )(?<!step )(?<!top )(?<!first )(?<!last )(?<![-,] )"
_DESCRIPTIONS = r"[ahvlb]\d{2,3}s?|t4|rtx\d*|mi\d{3}x?|fsdp\d|zero\d|gpt\d|llama\d|\d+(?:\.\d+)?b"


def read_counts(sentence: Sentence) -> None:
    """Take the figures that describe a job ("8 processes", "3x", "90%"). They select nothing."""

    def observed(match: re.Match[str], marker: str) -> str:
        sentence.notes.append(f"Read '{match[0]}' as something that you saw, not as a filter.")
        return f"{marker} {match['noun'] or ''}"

    number = r"(?<![\w.])\d+(?:\.\d+)?"
    counted = r"(?:extra |other |more |python |cuda |different |stray )?(?:processes|pids|contexts|gpus|ranks|nodes|workers|copies)"
    sentence.take(rf"{_NOT_AN_INDEX}{number} (?P<noun>{counted})\b(?! \d)", lambda m: observed(m, "@count"))
    sentence.take(rf"{_NOT_AN_INDEX}{number} (?:x|times|%|percent)(?!\w)(?P<noun>)", lambda m: observed(m, "@times"))
    sentence.take(
        rf"\b(?:batch size|bs|seq\w* len\w*|context length|world size|(?:py)?torch|signal|code)(?: of| is| to)? -?{number}(?P<noun>)",
        lambda m: observed(m, "@setting"),
    )


def account(sentence: Sentence) -> None:
    """A stray number refuses the question. A stray name is looked for in the trace. Other words are reported."""
    words = sentence.text.split()
    unread = []
    for position, word in enumerate(words):
        if word.startswith("$name"):
            sentence.names.append(sentence.literal(word))
        elif word.startswith("$"):
            unread.append(sentence.literal(word))
        elif word.startswith("@") or is_known(word) or not re.search(r"\w", word):
            continue
        elif re.fullmatch(_DESCRIPTIONS, word):
            unread.append(word)
        elif re.match(r"-?\d", word):
            _stray_number(sentence, word)
        elif _is_placed(words[:position]):
            sentence.names.append(word)
        elif len(word) > 1:
            unread.append(word)
        else:
            continue
        if sentence.names and _is_negated(words[:position]) and word not in unread:
            sentence.problems.append(f"It is not clear what to exclude by '{sentence.names[-1]}'. Write: not in module NAME.")
    if unread:
        listed = ", ".join(f"'{word}'" for word in list(dict.fromkeys(unread))[:12])
        sentence.notes.append(f"Not applied, because memtrace has no filter for it: {listed}.")
    if len(unread) > 3 and len(unread) > len(words) / 2:
        sentence.problems.append("Too little of that was understood.")


def _stray_number(sentence: Sentence, word: str) -> None:
    if sentence.has("@pasted"):
        return
    sentence.problems.append(
        f"It is not clear what '{word}' refers to. Give it a noun or a unit, as in rank 3, cuda:3, step 3, top 3 "
        "or over 3 MiB."
    )


def _is_placed(before: list[str]) -> bool:
    lead = r"(?:in|inside|within|from|on|by|of|for|during|under|does|did|do)(?: (?:the|my|our|a))?"
    return re.search(rf"(?:^| )(?:{lead}|top|largest|biggest)$", " ".join(before[-3:])) is not None


def _is_negated(before: list[str]) -> bool:
    return re.search(r"\b(?:not|except|excluding|without|outside|ignoring|besides)(?: (?:in|from|on|of|by|for|the))*$", " ".join(before[-4:])) is not None
