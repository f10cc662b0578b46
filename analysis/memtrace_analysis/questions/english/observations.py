"""Figures and settings that describe a job ("8 processes", "3x", "on my A100"). They select nothing."""

import re

from memtrace_analysis.questions.english.sentence import Sentence

_NOT_AN_INDEX = (
    r"(?<!gpu )(?<!cuda )(?<!device )(?<!rank )(?<!node )(?<!step )(?<!top )(?<!non )(?<!first )(?<!last )(?<![-,] )"
)
_EQUIPMENT = r"[ahvlb]\d{2,3}s?|t4|rtx ?\d*|mi\d{3}x?|fsdp\d|zero\d|gpt\d|llama\d"


def read(sentence: Sentence) -> None:
    def observed(match: re.Match[str], marker: str) -> str:
        sentence.notes.append(f"Read '{match[0]}' as something that you saw, not as a filter.")
        return f"{marker} {match['noun'] or ''}"

    sentence.take(
        r"\b(?:(?:gradient|grad|activation) (?:checkpointing|accumulation|clipping)|mixed precision|amp|autocast)\b"
        r"(?: (?:on|enabled)(?= ,|$))?(?P<noun>)",
        lambda m: observed(m, "@setting"),
    )
    sentence.mark(r"\b(?:how many|number of|count of) (?=(?:\w+ )?(?:allocations|tensors|blocks)\b)", "@counting")
    if not sentence.has(r"\d"):
        return
    sentence.take(rf"\b(?:{_EQUIPMENT})\b(?P<noun>)", lambda m: observed(m, ""))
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
