"""What: phases, categories, ops, modules, files, calls and regions."""

import re

from memtrace_analysis.questions.english.hardware import INDEXES, indexes
from memtrace_analysis.questions.english.sentence import Sentence
from memtrace_analysis.questions.english.spelling import is_known

_LEADS = r"(?:in|from|inside|during|of|for|the|does|by|per|a|that|which|each|this|what|on|and|or)"
_PHASES = {
    "forward": r"(?:forwards?|fwd)(?: pass(?:es)?| phase| prop\w*)?",
    "backward": r"(?:backwards?|bwd|back ?prop\w*)(?: pass(?:es)?| phase)?",
    "optimizer": r"optimizer (?:steps?|phase|updates?)|adamw? step|(?:weight|parameter) updates?|"
    r"optimization(?: step| phase)?",
    "other": r"(?<!the )other phase|phase other",
}
_CATEGORIES = {
    "optimizer_state": r"(?:optimizer|adamw?) (?:states?|moments|buffers)|momentum(?: buffers?)?",
    "communication": r"(?:ddp |gradient |grad )?buckets?|(?:communication|comms?) (?:buffers?|tensors|memory|"
    r"category|allocations)",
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
    "all_to_all": r"all ?(?:to|2) ?alls?|a2a", "broadcast": r"broadcasts?|bcasts?",
    "barrier": r"(?:monitored )?barriers?",
    "send,recv": r"p2p|point to point|sends? (?:/ |and |"
    r"or )?(?:recv|receive)s?", "send": r"i?sends|isend|send(?= calls| ops)",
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
    "eval": r"validation|validat(?:e|ing)|val(?: loop| step)?|eval(?:uation|uating|uate)?|test (?:loop|"
    r"step|time)|testing",
    "checkpoint": r"(?:sav\w+|writ\w+) (?:the |a |my )?(?:checkpoints?|ckpt|model|state dict)|(?:checkpoint|"
    r"ckpt)s?(?:ing)?(?: sav\w+)?",
}  # fmt: skip


def read(sentence: Sentence) -> None:
    sentence.mark(r"\b(?:gradient|grad|activation) (?:checkpointing|accumulation|clipping)\b", "@setting")
    _code(sentence)
    _named(sentence)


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
        r"\b(?:load\w* (?:the |a |my |from )*(?:checkpoint|ckpt|state dict)|(?:checkpoint|ckpt) load\w*|torch load|"
        r"resum(?:e|ed|ing)(?: from (?:the |a )?checkpoint)?)\b",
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
            rf"(?<![\w@$])(?P<phrase>(?:{nouns}) (?:named |called )?(?P<after>[\w$]+)|"
            rf"(?!{_LEADS} )(?P<before>[\w$]+) (?:{nouns})s?\b)",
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
