"""Questions about a job that was not run: "would batch 32 fit on a 40 GB card?"

Every word must be part of a change, a rank or a device, or be filler. A prediction that left one out would be of
another job than the one that was asked about.
"""

import re

from memtrace_analysis.questions.catalog import CATALOG, CHANGES
from memtrace_analysis.questions.english import normalise
from memtrace_analysis.questions.english.sentence import Sentence
from memtrace_analysis.questions.question import NotUnderstood

_SUPPOSES = re.compile(
    r"^(?!why\b|how come\b).*?\b(?:(?:would|will|could|can)(?! you\b| (?:i|we) (?:see|list|view)\b)|should i|"
    r"what ?if|(?:what|how) about|if (?:i|we)|fits?|predict|estimate|"
    r"(?:largest|biggest|max\w*|best|optimal) (?:\w+ )?batch[ _]?size)\b"
)
# "peak memory with batch size 16" supposes too, unless it tells of a failure.
_ASKS_EFFECT = re.compile(r"(?!.*\b(?:why|oom\w*|out of)\b).*\b(?:with|using|at|saves?|saving|helps?|reduces?)\b")
# Other questions have sizes too, so one among other words is a GPU's only if it says so.
_SIZE_OF_ANYTHING = re.compile(r"(?i)\d ?(?:gib|gb|gigs?|g)\b(?! (?:card|gpu|[a-z]?\d))")
_BATCH = r"(?:(?:micro|mini|train(?:ing)?|per[ _]device(?:[ _]train)?)[ _-]?)?(?:batch(?:es)?(?:[ _-]?size)?|bs)"
_SEQUENCE = r"(?:max(?:imum)?[ _])?(?:(?:seq(?:uence)?|context)[ _-]?(?:len(?:gth)?|window|size)|sequences?|contexts?)"
_NUMBER = rf"\d[\d,]*\b|(?:{normalise.NUMBER_WORD})\b"
_OF_MY = r"(?:(?:the|my|our|as (?:large|big) an?) )?"
_CARDS = {"t4": 15, "l4": 22.5, "a10g?": 22.5, "3090": 24, "4090": 24, "5090": 32, "l40s?": 45, "h100": 80, "h200": 140}
_FACTORS = {"doubl": 2, "twice": 2, "tripl": 3, "quadrupl": 4, "halv": 0.5, "half": 0.5}
_FILLER = re.compile(
    r"what|whats|whatif|if|how|much|many|would|will|could|can|should|does|do|did|is|are|be|it|its|this|that|the|an?|my|our|i|"
    r"we|you|s|d|to|of|on|in|into|onto|at|with|by|for|and|plus|also|too|still|even|then|instead|there|me|us|tell|please|"
    r"fits?|fitting|work|run|runs|ran|train|training|job|model|memory|mem|vram|peak|usage|gpu|card|one|single|"
    r"us(?:e|es|ed|ing)|need(?:s|ed)?|take|save[sd]?|savings?|help|reduce[ds]?|lower(?:ed)?|less|more|cut|free|up|down|"
    r"set(?:ting)?|switch(?:ed|ing)?|chang(?:e|ed|ing)|increas(?:e|ed|ing)|rais(?:e|ed|ing)|decreas(?:e|ed|ing)|go|went|"
    r"enabl(?:e|ed|ing)|turn(?:ed|ing)?|add(?:ed|ing)?|tr(?:y|ied)|had|have|get|got|happens?|enough|possible|afford|"
    r"predict|estimate|out|oom|avoid|prevent|fix|fragmentation|before|here|ok(?:ay)?|make|difference|any|about|size|"
    r"bump(?:ed|ing)?|mov(?:e|ed|ing)|require[sd]?|become|drop|gain|look|like|room|handle|manage|support|much|was|were|"
    r"activations?|worth|benefit|from|shrink|total|new|expect(?:ed)?|really|actually|just|only|let|want(?:ed)?|"
    r"optimi[sz]er|which|each|per|true|@change"
)


