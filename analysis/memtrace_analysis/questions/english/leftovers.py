"""Account for whatever no pattern took, so that no constraint is dropped in silence."""

import re

from memtrace_analysis.questions.english.sentence import Sentence
from memtrace_analysis.questions.english.spelling import is_inflection, is_known

_NOT_AN_INDEX = (
    r"(?<!gpu )(?<!cuda )(?<!device )(?<!rank )(?<!node )(?<!step )(?<!top )(?<!non )(?<!first )(?<!last )(?<![-,] )"
)
_DESCRIPTIONS = r"[ahvlb]\d{2,3}s?|t4|rtx\d*|mi\d{3}x?|fsdp\d|zero\d|gpt\d|llama\d|\d+(?:\.\d+)?b"
_ARTICLE = r"(?: (?:the|my|our|a))?$"
_WITHIN = rf"\b(?:in|inside|within|from|during|while|at){_ARTICLE}"
_PLACED = rf"\b(?:in|inside|within|from|on|by|of|for|during|while|under|does|did|do|top|largest|biggest){_ARTICLE}"
_NEGATED = r"\b(?:not|except|excluding|without|outside|ignoring|besides)(?: (?:in|from|on|of|by|for|during|the))*$"
# Ordinary words that people also give to regions and functions.
_ACTIVITIES = r"warmup|setup|startup|init\w*|load(?:ing)?|compile|build(?:ing)?|main|dataset|output|generat\w+"
# Ordinary words that would narrow the answer if memtrace could apply them.
_UNSUPPORTED = (
    r"average|cumulative|early|late|earlier|later|today|half|stages?|pool|small|tiny|first|last|final|second|seconds|"
    r"minutes?|hours?|epochs?|warmup|startup|minimum|unknown|except|excluding|ignoring"
)
_NAMED_THINGS = ("allocations", "tensors", "memory", "calls", "ops")
_FIRST_FAILURE = r"\b(?:oom|fail|die|crash|kill|error|came|ran out)"


def read_counts(sentence: Sentence) -> None:
    """Take the figures that describe a job ("8 processes", "3x", "90%"). They select nothing."""

    def observed(match: re.Match[str], marker: str) -> str:
        sentence.notes.append(f"Read '{match[0]}' as something that you saw, not as a filter.")
        return f"{marker} {match['noun'] or ''}"

    if not sentence.has(r"\d [a-z%]|(?:size|bs|len\w*|torch|signal|code|expect\w*|of|be|than|just) "):
        return
    number = r"(?<![\w.])\d+(?:\.\d+)?"
    counted = (
        r"(?:extra |other |more |python |cuda |different |stray )?(?:processes|pids|contexts|gpus|ranks|nodes|"
        r"workers|copies)"
    )
    sentence.take(rf"{_NOT_AN_INDEX}{number} (?P<noun>{counted})\b(?! \d)", lambda m: observed(m, "@count"))
    sentence.take(
        rf"\b(?:expected|expect|instead of|should be|rather than|not just) {number}(?= ,|$)(?P<noun>)",
        lambda m: observed(m, "@setting"),
    )
    sentence.take(rf"\b(?:every|per|each) {number} steps\b(?P<noun>)", lambda m: observed(m, "@by_step"))
    sentence.take(rf"{_NOT_AN_INDEX}{number} (?:x|times|%|percent)(?!\w)(?P<noun>)", lambda m: observed(m, "@times"))
    sentence.take(
        r"\b(?:batch size|bs|seq\w* len\w*|context length|world size|(?:py)?torch|signal|code)(?: of| is|"
        rf" to)? -?{number}(?P<noun>)",
        lambda m: observed(m, "@setting"),
    )


def account(sentence: Sentence, name: str) -> None:
    """A stray number refuses the question. A stray name is looked for in the trace. Other words are reported."""
    words = sentence.text.split()
    unused = []
    for position, word in enumerate(words):
        before = " ".join(words[max(position - 4, 0) : position])
        if word.startswith("$name"):
            _name(sentence, sentence.literal(word), before)
        elif word.startswith("$"):
            unused.append(sentence.literal(word))
        elif re.fullmatch(_DESCRIPTIONS, word):
            unused.append(word)
        elif re.match(r"-?\d", word):
            _stray_number(sentence, word)
        elif re.fullmatch(_ACTIVITIES, word) and re.search(_WITHIN, before):
            _name(sentence, word, before)
        elif re.fullmatch(_UNSUPPORTED, word) and not (word == "first" and sentence.has(_FIRST_FAILURE)):
            unused.append(word)
        elif word.startswith("@") or is_known(word) or is_inflection(word) or not re.search(r"\w", word):
            continue
        elif noun := re.search(r"\b(?:on|of|for|at|in|from) (gpu|cuda|device|rank|step)$", before):
            sentence.problems.append(f"'{word}' is not a number. Write, for example, {noun[1]} 0.")
        elif re.search(_PLACED, before) or (words[position + 1 :] or [""])[0] in _NAMED_THINGS:
            _name(sentence, word, before)
        else:
            unused.append(word)
    if name not in ("compare", "breakdown", "contexts", "collectives", "failure", "rpc"):
        unused += re.findall(r"\b(?:other|another|own|same|some) (?:gpu|device|rank|node)s?\b", sentence.text)
    unused += re.findall(r"\bby (?:count|number|name|age|time|lifetime)\b", sentence.text)
    if unused:
        listed = ", ".join(f"'{word}'" for word in list(dict.fromkeys(unused))[:12])
        sentence.notes.append(f"These words were not applied: {listed}.")
    if len(unused) > 3 and len(unused) > len(words) / 2:
        sentence.problems.append("Too little of that was understood.")


def _name(sentence: Sentence, name: str, before: str) -> None:
    if re.search(_NEGATED, before):
        sentence.problems.append(f"It is not clear what to exclude by '{name}'. Write: not in module NAME.")
    sentence.names.append(name)


def _stray_number(sentence: Sentence, word: str) -> None:
    if sentence.has("@pasted"):
        return
    sentence.problems.append(
        f"It is not clear what '{word}' refers to. Give it a noun or a unit, as in rank 3, cuda:3, step 3, top 3 "
        "or over 3 MiB."
    )
