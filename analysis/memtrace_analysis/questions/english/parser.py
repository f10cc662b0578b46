"""Replace a question's phrases by their meanings, then choose the likeliest question that can use all that is left."""

import re
import unicodedata
from dataclasses import replace
from typing import NamedTuple

from memtrace_analysis.questions.catalog import CATALOG, CHANGES
from memtrace_analysis.questions.english import pasted
from memtrace_analysis.questions.english.matching import Sentence, Token
from memtrace_analysis.questions.english.slots import Slots
from memtrace_analysis.questions.english.table import ROWS, TERMS, WORDS, Row
from memtrace_analysis.questions.english.tokens import split, understood, word
from memtrace_analysis.questions.filters import FILTERS, LISTS, checked
from memtrace_analysis.questions.names import Meanings, Resolver
from memtrace_analysis.questions.question import NotUnderstood, Question, UnknownName
from memtrace_analysis.text.layout import grouped

_LONGEST_PASTE = 50_000
_LONGEST_QUESTION = 600  # characters, without a pasted error
_ASCII = str.maketrans(
    {"‘": "'", "’": "'", "“": '"', "”": '"', "–": "-", "—": " , ", "−": "-", "≥": ">=", "≤": "<=", "≠": "!=", "×": "x"}
    | {"@": " at "}
)
_NEAR = 14  # a question with this much less evidence than the likeliest is not what was meant
_CLEAR = 8  # enough evidence to answer a question that is worded as a request for advice
_USUAL = ("top_allocations", "peak", "breakdown", "leaks", "failure")
# The table's keys that stand for a filter: its name, and what comes before each value.
_ALIASES = {"layer": ("module", "layer "), "epoch": ("region", "epoch "), "library": ("file", "")}
_SEVERAL = LISTS | {"phase", "category", "op", "module", "dtype", "file", "call", "region", "allocator", "setting"}


class _Reading(NamedTuple):
    question: Question
    reasons: list[str]  # why it would not be what was asked
    ignored: list[str]  # the words that it does not use, and that cannot change the answer
    unknown: list[str]  # those that stand where a name would, and name nothing


def read(text: str, meanings: Meanings | None) -> Question:
    """Read English, or a question's name followed by English. Raises NotUnderstood."""
    notes: list[str] = []
    names = Resolver(meanings)
    words = _replaced(Sentence(_tokens(text, names, notes)), "spellings", notes)
    if whatif := _as_whatif(words, notes):
        return whatif
    sentence = _replaced(words, "filters", notes)
    for row in _matching(words, "refusals", "refuse"):
        if "advice" not in row.facts:
            raise _refusal(sentence, row.argument)
    sentence = _with_names(sentence, names)
    try:
        question = _likeliest(words, sentence, notes)
    except NotUnderstood:
        # A word of ours that no question can use there may be a name too, as in "the pool".
        places = {end - 1 for end in sentence.ends(TERMS["<noun-of-ours>"])}
        found = {place: named for place in places if (named := names.resolve(sentence.tokens[place].text))}
        if meanings is None and names.pending:
            return Question(_USUAL[0], names=tuple(names.pending))
        if not found:
            raise
        tokens = [understood(each.text, found[at]) if at in found else each for at, each in enumerate(sentence.tokens)]
        question = _likeliest(words, Sentence(tokens), notes)
    return replace(question, names=tuple(names.pending))


def _likeliest(words: Sentence, sentence: Sentence, notes: list[str]) -> Question:
    notes = list(notes)
    sentence = _narrowed(_replaced(_replaced(sentence, "combinations", notes), "negations", notes))
    scores = _scores(sentence)
    for row in _matching(words, "refusals", "refuse"):
        if max(scores.values(), default=0) < _CLEAR:
            raise _refusal(sentence, row.argument)
    if not scores:
        is_related = words.ends(TERMS["<about-memory>"]) or _filters(sentence.tokens, [])
        raise _refusal(sentence, "That could mean several things." if is_related else "That was not understood.")
    readings = [_as_question(name, sentence, notes) for name in scores if scores[name] >= max(scores.values()) - _NEAR]
    if whole := next((each for each in readings if not each.reasons and not each.ignored), None):
        return whole.question
    if not readings[0].reasons:
        if max(scores.values()) < _CLEAR and not words.ends(TERMS["<about-memory>"]):
            raise _refusal(sentence, f"That was not understood: '{readings[0].ignored[0]}' may be what it is about.")
        return readings[0].question
    nearest = min((each for each in readings if each.reasons), key=lambda each: len(each.reasons))
    refusal = _refusal(sentence, nearest.reasons[0])
    if nearest.unknown:
        reason = (
            f"'{nearest.unknown[0]}' is neither a word that memtrace can apply, nor the name of anything in the trace."
        )
        raise UnknownName(nearest.unknown[0], reason, refusal.suggestions)
    raise refusal


