"""Sizes: thresholds ("over 500 MB") become filters, and observations ("it says 31 GB") do not."""

import re
from decimal import Decimal

from memtrace_analysis.questions.english.sentence import Sentence

_NUMBER = r"\d{1,18}(?:\.\d+)?(?:e\d)?"
_UNIT = r"(?:[kmgt]i?bs?|[mgt]i?|gigs?|megs?|(?:kilo|mega|giga|tera|kibi|mebi|gibi|tebi|[kmg])? ?bytes?|b)"
_SIZE = rf"(?<![\w.])({_NUMBER}) ?({_UNIT}|k)\b"
_MORE = (
    r"over|above|(?:more|bigger|larger|greater|higher|heavier) (?:than|then)(?: or equal to)?|exceed(?:s|ed|ing)?|"
    r"at least|beyond|past|upwards of|north of|in excess of|min(?:imum)?(?: size| bytes)?(?: of)?|cross(?:ed|es)?|"
    r"topped|gt|>=?|=>"
)
_LESS = (
    r"under|below|(?:less|smaller|lower|fewer|lighter) (?:than|then)(?: or equal to)?|at most|up to|"
    r"(?<!peak )max(?:imum)?(?: size| bytes)?(?: of)?|lt|<=?|=<"
)
_THINGS = r"(?:allocations?|tensors?|blocks?|buffers?|sites?|collectives?|anything|everything|ones?|leaks?|@op)"
_NEGATED = (
    r"(?P<negated>\b(?:not?|never|nothing|none|ignor\w+|exclud\w+|except|skip\w*|hide|without|omit|filter out)"
    rf"(?: (?:the|any|all|those|went|go|that|are|is|stuff|small|tiny|{_THINGS}))* )?"
)


def to_bytes(number: str, unit: str) -> int:
    """kB, MB and GB are powers of 1000, as are k, M, G and "gigs". KiB, MiB and GiB are powers of 1024."""
    power = 0 if unit.startswith("b") else "kmgt".index(unit[0]) + 1
    return int(Decimal(number) * (1024 if _is_binary(unit) else 1000) ** power)


def read(sentence: Sentence) -> None:
    if not sentence.has(r"\d(?:e\d)? ?[kmgtb]"):
        return
    sentence.take(
        rf"(?:\b(?P<lead>between|from|range(?: of)?) )?(?<![\w.])(?P<low>{_NUMBER}) ?(?P<unit>{_UNIT}|k)? "
        rf"(?P<link>and|to|-) (?P<high>{_NUMBER}) ?(?P<high_unit>{_UNIT})\b",
        lambda match: _range(sentence, match),
    )
    for name, comparison in (("min_bytes", _MORE), ("max_bytes", _LESS)):
        _thresholds(sentence, name, rf"{_NEGATED}(?<![a-z])(?:{comparison}) (?:about |around |~ )?{_SIZE}")
    _thresholds(
        sentence, "min_bytes", rf"{_NEGATED}{_SIZE} (?:\+|plus|(?:or|and) (?:more|up|above|over|\w+[gh]er))(?!\w)"
    )
    _thresholds(sentence, "max_bytes", rf"{_NEGATED}{_SIZE} (?:or|and) (?:less|smaller|under|below|lower)\b")
    sentence.take(
        rf"(?<=s )(?:that are |which are )?(?:(?:of )?(?:exactly|size|sized)|(?<=tensors )of|(?<=allocations )of|"
        rf"(?<=blocks )of|(?:of )?(?P<roughly>about|around|roughly|approximately|near|~)) {_SIZE}",
        lambda match: _exact(sentence, match),
    )
    sentence.take(_SIZE, lambda match: _observed(sentence, match))
    # In "nvidia-smi shows 9 GB but torch says 4", the second figure borrows the first one's unit.
    sentence.take(
        rf"(?P<before>@size .*\b(?:says?|shows|reports?|sees|gives|only|just|not|vs|versus)) ({_NUMBER})(?= ,|$)",
        lambda match: _borrowing(sentence, match),
    )


def _borrowing(sentence: Sentence, match: re.Match[str]) -> str:
    sentence.notes.append(f"Read '{match[2]}' as something that you saw, not as a filter.")
    return f"{match['before']} @size"


