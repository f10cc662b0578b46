"""One spelling for each thing: lower case, whole words, digits for numbers, one space between tokens."""

import re

from memtrace_analysis.questions.english.sentence import Sentence
from memtrace_analysis.questions.english.spelling import corrected

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
VALUES = {word: n for n, word in enumerate(_SMALL.split())} | {w: 20 + 10 * n for n, w in enumerate(_TENS.split())}
NUMBER_WORD = "|".join(VALUES)
_ORDERED = r"(?:gpu|device|rank|node|machine|host|step|epoch|one|layer|block)"
_INDEXED = r"(?:gpu|cuda|device|card|rank|node|step|epoch|line|top|worker|process|pid|limit|last|first)s?"

_PUNCTUATION = (
    (r"\b(?:can'?t|cannot|couldn'?t|unable to)\b", "can not"),
    (r"\bwon'?t\b", "will not"),
    (r"\b(is|are|was|were|do|does|did|has|have|had|should|would)n'?t\b", r"\1 not"),
    (r"\b(what|where|who|how|why|when|that|there|it)'?s\b(?<!\bits)", r"\1 is"),
    (r"'(?:s|re|ve|m|d|ll|ed|ing)\b|'", ""),
    (r"\bw/o\b", "without"),
    (r"\bv/s\b", "vs"),
    (r"(?<![\d,])(?<!ranks )(?<!rank )\d{1,3}(?:,\d{3})+\b(?!,\d)", lambda m: m[0].replace(",", "")),
    (r"(?<![\d,])(\d+),(\d{1,2})(?= ?[kmgt]i?b\b)", r"\1.\2"),
    (r"(?<=[a-z])-(?=[a-z\d])|(?<=\d)-(?=[a-z])", " "),
    (r"(?<=\d)(?<!\de)(?=(?:[kmgt](?:i?b|i|igs?|egs?)?s?|\w*bytes?|m?s|secs?|mins?|h|x|vs|steps?|gpus?)\b)", " "),
    (r"(?<=\d) ?(?:\.\.+|--?|->|~) ?(?=\d)", " - "),
    (r"(?<![\w.])\.(?=\d)", "0."),
    (r"[?!](?!=)|\.(?!\d)|;", " , "),
    (r"(>=|<=|!=|=>|=<|[<>,%+&/~*])", r" \1 "),
    (r"(?<![<>!=])==?(?![<>])|[:#()\[\]{}\"`|\\^]", " "),
)

# Each of these is the only spelling that later patterns need to know.
_SYNONYMS = (
    (r"out of (?:cuda |gpu |device )?(?:memory|mem|vram)|oom(?:s|ed|ing|d)?|outofmemory\w*", "oom"),
    (r"(?:gpu|video|graphics|device) (?:ram|mem)|vram|hbm|vmem", "gpu memory"),
    (r"mem", "memory"),
    (r"nvidia smi|nvidiasmi|nvsmi|rocm smi|nvtop|nvitop|gpustat|nvml", "smi"),
    (r"(?:graphics |video |gpu |cuda )?(?:card|accelerator)|(?:gpu|cuda) device|dev(?= \d)", "gpu"),
    (r"(?:graphics |video |gpu |cuda )?(?:card|accelerator)s|(?:gpu|cuda) devices", "gpus"),
    (
        r"(?:training |train |global )?(?:iteration|iter|itr)|(?:training|train|global) step|it(?= \d+(?! [a-z]))",
        "step",
    ),
    (r"(?:training |train )?(?:iterations|iters)|(?:training|train) steps", "steps"),
    (r"(?:mini ?)?batch(?= \d)|(?<=per )batch|(?<=each )batch|(?<=every )batch|(?<=first )batch", "step"),
    (r"(?<=\d )batches", "steps"),
    (r"versus|v(?= )(?! proj| ,| and)|compared (?:to|with|against)|relative to|as opposed to", "vs"),
    (r"optimi[sz]er|optim|opt", "optimizer"),
    (r"data ?loader|data ?loaders|loader|loaders|dl(?= workers?)", "dataloader"),
    (r"allocs", "allocations"),
    (r"alloc|malloc", "allocation"),
    (r"procs", "processes"),
    (r"proc", "process"),
    (r"ctxs?", "context"),
    (r"garbage collect\w*|cycle collector|cyclic gc|gc collect", "gc"),
    (r"high ?water ?mark|high water|hwm|watermark", "peak"),
    (r"break ?down|broken down", "breakdown"),
    (r"time ?line|time series", "timeline"),
    (r"wat|wut|wht", "what"),
    (r"point (?:me|us) (?:to|at)", "show"),
    (r"stack of(?= (?:\w+ )?(?:layer|block)s)", "all"),
    (r"each of (?:the|my)(?: \d+)? (layer|block|step)s|(?:of|for|in) all (?:the )?(step)s", r"each \1\2"),
    (r"(?:the )?(?:optimizer|adamw?) (?:keep|hold|stor)\w* its states?", "optimizer state"),
    (r"who (?:calls|called) the (?:op|function|line) that", "stack that"),
    (r"(?:fall|fell|falling|was i|am i) short|short (?:by|of)", "shortfall"),
    (r"hugging ?face|hf", "transformers"),
    (r"how many (?:[kmgt]i?bs?|\w*bytes|gigs|megs)(?: of (?:gpu )?memory)?", "how much memory"),
    (r"(?:text )?generation|generating", "generate"),
    (r"(?:i|we) would (?:like|love)|would you|(?:see|check|know|tell me|wonder(?:ing)?) if", "show"),
    (r"y(?= is| does| did| do| are| was)", "why"),
    (r"(?:a )?half (?:a|an|of a)(?= [kmgt]\w*)", "0.5"),
    (r"(?:a|an)(?= (?:gig|meg|[kmgt]i?b|\w+byte|hundred|thousand)\b)", "1"),
    (r"(?:a )?dozen", "12"),
)


