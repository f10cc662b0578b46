"""What: groupings, phases, categories, ops, modules, files, calls, regions and the number of rows."""

import re

from memtrace_analysis.questions.english.places import INDEXES, indexes
from memtrace_analysis.questions.english.sentence import Sentence
from memtrace_analysis.questions.english.spelling import is_known

_GROUPS = {
    "site": r"(?:call ?|allocation )?sites?|stacks?(?: traces?)?|sources?(?! lines?| files?)|locations?",
    "line": r"(?:source |code )?lines?(?: of (?:my |the )?code)?(?! \d)",
    "file": r"(?:source )?files?",
    "op": r"(?:aten |torch |pytorch )?(?:ops?|operators?|operations?|kernels?)",
    "module": r"(?:nn |sub ?)?modules?|layers?(?! \d| norm)|parts? of (?:the|my) (?:model|network)|components?",
    "category": r"(?:tensor |memory )?(?:categor(?:y|ies)|types?|kinds?)(?: of (?:tensors?|memory))?",
    "phase": r"(?:training )?phases?",
    "block": r"blocks?|tensors?|allocation",
    "rank": r"ranks?|process(?:es)?|workers?",
    "device": r"gpus?|devices?",
    "step": r"steps?",
    "node": r"nodes?|hosts?|machines?",
    "other": r"dtypes?|shapes?|streams?|threads?|pools?|epochs?|regions?|functions?|users?",
}
_BY = r"(?:(?:group(?:ed)?|split|aggregated?|summed|sum|totals?) by|by|per|for (?:each|every)|(?:on |of |in )?(?:each|every)|across(?: all| the)*)"
_LEADS = r"(?:in|from|inside|during|of|for|the|does|by|per|a|that|which|each|this|what|on|and|or)"
_RANKING = (
    r"(?:top|largest|biggest|heaviest|worst|hungriest|most expensive|costliest|fattest|hottest|hungry|heavy|expensive)"
)

_PHASES = {
    "forward": r"(?:forwards?|fwd)(?: pass(?:es)?| phase| prop\w*)?",
    "backward": r"(?:backwards?|bwd|back ?prop\w*)(?: pass(?:es)?| phase)?",
    "optimizer": r"optimizer (?:steps?|phase|updates?)|adamw? step|(?:weight|parameter) updates?|optimization(?: step| phase)?",
    "other": r"(?<!the )other phase|phase other",
}
_CATEGORIES = {
    "optimizer_state": r"(?:optimizer|adamw?) (?:states?|moments|buffers)|momentum(?: buffers?)?",
    "communication": r"(?:ddp |gradient |grad )?buckets?|(?:communication|comms?) (?:buffers?|tensors|memory|category|allocations)",
    "parameter": r"(?:model )?(?:parameters?|params?|weights?)",
    "gradient": r"gradients?|grads?",
    "activation": r"(?:saved )?activations?|saved tensors",
    "workspace": r"(?:cublas |cudnn )?workspaces?",
    "temporary": r"temporar(?:y|ies)(?: buffers)?|temps?|scratch|intermediates?",
    "buffer": r"(?:model|module|registered) buffers|(?<=@category )buffers|buffers(?= (?:vs|and|,) @category)",
    "unknown": r"uncategori[sz]ed|unknown category|category unknown",
}
_COLLECTIVES = {
    "all_reduce": r"all ?reduc(?:es?|tions?)", "reduce_scatter": r"reduce ?scatters?", "all_gather": r"all ?gathers?",
    "all_to_all": r"all ?(?:to|2) ?alls?|a2a", "broadcast": r"broadcasts?|bcasts?", "barrier": r"(?:monitored )?barriers?",
    "send,recv": r"p2p|point to point|sends? (?:/ |and |or )?(?:recv|receive)s?", "send": r"i?sends|isend|send(?= calls| ops)",
    "recv": r"i?recvs?", "scatter": r"scatters|scatter(?= calls| ops)", "gather": r"gathers|gather(?= calls| ops)",
    "reduce": r"reduces|reduce(?= calls| ops)",
}  # fmt: skip
_OPS = (
    r"(?:linear|matmul|b?mm|addmm|conv(?:[123]d|olution)?|(?:log ?)?softmax|relu|gelu|silu|sigmoid|tanh|dropout|einsum|"
    r"layer ?norm|batch ?norm|cross entropy|clone|concat|cat|randn|zeros|sdpa)s?"
)
_OP_NAMES = {"convolution": "conv", "concat": "cat", "sdpa": "scaled_dot_product_attention", "zero": "zeros"}
_MODULES = {
    "attention,attn": r"(?:self )?(?:attention|attn)", "mlp,ffn,feed_forward": r"mlps?|ffns?|feed ?forward",
    "embed": r"embeddings?", "lm_head": r"lm head", "encoder": r"encoders?", "decoder": r"decoders?",
}  # fmt: skip
_ACTIVITIES = {
    "eval": r"validation|validat(?:e|ing)|val(?: loop| step)?|eval(?:uation|uating|uate)?|test (?:loop|step|time)|testing",
    "checkpoint": r"(?:sav\w+|writ\w+) (?:the |a |my )?(?:checkpoints?|ckpt|model|state dict)|(?:checkpoint|ckpt)s?(?:ing)?(?: sav\w+)?",
}  # fmt: skip


