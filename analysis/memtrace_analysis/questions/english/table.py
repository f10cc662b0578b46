"""Load phrases.txt."""

import re
from collections import defaultdict
from dataclasses import dataclass
from importlib import resources

from memtrace_analysis.questions.catalog import CATALOG
from memtrace_analysis.questions.english.matching import Phrase, compile_phrase


@dataclass(frozen=True)
class Row:
    phrase: Phrase
    kind: str  # replace, default, refuse or evidence
    argument: str  # the words that replace the phrase, the reason for refusing, or the weight of the evidence
    facts: dict[str, str]


ROWS: dict[str, list[Row]] = defaultdict(list)  # of each section
TERMS: dict[str, Phrase] = {}
WORDS: dict[str, set[str]] = defaultdict(set)  # the labels that each question can use, and the words of each term
KNOWN: set[str] = set()  # English, and so not a name from the trace


def _words_of(phrase: str) -> list[str]:
    return re.findall(r"(?<![@<={\w-])[a-z]\w*", phrase)


def _add(sections: list[str], meaning: str, phrase: str) -> None:
    if sections not in (["lists"], ["refusals"], ["whatif"]):
        KNOWN.update(_words_of(phrase))
    if meaning.startswith("<"):
        TERMS[meaning], WORDS[meaning] = compile_phrase(phrase, TERMS), set(re.findall(r"\w+", phrase))
        return
    items = [item.replace('"', "") for item in re.findall(r'(?:"[^"]*"|\S)+', meaning)]
    if items[-1] == "words":
        labels = {f"{word}~" if word[0].isalpha() else word for word in phrase.split()}
        WORDS.update({name: WORDS[name] | labels for name in sections})
        items, phrase = items[:-1], "/".join(labels)
    if items:
        kind = items.pop(0) if items[0] in ("default", "refuse", "evidence") else "replace"
        argument = "" if re.search("^@|=", items[-1]) else items.pop()
        facts = {key.lstrip("@"): value for key, _, value in (item.partition("=") for item in items)}
        if kind == "evidence":
            WORDS["<cues>"].update(f"{word}~" for word in _words_of(phrase))
        row = Row(compile_phrase(phrase, TERMS), kind, argument, facts)
        for name in sections:
            ROWS[name].append(row)


def _load() -> None:
    text = resources.files(__package__).joinpath("phrases.txt").read_text(encoding="utf-8")
    _, *parts = re.split(r"(?m)^\[(.+)\]$", re.sub(r"\n +", " ", re.sub(r"(?m)^#.*\n", "", text)))
    for heading, rows in zip(parts[::2], parts[1::2], strict=True):
        sections = [name for name in CATALOG if name != "whatif"] if heading == "all" else heading.split()
        for meaning, phrase in re.findall(r'(?m)^((?:"[^"]*"|[^":\n])+): (.*)', rows):
            _add(sections, meaning, phrase)


_load()