def read(sentence: Sentence) -> None:
    text = sentence.text.lower()
    for pattern, replacement in _PUNCTUATION:
        text = re.sub(pattern, replacement, text)
    text = " ".join(_word(sentence, word) for word in text.split())
    for pattern, synonym in _SYNONYMS:
        text = re.sub(rf"(?<![\w$@])(?:{pattern})\b", synonym, text)
    sentence.text = _numbers(text).strip(" ,")


def _word(sentence: Sentence, word: str) -> str:
    if glued := re.fullmatch(r"([a-z]+)(\d+(?:\.\d+)?)", word):  # gpu0 and rnak3, but not fp16 or conv1
        stem = {"r": "rank", "dev": "gpu", "iter": "step", "it": "step"}.get(glued[1]) or corrected(glued[1])
        return f"{stem} {glued[2]}" if re.fullmatch(_INDEXED, stem) else word
    mended = corrected(word)
    if mended == word or sentence.look_up(word):
        return word
    sentence.notes.append(f"Read '{word}' as '{mended}'.")
    return mended


def _numbers(text: str) -> str:
    text = re.sub(rf"\b({_TENS.replace(' ', '|')}) ({NUMBER_WORD})\b", lambda m: str(VALUES[m[1]] + VALUES[m[2]]), text)
    # "one" is mostly a pronoun, and "second" can be a length of time.
    text = re.sub(rf"\b(?!one\b)({NUMBER_WORD})\b", lambda m: str(VALUES[m[1]]), text)
    text = re.sub(rf"\b({_INDEXED}|number|\d+ (?:and|or|to|vs|through|,)) one\b", r"\1 1", text)
    text = re.sub(
        r"\bone(?= (?:gig|meg|[kmgt]i?b|\w+byte|hundred|thousand|minute|hour|second|and \d|to \d)s?\b)", "1", text
    )
    text = re.sub(
        r"\b(\d{1,3}) hundred(?: (?:and )?(\d{1,2})\b)?", lambda m: str(100 * int(m[1]) + int(m[2] or 0)), text
    )
    text = re.sub(r"\b(\d{1,3}) thousand\b", r"\g<1>000", text)
    text = re.sub(r"\b(\d+) and a half\b", r"\1.5", text)
    for position, word in enumerate(_ORDINALS.split(), 1):
        after = rf"(?= (?:(?:and|or|vs|to|,) (?:the )?\w+ |decoder |transformer )?{_ORDERED}s?\b)"
        text = re.sub(rf"\b{word}\b{after}", f"{position}th", text)
    text = re.sub(r"\b(\d+)(?:st|nd|rd)\b", r"\1th", text)
    # "the first gpu is fuller than the second" leaves the noun out.
    if noun := re.search(r"(?:\dth|every|all|each|any) (gpu|device|rank|node|step|epoch)s?\b", text):
        places = {word: f"{position}th" for position, word in enumerate(_ORDINALS.split(), 1)}
        elided = rf"(?<=\bthe )({'|'.join(places)}|\d+th|last)(?: one)?(?=$| ,| on| in| by)"
        text = re.sub(elided, lambda m: f"{places.get(m[1], m[1])} {noun[1]}", text)
    return re.sub(rf"\b({_INDEXED}) (?:number|num|no ,|no|index|idx|ids?) (?=\d)", r"\1 ", text)