def _tokens(text: str, names: Resolver, notes: list[str]) -> list[Token]:
    plain = re.sub(r"\x1b\[[0-9;]*m", "", unicodedata.normalize("NFKC", text[-_LONGEST_PASTE:])).translate(_ASCII)
    plain = " ".join("".join(letter if letter.isprintable() else " " for letter in plain).split())
    before, facts, after = pasted.find(plain)
    if len(before + after) > _LONGEST_QUESTION:
        raise _refusal(Sentence([]), f"The question is too long. Keep it under {_LONGEST_QUESTION} characters.")
    if facts:
        notes.append("The pasted error message identifies the event. Its other figures are not filters.")
    error = [understood("that error", {key: value}) for key, value in facts.items()]
    return [*split(before, names, notes), *error, *split(after, names, notes)]


def _matching(sentence: Sentence, section: str, kind: str) -> list[Row]:
    return [row for row in ROWS[section] if row.kind == kind and sentence.ends(row.phrase)]


def _replaced(sentence: Sentence, section: str, notes: list[str]) -> Sentence:
    """From left to right, replace the longest phrase that starts at each word. Of equals, the earlier row wins."""
    rows, tokens = _matching(sentence, section, "replace"), sentence.tokens
    result: list[Token] = []
    start = 0
    while start < len(tokens):
        ends = [max(sentence.reach(row.phrase, {start}), default=start) for row in rows]
        end = max(ends, default=start)
        if end == start:
            result.append(tokens[start])
            start += 1
            continue
        row, slots = rows[ends.index(end)], Slots(tokens[:start], tokens[start:end], notes)
        facts = {key.format_map(slots): value.format_map(slots) for key, value in row.facts.items()}
        if note := facts.pop("note", None):
            notes.append(note)
        if facts:
            # A lone word keeps its labels, since "ranks" or "blocks" may turn out not to be a grouping.
            is_word = end == start + 1 and not tokens[start].facts and tokens[start].number is None
            is_word &= section != "spellings"  # or the filters would replace it again
            result.append(understood(slots.text, facts, tokens[start].labels if is_word else frozenset()))
        result += map(word, row.argument.format_map(slots).split())
        start = end
    return Sentence(result)


def _with_names(sentence: Sentence, names: Resolver) -> Sentence:
    """Replace each name by the filter that the trace has for it. Two words may be one name, as `hidden states` are."""
    tokens = list(sentence.tokens)
    for end in sorted(sentence.ends(TERMS["<two-word-name>"]), reverse=True):
        first, second = sentence.tokens[end - 2 : end]
        text = f"{first.text} {second.text}"
        if tokens[end - 1] is second and (found := names.resolve(text.replace(" ", "_"))):
            noun = [second] if "group" in second.facts else []  # it may also be what the rows are
            tokens[end - 2 : end] = [understood(text, found), *noun]
    return Sentence([_resolved(token, names) for token in tokens])


def _narrowed(sentence: Sentence) -> Sentence:
    """In "what does attention use in the UNet" the later module narrows the earlier one, and is not added to it."""
    tokens = list(sentence.tokens)
    for end in sorted(sentence.ends(TERMS["<outer-module>"]), reverse=True):
        outer = tokens.pop(end - 1)
        place = max(place for place, token in enumerate(tokens[: end - 1]) if "module" in token.facts)
        tokens[place] = understood(
            tokens[place].text, {"module": f"{tokens[place].facts['module']} {outer.facts['module']}"}
        )
    return Sentence(tokens)


def _resolved(token: Token, names: Resolver) -> Token:
    usual = next((key for key in token.facts if key not in ("name", "unknown")), None)
    found = names.resolve(token.facts["name"], usual) if "name" in token.facts else None
    return understood(token.text, found) if found else token


def _scores(sentence: Sentence) -> dict[str, int]:
    """The questions that have any evidence, likeliest first. Of equals, the earlier in the table is first."""
    scores = {name: sum(int(row.argument) for row in _matching(sentence, name, "evidence")) for name in list(ROWS)}
    return {name: score for name, score in sorted(scores.items(), key=lambda pair: -pair[1]) if score > 0}


def _as_whatif(words: Sentence, notes: list[str]) -> Question | None:
    """A question about a job that was not run. It is refused if it asks for any change that cannot be replayed."""
    supposes = words.ends(TERMS["<supposes>"])
    if not supposes and not words.ends(TERMS["<asks-effect>"]):
        return None
    question, reasons, *_ = _as_question("whatif", words, notes)
    changes = question.filters.keys() & CHANGES
    # Other questions have sizes too, so a size among other words is a GPU's only if the question says so.
    is_only_size = changes <= {"gpu", "gpu_memory"} and (not supposes or (reasons and words.ends(TERMS["<any-size>"])))
    if not changes or is_only_size or (reasons and not supposes):
        return None
    if reasons:
        raise NotUnderstood(reasons[0], CATALOG["whatif"].examples)
    return question


