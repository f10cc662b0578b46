"""Mend typos in the words that carry meaning, without turning other real words into them."""

import functools
from importlib import resources

_ENDINGS = (("s", ""), ("es", ""), ("ed", ""), ("d", ""), ("ing", ""), ("ing", "e"), ("ly", ""))


@functools.cache
def _words(section: str) -> frozenset[str]:
    text = resources.files(__package__).joinpath("words.txt").read_text(encoding="utf-8")
    body = text.split(f"[{section}]")[1].split("\n[")[0]
    return frozenset(word for line in body.splitlines() for word in line.partition("#")[0].split())


def is_known(word: str) -> bool:
    """Whether the parser knows what the word means, or that it changes nothing."""
    return word in _words("keywords") or word in _words("plain")


def is_inflection(word: str) -> bool:
    """Whether it is another form of a word that changes nothing."""
    stems = [word.removesuffix(ending) + added for ending, added in _ENDINGS if word.endswith(ending)]
    return any(len(stem) > 2 and stem in _words("plain") for stem in stems)


def corrected(word: str) -> str:
    if not (word.isascii() and word.isalpha()) or len(word) < 3 or is_known(word) or word in _words("lookalikes"):
        return word
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    allowed = 2 if len(word) >= 9 else 1
    near = process.extract(word, sorted(_words("keywords")), scorer=OSA.distance, score_cutoff=allowed, limit=None)
    likely = [(distance, sorted(word) != sorted(keyword), keyword) for keyword, distance, _ in near]
    return next((keyword for *_, keyword in sorted(likely) if _is_slip(word, keyword)), word)


def _is_slip(word: str, keyword: str) -> bool:
    """Short words are crowded together, so only the commonest slips count for them."""
    if sorted(word) == sorted(keyword):
        return True
    if word[0] != keyword[0] or len(word) == 3:
        return False
    return len(word) > 4 or len(word) != len(keyword)