def read(sentence: Sentence) -> None:
    sentence.mark(r"\b(?:gradient|grad|activation) (?:checkpointing|accumulation|clipping)\b", "@setting")
    sentence.mark(
        r"\b(?:(?:sort|order|rank)(?:ed)? )?by (?:memory )?(?:size|bytes|memory|usage)\b|\b(?:largest|biggest) first\b",
        "@ranked",
    )
    _limit(sentence)
    _code(sentence)
    _named(sentence)
    _groupings(sentence)


def _limit(sentence: Sentence) -> None:
    def limit(match: re.Match[str]) -> str:
        sentence.set("limit", int(match[1]))
        return "@limit"

    count = r"(?<![\w.-])(\d{1,9})(?![\w.])"
    things = (
        r"(?:rows|results|entries|items|lines|allocations|tensors|blocks|sites|ops|modules|layers|collectives|leaks)"
    )
    sentence.take(rf"(?:(?<=\btop )|(?<=largest )|(?<=biggest )|(?<=worst )|(?<=heaviest )){count}", limit)
    sentence.take(rf"{count}(?= (?:{_RANKING}|most|highest|fullest|fastest|smallest|main)\b)", limit)
    sentence.take(rf"\b(?:limit(?:ed)?(?: it)?(?: to)?|head|first) {count}", limit)
    sentence.take(
        rf"\b(?:show|list|give|only|just|print|at most|max|up to|which|what)(?: me)?(?: the)? {count}(?= {things}\b|$)",
        limit,
    )
    sentence.take(rf"{count}(?= (?:rows|results|entries)\b)", limit)


def _code(sentence: Sentence) -> None:
    for kind in ("file", "op", "module", "call"):
        sentence.take_negatable(
            rf"(?:\b(?:{kind}|layer|operator|function) )?(?P<it>\${kind}_\w+)(?: {kind}\b)?",
            kind,
            lambda match: [sentence.literal(match["it"])],
        )

    def line(match: re.Match[str]) -> str:
        sentence.set("line", int(match[1]))
        return "@line"

    sentence.take(r"\b(?:line|ln) (\d{1,9})(?![\w.])", line)
    sentence.take(r"(?<=@file )l?(\d{1,9})(?![\w.])", line)
    sentence.take_negatable(
        r"\b(?:load\w* (?:the |a |my |from )*(?:checkpoint|ckpt|state dict)|(?:checkpoint|ckpt) load\w*|torch load|resum(?:e|ed|ing)(?: from (?:the |a )?checkpoint)?)\b",
        "call",
        lambda _: ["torch.load"],
    )
    sentence.take_negatable(
        rf"\b(?:layer|block)s? {INDEXES}",
        "module",
        lambda match: [f"layer {n}" for n in indexes(sentence, match)[:1000]],
    )
    for name, nouns in (
        ("region", "region"),
        ("module", "module|layer"),
        ("op", "op|operator"),
        ("call", "function"),
        ("file", "file"),
    ):
        sentence.take_negatable(
            rf"(?<![\w@$])(?P<phrase>(?:{nouns}) (?:named |called )?(?P<after>[\w$]+)|(?!{_LEADS} )(?P<before>[\w$]+) (?:{nouns})s?\b)",
            name,
            lambda match, name=name: _label(sentence, name, match),  # type: ignore[misc]
        )


def _label(sentence: Sentence, name: str, match: re.Match[str]) -> list[str] | None:
    """The X of "module X" or "the X layers", unless it is an ordinary word or has a reading of its own."""
    word = match["after"] or match["before"]
    if word.startswith("$"):
        return [sentence.literal(word)]
    introduced = re.search(r"\b(?:in|from|inside|during|of|for|the|does) $", match.string[: match.start("phrase")])
    if name == "region" and introduced and not re.fullmatch(_LEADS, word):
        return [word]
    if (
        is_known(word)
        or word[0].isdigit()
        or any(re.fullmatch(p, word) for p in (*_MODULES.values(), *_COLLECTIVES.values()))
    ):
        return None
    return [word] if introduced or re.fullmatch(_OPS, word) else None


