"""What: phases, categories, dtypes, collectives, lines and regions."""

import re

from memtrace_analysis.questions.english import modules
from memtrace_analysis.questions.english.sentence import Sentence
from memtrace_analysis.questions.english.vocabulary import is_known

_LEADS = r"(?:in|from|inside|during|of|for|the|does|by|per|a|that|which|each|this|what|on|and|or)"
_PHASES = {
    "forward": r"(?:forwards?|fwd)(?: pass(?:es)?| phase| prop\w*)?",
    "backward": r"(?:backwards?|bwd|back ?prop\w*)(?: pass(?:es)?| phase)?",
    "optimizer": r"optimizer (?:steps?|phase|updates?)|adamw? step|(?:weight|parameter) updates?|"
    r"optimization(?: step| phase)?",
    "other": r"(?<!the )other phase|phase other",
}
_CATEGORIES = {
    "kv_cache": r"(?:kv|k / v|key (?:/ |and )?value) ?cach(?:es?|ing)|past key values",
    "optimizer_state": r"(?:optimizer|adamw?) (?:states?|moments|buffers)|momentum(?: buffers?)?|exp avg(?: sq)?",
    "communication": r"(?:ddp |gradient |grad )?buckets?|(?:communication|comms?) (?:buffers?|tensors|memory|"
    r"category|allocations)",
    "parameter": r"(?:model )?(?:parameters?|params?|weights?)(?: matri\w+)?",
    "gradient": r"gradients?|grads?",
    "activation": r"(?:saved |stored )?activations?|saved tensors",
    "workspace": r"(?:cublas |cudnn )?workspaces?",
    "temporary": r"temporar(?:y|ies)(?: buffers)?|temps?|scratch|intermediates?",
    "buffer": r"(?:model|module|registered) buffers|(?<=@category )buffers|buffers(?= (?:vs|and|,) @category)",
    "loaded": r"loaded (?:category|tensors)|category loaded",
    "unknown": r"uncategori[sz]ed|unknown category|category unknown",
}
_DTYPES = {
    "bfloat16": r"bf(?:loat)? ?16", "float32": r"(?:fp|f|float) ?32|(?:full|single) precision",
    "float16": r"(?:fp|f|float) ?16", "float64": r"(?:fp|float) ?64|double precision",
    "float16,bfloat16": r"half precision|16 bits?", "fp8": r"fp8|float8",
    **{name: name for name in ("int64", "int32", "int8", "uint8")}, "bool": r"bool(?:ean)?",
}  # fmt: skip
_COLLECTIVES = {
    "all_reduce": r"all ?reduc(?:es?|tions?)", "reduce_scatter": r"reduce ?scatters?", "all_gather": r"all ?gathers?",
    "all_to_all": r"all ?(?:to|2) ?alls?|a2a", "broadcast": r"broadcasts?|bcasts?",
    "barrier": r"(?:monitored )?barriers?",
    "send,recv": r"p2p|point to point|sends? (?:/ |and |"
    r"or )?(?:recv|receive)s?", "send": r"i?sends|isend|send(?= calls| ops)",
    "recv": r"i?recvs?", "scatter": r"scatters|scatter(?= calls| ops)", "gather": r"gathers|gather(?= calls| ops)",
    "reduce": r"reduces|reduce(?= calls| ops)",
}  # fmt: skip
_ACTIVITIES = {
    "eval": r"validation|validat(?:e|ing)|val(?: loop| step)?|eval(?:uation|uating|uate)?|test (?:loop|"
    r"step|time)|testing|inference",
    "checkpoint": r"(?:sav\w+|writ\w+) (?:the |a |my )?(?:checkpoints?|ckpt|model|state dict)|(?:checkpoint|"
    r"ckpt)s?(?:ing)?(?: sav\w+)?",
}  # fmt: skip
_UNITS = {
    "parameter": r"(?:model )?(?:parameter|param|weight)", "token": "token",
    "sample": r"(?:sample|example|sequence|batch element)(?: (?:in|of) (?:the|a) batch)?",
}  # fmt: skip
_BEFORE = {"backward": "forward", "optimizer": "backward"}


def read(sentence: Sentence) -> None:
    _code(sentence)
    modules.read_usual(sentence)
    _instants(sentence)
    _named(sentence)


def _code(sentence: Sentence) -> None:
    def line(match: re.Match[str]) -> str:
        sentence.set("line", int(match[1]))
        return "@line"

    sentence.take(r"\b(?:line|ln) (\d{1,9})(?![\w.])", line)
    sentence.take(r"(\$file_\w+) l?(\d{1,9})(?![\w.])", lambda match: f"{match[1]} line {match[2]}")
    sentence.take(r"\bline (\d{1,9})(?![\w.])", line)
    sentence.take(
        r"\b(?:load\w* (?:the |a |my |from )*(?:checkpoint|ckpt|state dict)|(?:checkpoint|ckpt) load\w*|torch load|"
        r"resum(?:e|ed|ing)(?: from (?:the |a )?checkpoint)?)\b",
        lambda _: sentence.protect("torch.load", "call"),
    )
    for kind, noun in (("region", "region"), ("op", "op|operator"), ("call", "function"), ("file", "file")):
        sentence.take(
            rf"(?<![\w@$])(?:(?:{noun}) (?:named |called )?(?P<after>[\w$]+)|"
            rf"(?!{_LEADS} )(?P<before>[\w$]+) (?:{noun})s?\b)",
            lambda match, kind=kind: _label(sentence, kind, match),  # type: ignore[misc]
        )


