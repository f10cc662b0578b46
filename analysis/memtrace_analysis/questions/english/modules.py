"""The parts of a model, and the other names that only a trace has: its ops, files, functions, regions and hosts."""

import re

from memtrace_analysis.questions.english import vocabulary
from memtrace_analysis.questions.english.hardware import INDEXES, indexes
from memtrace_analysis.questions.english.sentence import NEGATION, Sentence

_USUAL = {
    "attention": r"(?:self )?(?:attention|attn)",
    "mlp": r"mlps?|ffns?|feed ?forwards?(?: networks?)?",
    "embed": r"(?:token |word |input )?embeddings?(?: tables?| matri\w+)?",
    "lm_head": r"(?:lm|language model(?:ing)?) heads?|output head|unembedding",
    "layernorm": r"(?:layer|rms) ?norms?(?= (?:layers?|modules?)\b)",
    "norm": r"(?<!layer )(?<!batch )(?<!rms )norms?|normali[sz]ations?",
    "proj": r"projections?",
    "encoder": r"encoders?",
    "decoder": r"decoders?",
}
_PROJECTION = r"(?:up|down|gate|[qkvo]|out|qkv|query|key|value|output)"
_PROJECTIONS = {"query": "q", "key": "k", "value": "v", "output": "o"}
_ONE_TO_A_LAYER = ("attention", "mlp", "encoder", "decoder", "layer *")
_OPS = (
    r"(?:linear|matmul|b?mm|addmm|conv(?:[123]d|olution)?|(?:log ?)?softmax|relu|gelu|silu|sigmoid|tanh|dropout|einsum|"
    r"(?:layer|batch|rms) ?norm|cross entropy|clone|concat|cat|randn|zeros|sdpa)s?"
)
_OP_NAMES = {"convolution": "conv", "concat": "cat", "sdpa": "scaled_dot_product_attention", "zero": "zeros"}
_MODULE = r"\$module_\w+"
_NOUN = r"(?:layer|module|block)"
_NOUNS = {
    "hosts": "host", "ranks": "rank", "region": "region", "op": "op", "file": "file", "library": "library",
    "call": "function", "module": "module",
}  # fmt: skip
_STAND_INS = {"library": "file"}


def read_usual(sentence: Sentence) -> None:
    """Leave a stand-in for each, since a name from the trace may yet join it, as in "rotary embedding"."""

    def module(name: str) -> str:
        return sentence.protect(name, "module")

    sentence.take(r"\b(?:the )?(\d+)th ((?:\w+ )?(?:layer|block))\b", lambda m: f"{m[2]} {max(int(m[1]) - 1, 0)}")
    sentence.take(
        r"\b(?:last|final) (?:decoder |transformer )?(?:layer|block)\b(?! norm)", lambda _: module("layer -1")
    )
    sentence.take(r"\b(?:transformer|hidden) (?=(?:layer|block)s?\b)", lambda _: module("layer *"))
    sentence.take(
        rf"\b((?:{_PROJECTION}(?: ,| and| /| , and) )*{_PROJECTION}) proj(?:ection)?s?\b",
        lambda match: " , ".join(
            module(f"{_PROJECTIONS.get(name, name)}_proj") for name in re.findall(rf"\b{_PROJECTION}\b", match[1])
        ),
    )
    if sentence.mark(r"\b(?:last|final)(?= (?:layer |rms )?norm\b)", ""):
        sentence.add("module", ["layer *"], negated=True)
    sentence.mark(r"(?<=\blora )adapters?\b", "")
    for name, pattern in _USUAL.items():
        sentence.take(rf"(?<![\w@$])(?:{pattern})\b", lambda _, name=name: module(name))  # type: ignore[misc]
    sentence.take(rf"({_MODULE})(?= (?:layer|block)s?\b)", lambda match: _repeated(sentence, match[1]))
    sentence.take_negatable(
        rf"\b(?:layer|block)s? {INDEXES}",
        "module",
        lambda match: [f"layer {n}" for n in indexes(sentence, match)[:1000]],
    )
    sentence.take(rf"\b({_OPS})\b(?! (?:growth|increase|leak))(?P<noun> {_NOUN}s?\b)?", lambda m: _op(sentence, m))