def _named(sentence: Sentence) -> None:
    sentence.mark(r"\b(?:nccl|communicator|cuda) (?:buffers?|workspaces?)\b", "nccl memory")
    sentence.mark(r"\b(?:saved|kept|stored|held|stashed) for (?:the )?(?:backward|backprop)(?: pass)?\b", "activations")
    if beside := re.search(r"\b(?:after|before) (?=(?:the )?(?:forward|backward|optimizer))", sentence.text):
        sentence.notes.append(f"'{beside[0].strip()}' was not applied: a phase selects what happens during it.")
    for name, table, suffix in (
        ("module", _MODULES, r"(?: (?:layers?|modules?|blocks?))?"),
        ("phase", _PHASES, ""),
        ("category", _CATEGORIES, ""),
        ("op", _COLLECTIVES, ""),
        ("region", _ACTIVITIES, ""),
    ):
        # One pass for a whole table keeps the order in which things were asked.
        alternatives = "|".join(f"({pattern})" for pattern in table.values())
        sentence.take_negatable(
            rf"(?<![\w@$])(?:{name} )?(?:{alternatives}){suffix}\b",
            name,
            lambda match, values=tuple(table): values[match.lastindex - 2].split(","),  # type: ignore[misc]
        )
    if any(op in ",".join(_COLLECTIVES).split(",") for op in sentence.filters.get("op", "").split(",")):
        sentence.mark("@op", "@collective")
    sentence.take_negatable(
        rf"\b(?P<op>{_OPS})\b(?! (?:growth|increase|leak))", "op", lambda match: [_op_name(match["op"])]
    )
    # "The optimizer" is its state among categories, and its step among phases or after "in".
    is_inside = sentence.has(r"\b(?:in|inside|during|within|outside|phase) (?:of )?(?:the )?(?:optimizer|adamw?)\b")
    is_phase = is_inside or (sentence.has(r"@phase|\b(?:peak|extra|spike\w*)\b") and "category" not in sentence.filters)
    name = "phase" if is_phase else "category"
    sentence.take_negatable(
        r"\b(?:phase )?(?:optimizer|adamw?)\b", name, lambda _: ["optimizer" if name == "phase" else "optimizer_state"]
    )


def _op_name(words: str) -> str:
    name = words.replace(" ", "_").removesuffix("s")
    return _OP_NAMES.get(name, name)


def _groupings(sentence: Sentence) -> None:
    """Leave a marker for each. Which of them is the grouping depends on the question."""
    sentence.mark(
        r"\b(?:individual|single|separate) (?:\w+ )?(?:allocations?|tensors?|blocks?)\b|\bindividually\b|\bungrouped\b",
        "@by_block allocations",
    )
    for name, nouns in _GROUPS.items():
        sentence.take(
            rf"\b{_BY} (?:{nouns})\b|\b(?:{nouns}) (?<!allocation )(?:wise|level|breakdown)\b",
            lambda match, name=name: _grouping(sentence, name, match[0]),  # type: ignore[misc]
        )
    for name, nouns in _GROUPS.items():
        if name in ("block", "other"):
            continue
        sentence.mark(
            rf"(?<=\bwhich )(?:of (?:the|my) )?(?:@limit )?(?:{nouns})\b|(?<=\bwhat )(?:{nouns})\b", f"@which_{name}"
        )
        sentence.take(
            rf"\b({_RANKING}(?: @limit)?(?: memory)?|@limit) (?:{nouns})\b",
            lambda m, name=name: f"{m[1]} @which_{name}",
        )  # type: ignore[misc]
        sentence.take(rf"(@by_[a-z]+ (?:and|,|then)) (?:{nouns})\b", lambda m, name=name: f"{m[1]} @by_{name}")  # type: ignore[misc]
        sentence.take(
            rf"\b(?:{nouns}) (?=@ranked|(?:that|which|with) (?:\w+ )?(?:the )?most)",
            lambda _, name=name: f"@which_{name}",
        )  # type: ignore[misc]


def _grouping(sentence: Sentence, name: str, words: str) -> str:
    if name == "other":
        sentence.notes.append(f"'{words}' was not applied: answers cannot be grouped in that way.")
    if (
        words.startswith("across")
        and name in ("rank", "device", "node")
        and sentence.has(r"\b(?:top|largest|biggest)\b")
    ):
        return ""  # "the top 5 across all ranks" does not ask for five of each
    return f"@by_{name}" + (" breakdown" if words.endswith("breakdown") else "")
