"""The order in which a question is read."""

import re
import unicodedata

from memtrace_analysis.questions.catalog import CATALOG
from memtrace_analysis.questions.english import (
    changes,
    hardware,
    intent,
    literals,
    modules,
    normalise,
    observations,
    ordering,
    pasted,
    sizes,
    subjects,
    times,
)
from memtrace_analysis.questions.english.sentence import Sentence
from memtrace_analysis.questions.filters import checked
from memtrace_analysis.questions.question import Meanings, Question

_LONGEST_PASTE = 50_000
_LONGEST_QUESTION = 600  # characters, once a pasted error is taken out
_ASCII = str.maketrans(
    {"‘": "'", "’": "'", "“": '"', "”": '"', "–": "-", "—": " , ", "−": "-", "≥": ">=", "≤": "<=", "≠": "!=", "×": "x"}
    | {"@": " at ", "$": " "}  # these two begin the parser's own markers
)
# Anywhere else these can be the name of an op or a region.
_REQUEST = re.compile(r"^(?:select|export) (?=(?:the|all|my|top|allocations|tensors)\b)", re.IGNORECASE)
_STAGES = (
    literals.read,
    normalise.read,
    times.expand_thousands,
    sizes.read,
    observations.read,
    times.read,
    hardware.read,
)
_SELECTIONS = (
    ordering.read_limit,
    subjects.read,
    ordering.read_groupings,
    modules.read_names,
    modules.read_rows,
    modules.take,
)
_NAME_AND_PLACES = rf"({'|'.join(CATALOG).replace('_', ' ')})(?:(?: on| of| for)? @(?:devices|ranks))*"


def read(text: str, meanings: Meanings | None) -> Question:
    """Read English, or a question's name followed by English. Raises NotUnderstood."""
    plain = unicodedata.normalize("NFKC", text[-_LONGEST_PASTE:]).translate(_ASCII)
    plain = "".join(letter if letter.isprintable() else " " for letter in re.sub(r"\x1b\[[0-9;]*m", "", plain))
    sentence = Sentence(_REQUEST.sub("", " ".join(plain.split())), meanings=meanings)
    pasted.read(sentence)
    if len(sentence.text) > _LONGEST_QUESTION:
        raise intent.refusal(Sentence(""), f"The question is too long. Keep it under {_LONGEST_QUESTION} characters.")
    if changes.read(sentence):
        return Question("whatif", checked(sentence.filters), tuple(sentence.notes))
    first_word = sentence.text.partition(" ")[0]
    for stage in _STAGES:
        stage(sentence)
    sentence.plain = sentence.text
    if bare := re.fullmatch(_NAME_AND_PLACES, sentence.text):
        named, sentence.text = bare[1].replace(" ", "_"), ""
    else:
        named = first_word if first_word in CATALOG and "_" in first_word else None
        sentence.text = sentence.text.removeprefix(named.replace("_", " ")) if named else sentence.text
        for stage in _SELECTIONS:
            stage(sentence)
    if sentence.problems:
        raise intent.refusal(sentence, sentence.problems[0])
    name, sentence = intent.choose(sentence, named)
    notes, names = (
        tuple(dict.fromkeys(found)) for found in (sentence.notes, sentence.names if meanings is None else ())
    )
    return Question(name, checked(sentence.filters), notes, names, sentence.shown_by)
