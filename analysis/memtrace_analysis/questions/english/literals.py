"""Pieces of code in a question: files, calls, ops, module paths. They are set aside before the text is normalised."""

import re

from memtrace_analysis.questions.english.sentence import Sentence
from memtrace_analysis.questions.english.vocabulary import is_known

_PATH = r"(?:[A-Za-z]:)?[\w./\\~+-]*\w\.(?:py|ipynb)\b"
_IDENTIFIER = r"(?<![\w$@/])\.?[^\W\d]\w*(?:\.[\w*]+|\[\d+\])*(?:\([^()]{0,60}\))?"
_HOST = r"\b(?i:host(?:name)?|node|machine|server)[ =:]+([A-Za-z][A-Za-z0-9]*(?:[-.][A-Za-z0-9]+)+|[A-Za-z]+\d\w*)"
_NOT_A_HOST = r"(?i)(gpu|cuda|rank|top|step|iter|device|card)-?\d+|[a-z]+-(?:level|wide|side|by-\w+)"

# Code that is another way to say something in English, by the last part of its name.
_IN_ENGLISH = {
    "backward": "backward pass", "forward": "forward pass", "collect": "gc", "outofmemoryerror": "oom",
    "max_memory_allocated": "peak memory allocated", "max_memory_reserved": "peak memory reserved",
    "memory_summary": "memory allocated", "memory_stats": "memory allocated", "mem_get_info": "smi",
    "pin_memory": "pinned memory", "num_workers": "dataloader workers", "expandable_segments": "expandable segments",
    "max_split_size_mb": "expandable segments", "distributeddataparallel": "ddp", "dataparallel": "dataparallel",
    "fullyshardeddataparallel": "fsdp", "fully_shard": "fsdp", "dataloader": "dataloader", "remotemodule": "rpc",
    "rpc_sync": "rpc", "rpc_async": "rpc", "to_here": "rpc", "dist_autograd": "rpc", "rref": "rref",
    "all_gather_object": "all gather", "all_gather_into_tensor": "all gather", "broadcast_object_list": "broadcast",
    "reduce_scatter_tensor": "reduce scatter", "all_to_all_single": "all to all", "no_grad": "nograd",
    "zero_grad": "zerograd", "set_device": "setdevice", "cuda_visible_devices": "setdevice",
    "map_location": "maplocation", "use_cache": "kv cache",
}  # fmt: skip
_SPACED = frozenset({
    "memory_allocated", "memory_reserved", "memory_cached", "empty_cache", "local_rank", "local_ranks", "node_rank",
    "global_rank", "all_reduce", "all_reduces", "all_gather", "all_gathers", "reduce_scatter", "all_to_all",
    "monitored_barrier", "optimizer_state", "optimizer_states", "top_allocations", "host_memory", "group_by",
    "stray_context", "stray_contexts", "global_step", "world_size", "batch_size", "rpc_calls", "nvidia_smi",
    "layer_norm", "batch_norm", "cross_entropy", "gpu_ledger", "rank_imbalance", "collective_mismatch", "device_id",
    "pinned_memory", "min_bytes", "max_bytes", "min_size", "max_size", "kv_cache", "past_key_values", "exp_avg",
    "exp_avg_sq", "gradient_checkpointing", "module_class", "module_pattern", "library_line", "seq_len",
})  # fmt: skip
_OF_A_MODULE = {"weight": "weights", "grad": "gradients"}
_MODULE_CALLS = ("load", "save", "synchronize", "init_process_group", "checkpoint", "compile")


