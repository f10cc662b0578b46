"""Read words.txt."""

import functools
import re
from importlib import resources

from memtrace_analysis.questions.catalog import CATALOG

SYMPTOMS = frozenset({"leaks", "failure", "contexts", "collectives", "fragmentation", "breakdown", "keepers", "rpc"})
_ENDINGS = (("s", ""), ("es", ""), ("ed", ""), ("d", ""), ("ing", ""), ("ing", "e"), ("ly", ""))


def _sections() -> list[tuple[str, frozenset[str]]]:
    text = resources.files(__package__).joinpath("words.txt").read_text(encoding="utf-8")
    _, *parts = re.split(r"(?m)^\[(.+)\]\n", re.sub(r"(?m)^#.*\n", "", text))
    return [(heading, frozenset(body.split())) for heading, body in zip(parts[::2], parts[1::2], strict=True)]


_SECTIONS = _sections()
KEYWORDS, _FILLER, _PARTS, LOOKALIKES = (
    dict(_SECTIONS)[name] for name in ("keywords", "filler", "parts", "lookalikes")
)
# The questions that each group of words is evidence for, those that can answer it, and the words.
_TOPICS = [
    (set(heading.partition("+")[0].split()), {*heading.split(), *(SYMPTOMS if "symptoms" in heading else ())}, words)
    for heading, words in _SECTIONS
    if "+" in heading or heading in CATALOG
]
_LISTED = frozenset().union(KEYWORDS, _FILLER, _PARTS, *(words for _, _, words in _TOPICS))


@functools.cache
def _forms(word: str) -> frozenset[str]:
    stems = [word.removesuffix(ending) + added for ending, added in _ENDINGS if word.endswith(ending)]
    stems += [stem[:-1] for stem in stems if stem[-2:-1] == stem[-1:]]  # dropped, pinning
    return frozenset([word, *(stem for stem in stems if len(stem) > 2 and word not in _PARTS)])


def is_known(word: str) -> bool:
    """Whether it is English that the parser knows, and so no name from the trace."""
    return not _LISTED.isdisjoint(_forms(word))


def is_filler(word: str) -> bool:
    is_topic = any(word in words for _, _, words in _TOPICS)
    return word in _FILLER or (not is_topic and not _FILLER.isdisjoint(_forms(word)))


def belongs_to(name: str, word: str) -> bool:
    return is_filler(word) or any(name in users and not words.isdisjoint(_forms(word)) for _, users, words in _TOPICS)


def is_evidence_for(name: str, word: str) -> bool:
    return any(name in meant and not words.isdisjoint(_forms(word)) for meant, _, words in _TOPICS)
