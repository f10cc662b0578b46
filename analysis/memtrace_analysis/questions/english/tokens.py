"""Split a question into words, numbers and pieces of code."""

import re
from decimal import Decimal

from memtrace_analysis.questions.english.matching import Token
from memtrace_analysis.questions.english.table import KNOWN, WORDS
from memtrace_analysis.questions.names import NOUNS, Resolver

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_NUMBERS = {word: n for n, word in enumerate(_SMALL.split())} | {w: 20 + 10 * n for n, w in enumerate(_TENS.split())}
_INDEXES = {word: n for n, word in enumerate(_ORDINALS.split())} | {"last": -1, "final": -1, "latest": -1}
_ENDINGS = (("ed", ""), ("ed", "e"), ("ing", ""), ("ing", "e"), ("ly", ""))
_SIMPLER = (
    (r"https?://\S+|\b(?:e\.g|i\.e)\b\.?|/dev/(?=shm)|(?<=\bgc)\.collect\b|(?<=[\w)])'(?:re|ve|m|d|ll|ed|ing)\b", ""),
    (r"\bc10d::(\w+?)_?\b|torch\.device\(([^(),]{1,30}),?([^()]{0,9})\)", r"\1\2 \3"),
    (r"\b(?:can'?t|cannot|couldn'?t|unable to)\b", "can not"),
    (r"\bwon'?t\b", "will not"),
    (r"\b(is|are|was|were|do|does|did|has|have|had|should|would)n'?t\b", r"\1 not"),
    (r"\b(what|where|who|how|why|when|that|there|it(?='))'?s\b", r"\1 is"),
    (r"(?<=[\w)])'s\b|^[ ,;?!]+|[ ,.;?!]+$", ""),
    (r"\bw/o\b", "without"),
    (r"(?<![\d,])(?<!ranks )(?<!rank )\d{1,3}(?:,\d{3})+\b(?!,\d)", lambda match: match[0].replace(",", "")),
    (r"(?<![\d,])(\d+),(\d{1,2})(?= ?[kmgt]i?b\b)", r"\1.\2"),
    (r"(?<=\d) ?(?:\.\.+|--|->|~) ?(?=\d)", "-"),
)
_FILTERS = {noun: key for key, noun in NOUNS.items()} | {"host": "hosts"}
_NAMED = "|".join(_FILTERS)
_NOT_A_HOST = r"(?:gpu|cuda|rank|top|step|iter|device|card)-?\d+(?![\w-])|[a-z]+-(?:level|wide|side|by-)"
# Where a group is named for a filter, its text is that filter's value. What no group matches is skipped.
_PIECES = (
    r"(?:File [\"'])?(?P<file>(?:[A-Za-z]:)?[\w./\\~+-]*\w\.(?:py|ipynb)\b)[\"'`]?(?:(?::L?|#L| )(?P<line>\d+)\b)?",
    r"(?P<devices>(?:GPU|MIG)-[0-9a-f]{6}[0-9a-f-]*)|(?P<op>(?:aten\.|[A-Za-z_]\w*::)[A-Za-z_]\w*)",
    r"(?P<allocator>\w+_(?:mb|divisions|threshold)(?: ?[:=] ?| of | to | )\d+(?:\.\d+)?)",
    rf"(?i:(?:host(?:name)?|node|machine|server)[ =:]+(?!{_NOT_A_HOST})"
    r"(?P<hosts>[a-z][a-z0-9]*(?:[-._][a-z0-9]+)+|[a-z]+\d\w*))",
    rf"(?:(?P<noun>{_NAMED})(?: named| called)? |(?=.[^\"'`]+. (?:{_NAMED})))[\"'`](?P<quoted>[^\"'`]+)[\"'`]",
    r"(?P<code>(?:(?:\d+\.)+|(?<!\w)\.|(?=\w+(?:\.[\w*]|\[\d+\]|\(\))))[^\W\d]\w*(?:\.[\w*]+|\[\d+\])*)"
    r"(?P<arguments>\([^()]{0,60}\))?",
    r"(?P<word>\d+(?:st|nd|rd|th)\b|(?:\d+(?:\.\d+)?|(?<![\w.])\.\d+)(?:e\d\b)?|\w+|[<>!]=|[<>%+~]|(?<!\w)-(?![^\W\d])"
    r"|(?<=\d)-(?=[\d ]))|(?P<comma>[,.;?!])|(?P<conjunction>[&/])",
)


def word(text: str) -> Token:
    """A token for a word, number or sign, in lower case."""
    if digits := re.fullmatch(r"(\d+)(?:st|nd|rd|th)", text):
        return Token(text, frozenset({"#th"}), number=Decimal(max(int(digits[1]) - 1, 0)))
    if re.fullmatch(r"(?:\d+|\d*\.\d+)(?:e\d)?", text):
        labels = {text, "#", "#" * min(len(text), 4)} if text.isdigit() else {"#.#"}
        return Token(text, frozenset(labels), number=Decimal(text))
    nouns = {text, re.sub(r"(?<=\w[^s])s$", "", text), re.sub("(?<=ss|ch|sh)es$", "", text), re.sub("ies$", "y", text)}
    stems = {text.removesuffix(ending) + added for ending, added in _ENDINGS if text.endswith(ending)}
    stems |= {stem[:-1] for stem in stems if stem[-2:-1] == stem[-1:]}  # dropped, pinning
    labels = {*nouns, f"{text}!", *(f"{stem}~" for stem in nouns | {stem for stem in stems if len(stem) > 2})}
    labels |= {f"-{ending}" for ending in ("s", "ed", "ing", "ly", "est") if text.endswith(ending)}
    number = _NUMBERS.get(text, _INDEXES.get(text))
    if number is not None and number >= 0 and text != "one":  # "one" is mostly a pronoun
        labels.add("#" if text in _NUMBERS else "#th")
    return Token(text, frozenset(labels), number=None if number is None else Decimal(number))