def read(sentence: Sentence) -> bool:
    """Take the changes, if that is what the sentence asks about. It is left as it was if not."""
    supposes = _SUPPOSES.match(sentence.text.lower())
    if not supposes and not _ASKS_EFFECT.match(sentence.text.lower()):
        return False
    trial = Sentence(sentence.text)
    _read_settings(trial)
    trial.text = trial.text.lower()
    for stage in (_read_batch, _read_sequence, _read_gpus, _read_optimizer):
        stage(trial)
    changes = trial.filters.keys() & CHANGES - {"recorded_batch_size"}
    trial.take(r"\brank ?(\d{1,9})\b", lambda match: _added(trial, "ranks", int(match[1])))
    trial.take(r"\b(?:cuda:|gpu ?)(\d{1,3})\b", lambda match: _added(trial, "devices", f"cuda:{match[1]}"))
    trial.take(r"\bwithout (?:an? |running )?(?:oom\w*|out of memory)\b", lambda _: "@change")
    left = [word for word in re.findall(r"[@\w]+(?:\.\d+)?", trial.text) if not _FILLER.fullmatch(word)]
    if not supposes and (left or changes == {"gpu_memory"}):
        return False
    if not changes or (left and changes == {"gpu_memory"} and _SIZE_OF_ANYTHING.search(sentence.text)):
        return False
    if left:
        trial.problems.append(
            f"memtrace cannot replay '{' '.join(left[:8])}'. It can change the batch size, the sequence length, the "
            "GPU's memory (give it in GiB), the allocator's settings and the optimizer, and add checkpointing or "
            "sharding."
        )
    if trial.problems:
        raise NotUnderstood(trial.problems[0], CATALOG["whatif"].examples)
    sentence.filters, sentence.notes = trial.filters, trial.notes
    return True


def _set(sentence: Sentence, name: str, value: object) -> str:
    sentence.set(name, value)
    return "@change"


def _added(sentence: Sentence, name: str, value: object) -> str:
    sentence.add(name, [value])
    return "@change"


def _count(text: str) -> int:
    return normalise.VALUES.get(text) or int(text.replace(",", "").replace("zero", "0")[:18])


def _read_settings(sentence: Sentence) -> None:
    """Module paths and the allocator's settings keep their case."""
    sentence.take(r"(?i)\bpytorch_\w*alloc_conf ?=?", lambda _: "@change")
    sentence.take(
        r"(?i)\bexpandable[ _]segments?(?: ?[:=] ?(true|false))?",
        lambda match: _added(sentence, "allocator", f"expandable_segments:{(match[1] or 'true').capitalize()}"),
    )
    sentence.take(
        r"\b(\w+_(?:mb|divisions|threshold))(?: ?[:=] ?| of | to | )(\d+(?:\.\d+)?)",
        lambda match: _added(sentence, "allocator", f"{match[1]}:{match[2]}"),
    )
    sentence.take(
        r"(?i:\b(?:(?:gradient|activation|grad)s?[ _-]?)?(?:checkpoint(?:ing|ed)|(?<=i )checkpoint|(?<=we )checkpoint|"
        r"recomput(?:e|ed|ing|ation))\b"
        r"(?: (?:of|on|for))?(?: (?:the|every|each|all|my))*(?: (?:activations|layers?|blocks?)(?![\w.]))?)"
        r"(?: ([\w*]*(?:\.[\w*]+)+|[A-Z][a-z]+[A-Z]\w*|mlp|self_attn))?",
        lambda match: _set(sentence, "checkpoint", match[1] or "auto"),
    )