def read(sentence: Sentence) -> None:
    sentence.take(r"https?://\S+|\b(?:e\.g|i\.e)\b\.?", lambda _: "")
    sentence.take(r"torch\.device\(([^()]{1,30})\)", lambda m: m[1].replace(",", " "))
    sentence.take(r"(?i)/dev/shm\b", lambda _: "shm")
    sentence.take(
        rf"""(?:File )?["'`]?({_PATH})["'`]?(?::L?(\d+)|#L(\d+))?""",
        lambda m: sentence.protect(m[1], "file") + (f" line {m[2] or m[3]}" if m[2] or m[3] else ""),
    )
    sentence.take(r"\b(?:GPU|MIG)-[0-9a-f]{6}[0-9a-f-]*", lambda m: sentence.protect(m[0], "uuid"))
    sentence.take(r"\bc10d::(\w+?)_?\b", lambda m: m[1].replace("_", " "))
    sentence.take(r"\b(?:aten(?:::|\.)|[A-Za-z_]\w*::)[A-Za-z_]\w*", lambda m: _op(sentence, m[0]))
    sentence.take(_HOST, lambda m: None if re.fullmatch(_NOT_A_HOST, m[1]) else sentence.protect(m[1], "host"))
    sentence.take(r"""(?<!\w)(["'`])([^"'`$]{1,200})\1(?!\w)""", lambda m: _quoted(sentence, m))
    sentence.take(r"(?<![\w.])\d+(?:\.\d+)*\.[A-Za-z_][\w.]*\w", lambda m: sentence.protect(m[0], "module"))
    sentence.take(_IDENTIFIER, lambda m: _identifier(sentence, m[0]))


def _op(sentence: Sentence, name: str) -> str:
    return sentence.protect(name.replace("aten.", "aten::"), "op")


def _quoted(sentence: Sentence, match: re.Match[str]) -> str:
    before = match.string[: match.start()].lower().split()[-2:]
    after = match.string[match.end() :].lower().split()[:1]
    if {"region", "module", "op", "function", "host", "file", "named", "called"} & {*before, *after}:
        return sentence.protect(match[2], "name")
    return match[2]


def _identifier(sentence: Sentence, text: str) -> str | None:
    path, bracket, arguments = text.partition("(")
    parts = re.sub(r"\[(\d+)\]", r".\1", path).strip(".").split(".")
    last = parts[-1].lower()
    if len(parts) == 1 and bracket and arguments != ")" and is_known(last) and not path.startswith("."):
        return f"{path} ( {arguments}"  # a remark in brackets, not a call
    if last == "step" and (len(parts) > 1 or bracket):
        return "optimizer step"
    if last == "forward" and len(parts) > 1 and parts[-2] not in ("model", "self", "net", "module"):
        return f"{sentence.protect(parts[-2], 'module')} forward pass"
    if last in _IN_ENGLISH and (len(parts) > 1 or bracket or last not in ("backward", "forward", "collect")):
        return _IN_ENGLISH[last]
    if last in _SPACED:
        return last.replace("_", " ")
    if len(parts) > 1 or bracket or path.startswith("."):
        return _dotted(sentence, parts, called=bool(bracket))
    if numbered := re.fullmatch(r"(gpu|cuda|rank|local_rank|node|step|device|top|epoch)_?(\d+)", last):
        return f"{numbered[1].replace('_', ' ')} {numbered[2]}"
    is_class = (
        re.search(r"[a-z][A-Z]", text) and not is_known(last) and not re.fullmatch(r"\w{,4}|[KMGT]iB|OOM\w*", text)
    )
    return sentence.protect(text, "name") if "_" in text or is_class else None


def _dotted(sentence: Sentence, parts: list[str], called: bool) -> str:
    name, last = ".".join(parts), parts[-1]
    if called and last in ("cuda", "to", "cpu", "half", "float"):
        return sentence.protect("aten::to", "op")
    if {"dist", "distributed", "rpc"} & set(parts[:-1]) and last not in _MODULE_CALLS:
        return "rpc" if "rpc" in parts else last.replace("_", " ")
    if "nn" in parts[:-1] and last[0].isupper():
        return "module" if last == "Module" else sentence.protect(last, "module")
    if parts[0] == "torch" and re.fullmatch(r"b?float\d+|u?int\d+|bool", last):
        return last
    if parts[0] in ("torch", "F", "dist") and len(parts) > 1:
        is_op = last not in _MODULE_CALLS and "cuda" not in parts
        return sentence.protect(last, "op") if is_op else sentence.protect(name, "call")
    if len(parts) == 1 and (is_known(last.lower()) or not called):
        return last
    if called:
        return sentence.protect(name, "call")
    if last in _OF_A_MODULE:
        owner = [part for part in parts if part not in _OF_A_MODULE]
        return f"{_dotted(sentence, ['self', *owner], called) if owner else ''} {_OF_A_MODULE[last]}"
    path = re.sub(r"^self\.|\.\*$", "", name)
    meanings = sentence.look_up(path) if "." in path and last.isidentifier() else {}
    return sentence.protect(path, "call" if "call" in meanings and "module" not in meanings else "module")