def understood(text: str, facts: dict[str, str], labels: frozenset[str] = frozenset()) -> Token:
    values = {f"@{key}={value}" for key in facts for value in facts[key].split(",", 8)[:8]}
    return Token(text, labels | values | {f"@{key}" for key in facts}, facts)


def split(text: str, names: Resolver, notes: list[str]) -> list[Token]:
    for pattern, replacement in _SIMPLER:
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    tokens: list[Token] = []
    for piece in re.finditer("|".join(_PIECES), text):
        if piece["word"]:
            tokens += _words(piece["word"], names, notes)
        elif piece["code"]:
            tokens += _code(piece["code"], is_called=bool(piece["arguments"]))
        elif piece["file"]:
            tokens.append(understood(piece["file"], {"file": piece["file"], "name": piece["file"]}))
            tokens += [word("line"), word(piece["line"])] if piece["line"] else []
        elif piece["quoted"]:
            text = piece["quoted"]
            facts = {_FILTERS[piece["noun"]]: text} if piece["noun"] else {}
            tokens.append(
                understood(text, facts | {"name": text} if "file" in facts else facts) if facts else _name(text)
            )
        elif piece["comma"] or piece["conjunction"]:
            tokens.append(word("," if piece["comma"] else "and"))
        elif key := piece.lastgroup:
            value = re.sub(r" of | to | ?= ?| ?: | ", ":", piece[key]).replace("aten.", "aten::")
            tokens.append(understood(piece[0], {key: value}))
    return tokens


def _name(text: str) -> Token:
    marks = {"@unknown", "@class"} if re.search("[a-z][A-Z]", text) else {"@unknown"}
    return understood(text, {"name": text}, word(text.lower()).labels | marks)


def _is_english(text: str) -> bool:
    forms = {label.rstrip("~") for label in word(text).labels}
    is_listed = not KNOWN.isdisjoint(forms) and WORDS["<also-names>"].isdisjoint(forms)
    return is_listed or word(text).number is not None or not re.match(r"\w", text)


def _words(text: str, names: Resolver, notes: list[str]) -> list[Token]:
    lower = text.lower()
    if lower in WORDS["<code>"] or _is_english(lower):
        return [word(part) for part in lower.split("_")] if lower in WORDS["<code>"] else [word(lower)]
    joined = re.fullmatch(r"([a-z]+(?:_rank)?)_?(\d+)", lower)  # gpu0 and rnak3, but not conv1
    if joined and (noun := _corrected(joined[1])).removesuffix("s") in WORDS["<numbered>"]:
        return [*map(word, noun.split("_")), word(joined[2])]
    if re.search("_|[a-z][A-Z]", text):
        return [_name(text)]
    if (corrected := _corrected(lower)) == lower or names.resolve(lower):
        return [_name(lower)]
    notes.append(f"Read '{lower}' as '{corrected}'.")
    return [word(corrected)]


def _corrected(text: str) -> str:
    """The keyword that `text` is a typo of, or else `text`."""
    if not re.fullmatch("[a-z]{3,}", text) or _is_english(text) or text in KNOWN or text in WORDS["<not-typos>"]:
        return text
    from rapidfuzz.distance import OSA

    near = [(OSA.distance(text, key), sorted(text) != sorted(key), key) for key in WORDS["<keywords>"]]
    for distance, has_other_letters, keyword in sorted(near):
        # Short words are close to many others, so only the commonest typos count for them.
        is_likely = text[0] == keyword[0] and (len(text) > 4 or (len(text) == 4 and len(keyword) != 4))
        if distance <= (2 if len(text) >= 9 else 1) and (is_likely or not has_other_letters):
            return keyword
    return text


def _code(text: str, is_called: bool) -> list[Token]:
    """A dotted path or a call: `torch.cat`, `nn.Linear`, `layers[3].mlp.weight`, `trainer.train()`."""
    path = re.sub(r"^self\.|\.\*$", "", re.sub(r"\[(\d+)\]", r".\1", text).strip("."))
    *owners, last = path.split(".")
    if text.endswith(".*"):  # whatever else its words could mean
        return [understood(text, {"module": path if owners else f"{path}.*"})]
    if last in ("weight", "grad") or (last == "forward" and owners[-1:] not in (["model"], ["net"], ["module"])):
        return [understood(text, {"module": ".".join(owners)}), word(last)] if owners else [word(last)]
    if last == "step":
        return [word("optimizer"), word("step")]
    if is_called and last in ("cuda", "to", "cpu", "half", "float"):
        return [understood(text, {"op": "aten::to"})]
    is_torch, is_op = owners[:1] in (["torch"], ["F"], ["dist"]), last not in WORDS["<not-ops>"]
    is_english = last.lower() in WORDS["<code>"] or re.fullmatch(r"b?float\d+|u?int\d+|bool|Module", last)
    if is_english or ({"dist", "distributed", "rpc"} & {*owners} and is_op) or (not owners and _is_english(last)):
        return [word(part) for part in ("rpc" if "rpc" in owners else last.lower()).split("_")]
    if "nn" in owners and last[:1].isupper():
        return [understood(text, {"module": last})]
    if is_torch or is_called:
        return [understood(text, {"op": last} if is_torch and is_op and "cuda" not in owners else {"call": path})]
    return [understood(text, {"module": path, "name": path} if owners and last.isidentifier() else {"module": path})]
