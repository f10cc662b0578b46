"""Match a phrase of the table against a question's tokens. The header of phrases.txt gives the syntax.

A phrase maps the positions where it may start to those where it can then end. Nothing backtracks, so no input is slow.
"""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property

_SHORTHANDS = {"...": "[_]*", "^": "{not-after _}", "$": "{not-before _}"}


@dataclass(frozen=True)
class Token:
    """A word, a number, or a phrase that has been understood."""

    text: str
    labels: frozenset[str]  # each way in which the table can refer to it
    facts: dict[str, str] = field(default_factory=dict)  # filters, and the table's other keys
    number: Decimal | None = None


@dataclass(eq=False)
class Phrase:
    kind: str  # choice, sequence, a condition such as not-before, or how many times it may repeat
    parts: list[Phrase]
    labels: frozenset[str] = frozenset()  # single tokens that a choice also accepts

    @cached_property
    def needs(self) -> frozenset[str]:
        """It cannot match a question that has none of these labels, which rules out most phrases at once."""
        if self.kind == "choice":
            return self.labels.union(*(part.needs for part in self.parts))
        parts = self.parts if self.kind in ("sequence", "before", "after", "if") else []
        return next((part.needs for part in parts if "_" not in part.needs), frozenset("_"))


def compile_phrase(text: str, terms: dict[str, Phrase]) -> Phrase:
    for shorthand, longhand in _SHORTHANDS.items():
        text = text.replace(shorthand, longhand)
    pieces = iter(re.findall(r"\{[a-z-]+|\][*\d]?|[][()|}]|[^][()|{}\s]+", text))

    def up_to_closing(opening: str) -> Phrase:
        choice = Phrase("choice", [Phrase("sequence", [])])
        while (piece := next(pieces, ")"))[0] not in ")]}":
            if piece == "|":
                choice.parts.append(Phrase("sequence", []))
            elif piece[0] in "([{":
                choice.parts[-1].parts.append(up_to_closing(piece))
            else:
                named = [terms[term] for term in re.findall(r"<[a-z_-]+>", piece)]
                choice.parts[-1].parts.append(Phrase("choice", named, frozenset(piece.split("/"))))
        return choice if opening == "(" else Phrase(opening[1:] or piece[1:] or "1", [choice])

    return up_to_closing("(")


class Sentence:
    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        self._labels = [{"_", *token.labels} for token in tokens] + [set()]
        self._ends: dict[Phrase, set[int]] = {}
        values: dict[str, set[str]] = defaultdict(set)
        for key, value in (fact for token in tokens for fact in token.facts.items()):
            values[key].update(value.split(","))
        previous: set[str] = set()
        for token, labels in zip(tokens, self._labels, strict=False):
            if keys := token.facts.keys() - {"group", "name"}:
                labels.update(["@", "@same"] if keys & previous else ["@"])
                labels.update(f"@{key}+" for key in keys if len(values[key]) > 1)
                previous = keys
        self._present = {"_"}.union(*self._labels)

    def ends(self, phrase: Phrase) -> set[int]:
        """Where the matches of `phrase` end, wherever they start."""
        if phrase not in self._ends:
            self._ends[phrase] = self.reach(phrase, set(range(len(self._labels))))
        return self._ends[phrase]

    def reach(self, phrase: Phrase, starts: set[int]) -> set[int]:
        if phrase.needs.isdisjoint(self._present):
            return set()
        inner, is_positive = phrase.parts[:1], phrase.kind in ("before", "after", "if")
        match phrase.kind:
            case "choice":
                ends = {start + 1 for start in starts if not phrase.labels.isdisjoint(self._labels[start])}
                return ends.union(*[self.reach(part, starts) for part in phrase.parts]) if inner else ends
            case "sequence":
                for part in phrase.parts:
                    if not (starts := self.reach(part, starts)):
                        break
                return starts
            case "before" | "not-before":
                return {start for start in starts if bool(self.reach(inner[0], {start})) == is_positive}
            case "after" | "not-after":
                return {start for start in starts if (start in self.ends(inner[0])) == is_positive}
            case "if" | "unless":
                return starts if bool(self.ends(inner[0])) == is_positive else set()
        reached = set(starts)
        for _ in range(len(self.tokens) if phrase.kind == "*" else int(phrase.kind)):
            if not (starts := self.reach(inner[0], starts) - reached):
                break
            reached |= starts
        return reached