def _is_binary(unit: str) -> bool:
    return re.fullmatch(r"[kmgt]i(?:bs?)?|\w\wbi ?bytes?", unit) is not None


def _size(sentence: Sentence, number: str, unit: str) -> int:
    size = to_bytes(number, unit)
    if not _is_binary(unit) and not unit.startswith("b"):
        prefix = unit[0].upper()
        written = f"'{number} {unit}' as " if unit != f"{unit[0]}b" else ""
        sentence.notes.append(
            f"Read {written}{number} {prefix}B, which is {size:,} bytes. Write {prefix}iB for powers of 1024."
            if written
            else f"Read {number} {prefix}B as {size:,} bytes. Write {prefix}iB for powers of 1024."
        )
    return size


def _is_observation(match: re.Match[str]) -> bool:
    """In "why is gpu 0 over 70 GB" and "it grows by more than 1 GB" the asker tells; nothing is to be selected."""
    before = match.string[: match.start()].rpartition(" , ")[2]
    if re.search(rf"{_THINGS} (?:that |which )?(?:are |is |of )?$", before):
        return False
    asks_which = re.search(r"\b(?:which|who|what|any\w*|list|show|find|only|ranks|gpus|did|when|top)\b", before)
    tells = re.search(
        r"\b(?:why|how come|says?|shows|reports?|is|are|was|has|have|us[ei]\w*|go\w+|went|gr[oe]w\w*|by)\b", before
    )
    return bool(re.search(r"\bwhy\b|how come|\b(?:says|shows|reports)\b", before) or (tells and not asks_which))


def _thresholds(sentence: Sentence, name: str, pattern: str) -> None:
    def threshold(match: re.Match[str]) -> str | None:
        if not match["negated"] and _is_observation(match):
            return None
        opposite = "max_bytes" if name == "min_bytes" else "min_bytes"
        sentence.set(opposite if match["negated"] else name, _size(sentence, match[2], match[3]))
        return "@threshold"

    sentence.take(pattern, threshold)


def _range(sentence: Sentence, match: re.Match[str]) -> str | None:
    before = match.string[: match.start()]
    is_index = not match["unit"] and re.search(r"\b(?:gpu|cuda|device|rank|node|step|line|top)s? $", before)
    is_change = re.search(
        r"\b(?:went|go\w*|gr[oe]w\w*|jump\w*|ris\w+|rose|climb\w*|increas\w+|spik\w+|doubl\w+|drop\w*)\b", before
    )
    if is_index or (match["link"] == "and" and match["lead"] != "between"):
        return None
    if (is_change and match["lead"] == "from") or _is_observation(match):
        return _observed(sentence, match)
    ends = [
        _size(sentence, match["low"], match["unit"] or match["high_unit"]),
        _size(sentence, match["high"], match["high_unit"]),
    ]
    sentence.set("min_bytes", min(ends))
    sentence.set("max_bytes", max(ends))
    return "@threshold"


def _exact(sentence: Sentence, match: re.Match[str]) -> str | None:
    if not re.search(rf"{_THINGS} $", match.string[: match.start()]):
        return None
    number, unit = match[2], match[3]
    low, high = to_bytes(number, unit), to_bytes(number, unit if unit.startswith("b") else f"{unit[0]}ib")
    margin = high // 10 if match["roughly"] else 0
    if (low, margin) != (high, 0):
        sentence.notes.append(f"Read '{match[0]}' as from {low - margin:,} to {high + margin:,} bytes.")
    sentence.set("min_bytes", low - margin)
    sentence.set("max_bytes", high + margin)
    return "@threshold"


def _observed(sentence: Sentence, match: re.Match[str]) -> str | None:
    after = match.string[match.end() :]
    if re.fullmatch(r"[\d.]+ ?b", match[0]) and re.match(r" (?:model|param|llama)", after):
        return "@count"
    sentence.notes.append(f"Read '{match[0]}' as something that you saw, not as a filter.")
    return "@setting" if match[2] == "k" and re.match(r" (?:context|seq|token)", after) else "@size"
