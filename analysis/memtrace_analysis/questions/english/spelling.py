"""Mend typos in the words that carry meaning, without turning other real words into them."""

from memtrace_analysis.questions.english.vocabulary import KEYWORDS, LOOKALIKES, is_known


def corrected(word: str) -> str:
    if not (word.isascii() and word.isalpha()) or len(word) < 3 or is_known(word) or word in LOOKALIKES:
        return word
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    allowed = 2 if len(word) >= 9 else 1
    near = process.extract(word, sorted(KEYWORDS), scorer=OSA.distance, score_cutoff=allowed, limit=None)
    likely = [(distance, sorted(word) != sorted(keyword), keyword) for keyword, distance, _ in near]
    return next((keyword for *_, keyword in sorted(likely) if _is_slip(word, keyword)), word)


def _is_slip(word: str, keyword: str) -> bool:
    """Short words are crowded together, so only the commonest slips count for them."""
    if sorted(word) == sorted(keyword):
        return True
    if word[0] != keyword[0] or len(word) == 3:
        return False
    return len(word) > 4 or len(word) != len(keyword)
