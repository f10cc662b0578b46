"""What a name means in a trace. Every name of a question, in English or in a flag, is looked up here."""

import contextlib
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.questions.question import NotUnderstood, UnknownName
from memtrace_analysis.text import words

_ACTIVITIES = {
    "eval": "a region or function named for evaluation, validation or testing, or a forward pass without gradients",
    "checkpoint": "torch.save, state_dict, or a region or function named for saving or checkpoints",
    "train": "the backward pass, the optimizer's step, or a forward pass with gradients that is not evaluation",
    "loss": "the loss's ops, and what a function named for it runs after the model's layers, forward and backward",
    "decode": "all that generate() runs after its prefill",
}
_MAX_NAMES = 48
# The filters whose values are names, with the word that asks for each in English.
NOUNS = {"module": "module", "op": "op", "call": "function", "file": "file", "region": "region", "variable": "variable"}
# What a name can be if the trace has no such thing as it looks like: a model may compute its own layer norm.
_INSTEAD = {"op": "module", "layer": "module", "module": "call", "region": "call"}


@dataclass(frozen=True)
class Meaning:
    """A row of names/meanings.sql."""

    name: str
    filter: str
    value: str
    noun: str = ""
    things: Sequence[str] = ()
    overlaps: Collection[int] = (0,)

    @property
    def text(self) -> str:
        if self.noun == "activity":
            return _ACTIVITIES.get(self.things[0], self.things[0])
        is_plural = len(self.things) > 1 or any("×" in thing for thing in self.things)
        noun = self.noun + ("es" if self.noun == "class" else "s") * is_plural
        return f"the {noun} {words.listed(self.things)}"


Meanings = dict[str, list[Meaning]]  # of each name that the trace has, likeliest first


class _Ambiguous(NotUnderstood):
    def __init__(self, meanings: list[Meaning]) -> None:
        self.meanings = meanings
        super().__init__("", ())


def look_up(database: Database, names: Sequence[str]) -> Meanings:
    found: Meanings = {}
    for row in database.rows(load("questions/names/meanings"), names=list(names[:_MAX_NAMES])) if names else ():
        found.setdefault(row["name"], []).append(Meaning(**row))
    return found


def choose(meanings: list[Meaning], *kinds: str) -> list[Meaning]:
    """The meanings of the first of `kinds` that there is, or else of the likeliest kind. They must be one thing."""
    present = [meaning.filter for meaning in meanings]
    if not (kind := next((kind for kind in kinds or present if kind in present), None)):
        return []
    rivals = [meaning for meaning in meanings if meaning.filter == kind or not kinds]
    if any(present.index(kind) not in meaning.overlaps for meaning in rivals):
        raise _Ambiguous(rivals)
    return [meaning for meaning in rivals if meaning.filter == kind]


class Resolver:
    """Says which filter a name in English is. Until the trace has been asked, it only collects the names."""

    def __init__(self, meanings: Meanings | None) -> None:
        self._meanings = meanings
        self.pending: dict[str, None] = {}

    def resolve(self, name: str, usual: str | None = None) -> dict[str, str]:
        """The filter that the trace has for `name`, if any. `usual` is the kind of thing that it looks like."""
        spellings = [name] if usual else [name, name.removesuffix("s"), re.sub("ing$", "e", name)]
        if self._meanings is None:
            self.pending |= dict.fromkeys(spellings)
            return {}
        found = next((self._meanings[spelling] for spelling in spellings if spelling in self._meanings), [])
        if not (chosen := choose(found, *([usual, _INSTEAD.get(usual, usual)] if usual else []))):
            return {}
        first = chosen[0]
        kind = "library" if first.noun in ("package", "library file") else first.filter
        mark = {"model": ""} if first.noun == "model" else {}
        return {kind: first.name if kind in ("call", "variable") else first.value} | mark


