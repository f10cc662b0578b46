"""The values that a row of the table can take from the words that it matched, such as {n} and {sizes[0]}."""

import re
from decimal import Decimal
from itertools import pairwise

from memtrace_analysis.questions.english.matching import Token
from memtrace_analysis.questions.english.table import WORDS
from memtrace_analysis.text.units import parse_size

_KINDS = ("devices", "ranks", "local_ranks", "nodes", "pids", "steps", "layer")
_MILLISECONDS = {"ms": 1, "mil": 1, "s": 1000, "sec": 1000, "min": 60_000, "h": 3_600_000}  # by a unit's first letters
_THROUGH = {"-", "to", "through", "thru"}
_MAX_LISTED = 1000  # a longer range stays one value, to keep the parser quick
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1000}
_FACTORS = {"double~": 2, "twice": 2, "triple~": 3, "quadruple~": 4, "halve~": 0.5, "half": 0.5}


class Slots:
    """Each attribute and public method is a slot."""

    def __init__(self, earlier: list[Token], matched: list[Token], notes: list[str]) -> None:
        self._earlier, self._matched, self._notes = earlier, matched, notes
        self.text = " ".join(token.text for token in matched)
        self.word = self.text.replace(" ", "_").removesuffix("s")
        self.seen = f"Read '{self.text}' as something that you saw, not as a filter."
        facts = [(key, value) for token in matched for key, value in token.facts.items() if value and key != "name"]
        self.key, self.value = facts[0] if facts else ("", "")
        self.values = ",".join(value for _, value in facts)
        self.modules = " ".join(value for key, value in facts if key == "module")
        # Ordinals count from 0, and are left out beside other numbers, as in "the first 5 steps".
        numbers = [token for token in matched if token.labels & {"#", "#.#", "one"}]
        self.numbers = [self._whole(token) for token in numbers or matched if token.number is not None]
        self.bounds, self.n = sorted(self.numbers), next(iter(self.numbers), 0)

    def __getitem__(self, slot: str) -> object:
        if shifted := re.fullmatch(r"n([-+]\d)", slot):
            return max(self.n + int(shifted[1]), 0)
        value = getattr(self, slot)
        return value() if callable(value) else value

    def kind(self) -> str:
        """The filter of the nearest noun, which "all ranks but 0" and "gpu 0 vs 1" do not repeat."""
        nouns = [*self._matched, *reversed(self._earlier)]
        return next(kind for noun in nouns for kind in _KINDS if noun.labels & WORDS[f"<{kind}>"])

    def total(self) -> Decimal:
        """A number in several words: "twenty five", "3 hundred and 20", "2 and a half"."""
        total = Decimal(0)
        for token in self._matched:
            total += Decimal("0.5") if token.text == "half" else token.number or 0
            total = (total or Decimal(1)) * _SCALES[token.text] if token.text in _SCALES else total
        return total

    def amount(self) -> object:
        """A decimal, or a factor such as "twice"."""
        factors = [_FACTORS[label] for token in self._matched for label in token.labels & _FACTORS.keys()]
        return next(iter(factors), self._matched[0].number)

    def length(self) -> int:
        """Of a sequence, where 8k is 8,192."""
        return self.n * 1024 // 1000 if "k" in self.text.split() else self.n

    def each(self) -> str:
        """The numbers of "0, 2 and 4-7", "the first and last" or "the last 3"."""
        if self._matched[0].text == "last" and any("#" in token.labels for token in self._matched):
            return ",".join(map(str, range(-self.n, 0)))
        found: list[int | str] = []
        for previous, token in pairwise([self._matched[0], *self._matched]):
            if token.number is None or (token.text == "one" and previous.number is not None):  # "the last one"
                continue
            low = high = self._whole(token)
            if found and isinstance(found[-1], int) and previous.labels & _THROUGH and "#" in token.labels:
                low, high = sorted((found[-1], high))
            found += range(low, high + 1) if high - low < _MAX_LISTED else [f"{low}-{high}"]
        return ",".join(map(str, dict.fromkeys(found)))

    def seconds(self) -> list[Decimal]:
        amounts = self._amounts("<time-unit>", Decimal(5 if "few" in self.text else 1))
        return [n * _MILLISECONDS.get(unit[:3], _MILLISECONDS.get(unit[0], 1)) / 1000 for n, unit in amounts]

    def sizes(self) -> list[int]:
        sizes = []
        for amount, spelled in self._amounts("<unit>", Decimal(1)):
            prefix, is_binary = spelled[0].upper().strip("B"), re.match(r".i(?:b|$)|..bi", spelled)
            sizes.append(parse_size(f"{amount:f}{prefix}{'iB' if is_binary else 'B'}"))
            if prefix and not is_binary:
                note = f"Read {amount:f} {prefix}B as {sizes[-1]:,} bytes. Write {prefix}iB for powers of 1024."
                self._notes.append(note)
        return sorted(sizes)

    def near(self) -> list[int]:
        """The range that "tensors of 4 MB" or "of about 4 MB" can mean."""
        ((amount, unit),) = self._amounts("<unit>", Decimal(1))
        low = Slots([], self._matched, []).sizes()[0]
        high = low if unit[0] == "b" else parse_size(f"{amount:f}{unit[0]}iB")
        margin = high // 10 if any(token.labels & WORDS["<about>"] for token in self._matched) else 0
        if (low, margin) != (high, 0):
            self._notes.append(f"Read '{self.text}' as from {low - margin:,} to {high + margin:,} bytes.")
        return [low - margin, high + margin]

    def _whole(self, token: Token) -> int:
        is_thousands = any(first is token and second.text == "k" for first, second in pairwise(self._matched))
        return int((token.number or 0) * (1000 if is_thousands else 1))

    def _amounts(self, term: str, usual: Decimal) -> list[tuple[Decimal, str]]:
        """Each number with the next unit after it, as in "10 to 50 MB"."""
        amounts: list[tuple[Decimal, str]] = []
        unit = ""
        for token in reversed(self._matched):
            if token.labels & {"#", "#.#"} and token.number is not None:
                amounts.insert(0, (token.number, unit))
            elif token.labels & WORDS[term] and (not unit or (amounts and token.text != "t")):
                unit = token.text
        return amounts or [(usual, unit)]
