"""A question while it is being read."""

import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from memtrace_analysis.questions.filters import FILTERS, LISTS
from memtrace_analysis.questions.question import Meanings

# Words that may stand between a negation and the thing that it negates.
_BRIDGE = (
    r"(?:on|in|from|for|by|of|at|to|the|a|an|any|those|these|what|that|which|is|are|was|were|ones?|stuff|things|"
    r"anything|everything|allocated|made|created|placed|running|stored|kept|cast|located|coming|come|owned|held|belonging|belong|living|"
    r"counting|count|including|include|show|showing|list|during|inside|part|allocations?|tensors?|memory|@role)"
)
NEGATION = (
    r"(?P<negated>\b(?:not|no|non|except|excepting|excluding|excludes?|excluded|other than|besides|apart from|"
    r"aside from|without|ignoring|ignore|outside|minus|skip|skipping|omit|omitting|hide|hiding|leave out|leaving out|"
    r"filter out|neither|nor|instead of|rather than|never ?mind|sans|(?<=\ball )but|(?<=thing )but|(?<=where )but|"
    r"(?<=one )but|(?<=body )but|(?:all|every|any) (?:[a-z]+ )but)"
    rf"(?: {_BRIDGE}\b){{0,4}} )?"
)
# Most questions have none of these, and are spared compiling NEGATION into every pattern.
_NEGATING = r"\b(?:no|ex|other|besides|apart|aside|without|ignor|out|minus|skip|omit|hid|ne|instead|rather|sans|but)"
_LIST_GAP = re.compile(r" (?:(?:, )?(?:or|and|nor) (?:on |in |from )?|, )(?:the )?")


@functools.cache
def compiled(pattern: str) -> re.Pattern[str]:
    """In the parser's patterns a word never begins inside a marker: `\\branks` does not match @ranks."""
    return re.compile(pattern.replace(r"\b", r"(?<![@$])\b"))


@dataclass
class Sentence:
    """`text` loses each span as it is understood, and keeps a marker such as @device in its place."""

    text: str
    filters: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # any one refuses the question
    literals: list[str] = field(default_factory=list)  # spans that normalising must not touch
    meanings: Meanings | None = None  # None until the trace has been asked
    names: list[str] = field(default_factory=list)  # what to ask it
    unknown: list[str] = field(default_factory=list)  # the words that it did not have either
    plain: str = ""  # the text when only its places and times had been taken
    shown_by: str | None = None  # the grouping for people, where programs get the usual one
    versus: bool = False  # a "vs" was inside a span that has been taken

    def has(self, pattern: str) -> bool:
        return compiled(pattern).search(self.text) is not None

    def look_up(self, name: str) -> dict[str, str]:
        self.names.append(name)
        return (self.meanings or {}).get(name, {})

    def take(self, pattern: str, read: Callable[[re.Match[str]], str | None]) -> None:
        """Replace each match by the marker that `read` returns. None leaves the match where it is."""

        def replace(match: re.Match[str]) -> str:
            marker = read(match)
            return match.group() if marker is None else f" {marker} "

        self.text = " ".join(compiled(pattern).sub(replace, self.text).split())

    def mark(self, pattern: str, marker: str) -> bool:
        """Replace each match by `marker`, and tell whether there was one."""
        found = self.has(pattern)
        self.take(pattern, lambda _: marker)
        return found

    def take_negatable(self, pattern: str, name: str, values: Callable[[re.Match[str]], Iterable[Any] | None]) -> None:
        """Add each match's values to the filter `name`, or to its exclusion after a negation."""

        last_negated: int | None = None  # where the previous match ended, if it was negated

        def read(match: re.Match[str]) -> str | None:
            nonlocal last_negated
            found = values(match)
            if found is None:
                return None
            # "not rank 0 or rank 1": the negation carries on through a list of like things.
            carried = last_negated is not None and _LIST_GAP.fullmatch(match.string, last_negated, match.start())
            negated = bool(match["negated"] or carried)
            last_negated = match.end() if negated else None
            self.add(name, found, negated=negated)
            return "@excluded" if negated else f"@{name}"

        self.take((NEGATION if self.has(_NEGATING) else "(?P<negated>)") + pattern, read)

    def add(self, name: str, values: Iterable[Any], negated: bool = False) -> None:
        if negated:
            if f"exclude_{name}" not in FILTERS:
                self.problems.append(f"memtrace can select by {FILTERS[name].noun}, but cannot exclude by it.")
                return
            name = f"exclude_{name}"
        if name in LISTS:
            self.filters[name] = list(dict.fromkeys([*self.filters.get(name, ()), *values]))
        else:
            earlier = self.filters[name].split(",") if name in self.filters else []
            self.filters[name] = ",".join(dict.fromkeys([*earlier, *values]))

    def set(self, name: str, value: Any) -> None:
        """Set a filter that has room for one value."""
        if self.filters.setdefault(name, value) != value:
            self.problems.append(
                f"The question gives two values for the {FILTERS[name].noun}: {self.filters[name]} and {value}."
            )

    def protect(self, literal: str, kind: str) -> str:
        """A one-word stand-in for text whose case and punctuation matter. It is spelt in letters alone."""
        self.literals.append(literal)
        return f"${kind}_" + "".join(chr(ord("a") + int(digit)) for digit in str(len(self.literals) - 1))

    def literal(self, stand_in: str) -> str:
        return self.literals[int("".join(str(ord(letter) - ord("a")) for letter in stand_in.rpartition("_")[2]))]