def describe(database: Database, filters: dict[str, str], lenient: Collection[str]) -> tuple[list[Meaning], list[str]]:
    """What the names in `filters` are, and a note for each that is nothing.

    A name must mean exactly one thing, except in the `lenient` filters, such as flags: there it selects all of them.
    """
    asked = [
        (key, kind, name)
        for key, value in filters.items()
        if (kind := "call" if key == "after" else key.removeprefix("exclude_")) in NOUNS
        for name in value.split(",")
    ][:_MAX_NAMES]
    found, described, notes = look_up(database, [name for *_, name in asked]), [], []
    for key, kind, name in asked:
        meanings, kinds = found.get(name, []), [kind, "call"] if kind == "region" else [kind]
        try:
            chosen = choose(meanings, *kinds)
        except _Ambiguous as several:
            if key not in lenient:
                raise
            chosen = several.meanings
        if chosen:
            things = [thing for meaning in chosen for thing in meaning.things]
            things = [_logits(database)] if (chosen[0].noun, name) == ("activity", "logits") else things
            described.append(Meaning(name, key, name, chosen[0].noun, things))
        elif key in lenient or key.startswith("exclude_"):
            notes.append(f"{_lacks(kind, name)} {_nearest(database, name)[0]}".rstrip())
        else:
            raise UnknownName(name, _lacks(kind, name), ["top allocations"])
    return described, notes


def _logits(database: Database) -> str:
    layers = database.rows(load("questions/details/output_layers"))
    if heads := [row["skipped_head"] for row in layers if row["skipped_head"]]:
        return (
            f"the loss's tensors: {words.listed(heads)} never ran as a module, so the loss computes the logits itself"
        )
    outputs = words.listed(f"{row['module']} ({row['width']:,} wide)" for row in layers)
    return f"the output of the last layer, {outputs}, and the tensors as wide that come after it"


def _lacks(kind: str, name: str) -> str:
    if name == "logits":
        return "The trace does not show a last layer that makes logits."
    if kind != "region":
        return f"No {NOUNS[kind]} is called '{name}'."
    if "epoch" in name:
        return (
            f"Epochs were not recorded, so '{name}' is unknown; it was not read as a step. Ask about steps, "
            'or wrap each epoch in torch_memtrace.region(f"epoch {number}").'
        )
    return f"Nothing in the trace is marked as '{name}'. Wrap that code in torch_memtrace.region({name!r})."


def _nearest(database: Database, name: str) -> tuple[str, list[tuple[str, str]]]:
    rows = database.rows(load("questions/names/nearest"), name=name)
    near = [(row["noun"], row["name"]) for row in rows if row["is_near"]]
    if near:
        return f"The most like it: {words.listed((f'the {noun} {name}' for noun, name in near), most=6)}.", near
    return f"There are: {words.listed((row['name'] for row in rows), most=6)}." if rows else "", near


@contextlib.contextmanager
def offering_candidates(database: Database, text: str) -> Iterator[None]:
    """Refuse a name that means several things or nothing, with the question `text` reworded for each candidate."""
    try:
        yield
    except _Ambiguous as error:
        name, shown = error.meanings[0].name, error.meanings[:6]
        reason = f"'{name}' could mean several things: {'; or '.join(meaning.text for meaning in shown)}."
        ways = [(NOUNS.get(each.filter) or each.noun, each.value) for each in shown]
        raise NotUnderstood(reason, _reworded(text, name, ways) or ["top allocations"]) from None
    except UnknownName as error:
        sentence, near = _nearest(database, error.name)
        suggestions = _reworded(text, error.name, near[:3]) or error.suggestions
        raise NotUnderstood(f"{error.reason} {sentence}".rstrip(), suggestions) from None


def _reworded(text: str, name: str, candidates: list[tuple[str, str]]) -> list[str]:
    """A question for each noun and value. People paste them into a shell, so none has what that would expand."""
    written = r"\b(?:\w+ ')?" + "[ _-]".join(map(re.escape, re.split("[ _]", name))) + r"s?\b(?:\(\)|')?"
    found = re.search(written, text, re.IGNORECASE)
    before, after = (text[: found.start()], text[found.end() :]) if found else ("top allocations in ", "")
    exact = (f"{noun} {value}" if noun in ("rank", "host") else f"{noun} '{value}'" for noun, value in candidates)
    questions = (before + each + after for each in exact)
    return [question for question in questions if question.isprintable() and not re.search(r'["$`\\!]', question)]