def _repeated(sentence: Sentence, stand_in: str) -> str | None:
    """People call the layers of a GPT decoder layers, whatever the model calls them."""
    name = sentence.literal(stand_in)
    is_absent = name in ("encoder", "decoder") and "module" not in sentence.look_up(name)
    return sentence.protect("layer *", "module") if is_absent and sentence.meanings is not None else None


def _op(sentence: Sentence, match: re.Match[str]) -> str:
    """Such a word is an op, unless only a module has it, as where a model computes its own layer norm."""
    name = match[1].replace(" ", "_").removesuffix("s")
    name = _OP_NAMES.get(name, name)
    meanings = sentence.look_up(name)
    if match["noun"] or ("module" in meanings and "op" not in meanings):
        return f"{sentence.protect(name, 'module')} {match['noun'] or ''}"
    return sentence.protect(name, "op")


def read_names(sentence: Sentence) -> None:
    """A word that is not English to the parser is looked for in the trace."""

    def name(match: re.Match[str]) -> str | None:
        word = sentence.literal(match["it"]) if match["it"].startswith("$") else match["it"]
        if not match["it"].startswith("$") and vocabulary.is_known(word):
            return None
        meanings = sentence.look_up(word) or sentence.look_up(word.removesuffix("s"))
        if sentence.meanings is None:
            return "@name"
        if not meanings:
            sentence.unknown.append(word)
            return ""
        kind, value = next(iter(meanings.items()))
        sentence.notes += [f"Read '{word}' as the {_NOUNS[kind]} {value}."] * (kind != "module")
        return sentence.protect(value, _STAND_INS.get(kind, kind))

    sentence.take(r"(?<![\w@$])(?P<it>\$name_\w+|[^\W\d]\w*)", name)


def read_rows(sentence: Sentence) -> None:
    """In "each decoder layer" the module is a filter, and its noun a grouping."""

    def grouped(match: re.Match[str]) -> str:
        is_layer = sentence.literal(match[2].split()[-1]) in _ONE_TO_A_LAYER
        how = "which" if match[1] in ("which", "what") else "by"
        return f"@{how}_{'layer' if is_layer else 'module'} {match[2]}"

    sentence.mark(rf"\b(?:a single|one|an?)(?= (?:{_MODULE} )?(?:layer|block)\b)", "each")
    sentence.mark(r"\beach (?:layer|block)\b", "@by_layer")
    sentence.take(rf"\b(each|every|per|by|which|what) ((?:{_MODULE} )*{_MODULE}) {_NOUN}s?\b", grouped)
    sentence.take(rf"\b(each|every|per|which) ({_MODULE})", grouped)


def take(sentence: Sentence) -> None:
    """Turn the stand-ins into filters. Words that stand together name one module."""

    def joined(match: re.Match[str]) -> str | None:
        names = [sentence.literal(stand_in) for stand_in in match.groups()]
        is_words = all(re.fullmatch(r"[\w ]+", name) and not name.startswith("layer ") for name in names)
        return sentence.protect(" ".join(names), "module") if is_words else None

    sentence.take(rf"({_MODULE}) {_NOUN}s?\b", lambda match: match[1])
    for _ in range(3):
        sentence.take(rf"({_MODULE})(?: (?:of|in|inside)(?: the)?)? ({_MODULE})", joined)
    for kind in ("module", "op", "file", "call", "region", "hosts", "ranks"):
        if f"${kind}_" in sentence.text:
            sentence.take_negatable(
                rf"(?:\b(?:{kind}|layer|operator|function) )?(?P<it>\${kind}_\w+)"
                rf"(?: (?:{kind}|operator|operation|function|package|library)s?\b)?",
                kind,
                lambda match: [sentence.literal(match["it"])],
            )
    kind = r"@(module|op|category|dtype|logits|loss|file|call)"
    if re.search(rf"{kind} (?:and|plus|\+|&) (?:the )?(?!@\1\b){kind}\b", sentence.text):
        sentence.problems.append(
            "Filters of two kinds narrow each other, and cannot be added up. Ask about each alone."
        )
    if "@name" in sentence.text:
        sentence.mark(rf"{NEGATION}@name(?: {_NOUN}s?\b)?", "@name")