def _label(sentence: Sentence, kind: str, match: re.Match[str]) -> str | None:
    """The X of "region X" or "the X function", unless it is an ordinary word or has a reading of its own."""
    word = match["after"] or match["before"]
    if word.startswith("$"):
        return sentence.protect(sentence.literal(word), kind) if word.startswith("$name") else None
    introduced = re.search(r"\b(?:in|from|inside|during|of|for|the|does) $", match.string[: match.start()])
    is_name = not re.fullmatch(_LEADS, word) if kind == "region" else not is_known(word) and not word[0].isdigit()
    is_collective = any(re.fullmatch(pattern, word) for pattern in _COLLECTIVES.values())
    return sentence.protect(word, kind) if introduced and is_name and not is_collective else None


def _instants(sentence: Sentence) -> None:
    def after(what: str) -> str:
        sentence.set("after", what)
        return "@after"

    ended = r"(?: (?:returns?|returned|finish(?:es|ed)?|ends?|ended|completes?|(?:is|has) (?:done|finished|over)))?"
    sentence.take(rf"\b(?:after|once) (?:the )?(\$call_\w+){ended}", lambda match: after(sentence.literal(match[1])))
    sentence.take(
        r"\bbefore (?:the )?(?:training(?: (?:starts|begins|loop))?|first forward(?: pass)?)\b|"
        r"\bafter (?:(?:load|build|creat|initiali[sz])ing (?:the |my )?model|"
        r"(?:the )?model (?:is )?(?:load|creat|init)\w*)",
        lambda _: after("setup"),
    )
    for phase in ("forward", "backward", "optimizer"):
        lead = r"\b(?:right |just )?(?:after|at the end of) (?:the |a )?"
        sentence.take(rf"{lead}(?:{_PHASES[phase]})\b{ended}", lambda _, phase=phase: after(phase))  # type: ignore[misc]
    for phase, earlier in _BEFORE.items():
        lead = r"\b(?:right |just )?before (?:the )?"
        sentence.take(rf"{lead}(?:{_PHASES[phase]})\b(?: starts| begins)?", lambda _, p=earlier: after(p))  # type: ignore[misc]


def _named(sentence: Sentence) -> None:
    sentence.mark(r"\b(?:nccl|communicator|cuda) (?:buffers?|workspaces?)\b", "nccl memory")
    sentence.mark(
        r"\b(?:sav\w+|kept|keep|stor\w+|held|stash\w*) for (?:the )?(?:backward|backprop)(?: pass)?\b", "activations"
    )
    sentence.mark(r"(?<=\bhow many )(?:trainable|frozen) (?=param)", "")
    for unit, nouns in _UNITS.items():
        if sentence.mark(rf"\b(?:per|for (?:each|every)|(?<=does )(?:each|one|a)) (?:{nouns})\b", "@per"):
            sentence.set("per", unit)
    if sentence.mark(r"\b(?:computing the )?loss(?: function| computation| calculation)?\b", "@loss"):
        sentence.add("region", ["loss"])
    if sentence.mark(r"\b(?:output )?logits?\b", "@logits"):
        sentence.set("last_dimension", "logits")
        sentence.add("category", ["parameter", "gradient", "optimizer_state"], negated=True)
    if sentence.mark(r"\boutputs?(?= of (?:the )?\$(?:module|name)_)|(?<=\$module_\w )outputs?\b", "@category"):
        sentence.add("category", ["activation", "temporary"])
    for name, table in (
        ("phase", _PHASES),
        ("category", _CATEGORIES),
        ("dtype", _DTYPES),
        ("op", _COLLECTIVES),
        ("region", _ACTIVITIES),
    ):
        # One pass for a whole table keeps the order in which things were asked.
        alternatives = "|".join(f"({pattern})" for pattern in table.values())
        sentence.take_negatable(
            rf"(?<![\w@$])(?:{name} )?(?:{alternatives})\b",
            name,
            lambda match, values=tuple(table): values[match.lastindex - 2].split(","),  # type: ignore[misc]
        )
    sentence.mark("@op", "@collective")
    # "The optimizer" is its state among categories, and its step among phases or after "in".
    is_inside = sentence.has(r"\b(?:in|inside|during|within|outside|phase) (?:of )?(?:the )?(?:optimizer|adamw?)\b")
    is_phase = is_inside or (sentence.has(r"@phase|\b(?:extra|spike\w*)\b") and "category" not in sentence.filters)
    is_phase |= sentence.filters.get("category") == "temporary" and not sentence.has(r"\b(?:vs|and|or|than)\b")
    name = "phase" if is_phase else "category"
    sentence.take_negatable(
        r"\b(?:phase )?(?:optimizer|adamw?)\b", name, lambda _: ["optimizer" if name == "phase" else "optimizer_state"]
    )