def _as_question(name: str, sentence: Sentence, notes: list[str]) -> _Reading:
    notes, reasons = list(notes), [row.argument for row in _matching(sentence, name, "refuse")]
    tokens = _replaced(sentence, name, notes).tokens
    filters = _filters(tokens, reasons)
    groups = [(token.facts.get("by") or token.facts.get("which", ""), token) for token in tokens]
    groups = [(group, token) for group, token in groups if group in CATALOG[name].groupings]
    # Rows are separate for each rank and device in any case, so those are the grouping only if nothing else is.
    defaults = [{"group_by": group} for group, _ in groups if group not in ("rank", "device")]
    defaults += [row.facts for row in _matching(sentence, name, "default")]
    defaults += [{"group_by": group} for group, token in groups if "by" in token.facts]
    for default in defaults:
        filters = default | filters
    shown_by = filters.pop("shown_by", None)
    usable = WORDS[name] | {f"@{how}={filters.get('group_by')}" for how in ("by", "which")}
    unused = [token for token in tokens if not (token.labels & usable or _filters([token], []))]
    by_harmless = grouped(unused, lambda token: _is_harmless(token, name, sentence))
    ignored, unused = [token.text for token in by_harmless[True]], by_harmless[False]
    reasons += [_unused(token, name) for token in unused]
    if ignored:
        notes.append(f"Ignored: {', '.join(map(repr, dict.fromkeys(ignored)))}.")
    for key, value in filters.items():
        if reason := CATALOG[name].objection(key, value):
            reasons.append(f"The {FILTERS[key].noun} cannot be applied: {reason}.")
    question = Question(name, checked(filters), tuple(dict.fromkeys(notes)), shown_by=shown_by)
    return _Reading(question, reasons, ignored, [token.text for token in unused if "@unknown" in token.labels])


def _is_harmless(token: Token, name: str, sentence: Sentence) -> bool:
    """Whether the answer is the same without a word. In a what-if, any word but an adverb may be another change."""
    places = {place for place, other in enumerate(sentence.tokens) if other is token}
    if (
        not places
        or token.facts.keys() - {"name", "unknown"}
        or token.number is not None
        or token.labels & WORDS["<cues>"]
    ):
        return False
    return not sentence.reach(TERMS["<matters>"], places) and (name != "whatif" or "-ly" in token.labels)


def _filters(tokens: list[Token], reasons: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    # Layers come before the modules inside them, and a bare "optimizer" after the categories that were named in full.
    ordered = sorted(tokens, key=lambda token: ("layer" not in token.facts, "bare" in token.facts))
    for key, values in (fact for token in ordered for fact in token.facts.items()):
        kind = key.removeprefix("exclude_")
        name, prefix = _ALIASES.get(kind, (kind, ""))
        key = key.replace(kind, name)
        value = ",".join(prefix + each for each in values.split(","))
        if name in FILTERS and key not in FILTERS:
            reasons.append(f"memtrace can select by {FILTERS[name].noun}, but cannot exclude by it.")
        elif key in found and name in _SEVERAL:
            found[key] = ",".join(dict.fromkeys(f"{found[key]},{value}".split(",")))
        elif (key in FILTERS or key == "shown_by") and found.setdefault(key, value) != value:
            reasons.append(f"The question gives two values for the {FILTERS[key].noun}: {found[key]} and {value}.")
    return found


def _unused(token: Token, name: str) -> str:
    if name == "whatif":
        return (
            f"memtrace cannot replay '{token.text}'. It can change the batch size, the sequence length, the GPU's "
            "memory (give it in GiB), the allocator's settings and the optimizer, and add checkpointing or sharding."
        )
    if token.labels & {"#", "#.#"}:
        return (
            f"It is not clear what '{token.text}' refers to. Give it a noun or a unit, as in rank 3, cuda:3, step 3, "
            "top 3 or over 3 MiB."
        )
    if group := token.facts.get("by") or token.facts.get("which"):
        how = "in that way" if group == "other" else f"by {group.replace('_', ' ')} here"
        return f"The nearest question, `{name}`, cannot group its rows {how}."
    return f"The nearest question, `{name}`, has no use for '{token.text}', and would answer something else."


def _refusal(sentence: Sentence, reason: str) -> NotUnderstood:
    """Suggest the three nearest questions, about the device or rank that was named if they can be."""
    nearest = ["whatif"] if sentence.ends(TERMS["<would>"]) else []
    filters = checked(_filters([token for token in sentence.tokens if token.labels & {"@devices", "@ranks"}], []))
    named = [*filters.get("devices", ()), *(f"rank {rank}" for rank in filters.get("ranks", ()))]
    suggestions = []
    for name in list(dict.fromkeys([*nearest, *_scores(sentence), *_USUAL]))[:3]:
        if named and "-" not in named[0] and name in (*_USUAL[:4], "contexts", "timeline", "keepers"):
            suggestions.append(f"{name.replace('_', ' ')} on {named[0]}")
        else:
            suggestions.append("top allocations" if name == "top_allocations" else CATALOG[name].examples[0])
    return NotUnderstood(reason, suggestions)