def _read_batch(sentence: Sentence) -> None:
    def both(match: re.Match[str]) -> str:
        if match["recorded"]:
            sentence.set("recorded_batch_size", _count(match["recorded"]))
        return _set(sentence, "batch_size", _count(match["size"]))

    sentence.take(
        rf"\b{_BATCH}(?: from (?P<recorded>{_NUMBER}))?(?: ?= ?| (?:of|to|up to|down to|is|was|were) | ?)"
        rf"(?P<size>{_NUMBER})(?! ?(?:[gm]i?b?|x|times)\b)",
        both,
    )
    sentence.take(
        rf"\b(?:({'|'.join(_FACTORS)})\w*|(\d{{1,4}}(?:\.\d+)?) ?(?:x|times)) "
        rf"{_OF_MY}(?:(?:larger|bigger) )?{_BATCH}\b",
        lambda match: _set(sentence, "batch_factor", _FACTORS.get(match[1]) or float(match[2])),
    )
    if not sentence.filters.keys() & {"batch_size", "batch_factor"}:
        sentence.take(
            rf"\b(?:largest|biggest|max\w*|highest|best|optimal|larger|bigger|what|which|(?:increase|raise) {_OF_MY}|"
            rf"how (?:big|large|high|far)(?: an?| of an?| can (?:the|my))?) ?(?:possible )?{_BATCH}\b",
            lambda _: _set(sentence, "largest_batch", True),
        )


def _read_sequence(sentence: Sentence) -> None:
    def length(match: re.Match[str]) -> str:
        return _set(sentence, "sequence_length", _count(match["size"]) * (1024 if match["k"] else 1))

    size = rf"(?P<size>{_NUMBER}|\d+(?=k\b))(?P<k> ?k\b)?"
    sentence.take(
        rf"\b(?:({'|'.join(_FACTORS)})\w*|(\d{{1,4}}(?:\.\d+)?) ?(?:x|times)) {_OF_MY}(?:longer )?{_SEQUENCE}\b",
        lambda match: _set(sentence, "sequence_factor", _FACTORS.get(match[1]) or float(match[2])),
    )
    sentence.take(rf"\b{_SEQUENCE}(?: ?= ?| (?:of|to|up to|down to|is|was|were) | ?){size}(?: tokens)?", length)
    sentence.take(rf"\b{size}[ -](?:tokens?(?:[ -]{_SEQUENCE})?|{_SEQUENCE})\b", length)


def _read_gpus(sentence: Sentence) -> None:
    def capacity(match: re.Match[str]) -> str:
        if "i" not in match[2][:2] or match[2].startswith("gig"):
            sentence.notes.append(f"Read {match[1]} GB as {match[1]} GiB, as cards are labelled.")
        return _set(sentence, "gpu_memory", int(float(match[1]) * 2**30))

    card = r"(?:(?:nvidia|rtx) ?)*(?:[ahvltb]\d{1,4}[sg]?|\d0[5-9]0)"
    sentence.take(rf"(?:\b{card}[ -](?:with )?)?\b(\d{{1,4}}(?:\.\d+)?) ?(gib|gb|gigs?|g)\b(?: {card}\b)?", capacity)
    for name, gibibytes in _CARDS.items():
        if sentence.mark(rf"\b(?:(?:nvidia|rtx) ?)*{name}\b", "@change"):
            sentence.set("gpu_memory", int(gibibytes * 2**30))
    several = rf"(?P<count>{_NUMBER}) ?(?:gpus|cards|ranks|devices|ways)\b"
    if sentence.has(several) and sentence.mark(r"\b(?:fsdp2?|shard(?:ed|ing)?|fully_shard|zero[ -]?3)\b", "@change"):
        sentence.take(
            rf"(?:\b(?:over|across) )?{several}", lambda match: _set(sentence, "shard", _count(match["count"]))
        )


def _read_optimizer(sentence: Sentence) -> None:
    kinds = {
        "8bit": r"(?:adamw? ?)?(?:8|eight)[ -]?bits?(?: adamw?)?",
        "fused": r"fused(?: ?= ?true)?(?: ?adamw?)?",
        "sgd": r"(?:plain )?sgd",
    }
    for kind, pattern in kinds.items():
        is_named = kind != "8bit" or sentence.has(r"adam|optimi[sz]er")  # weights can have 8 bits too
        if is_named and sentence.mark(rf"\b{pattern}\b(?: (?:instead of|rather than) adamw?)?", "@change"):
            sentence.set("optimizer", kind)
