"""The allowlist of a redacted bundle. A text column or a fact that has no rule here is left out."""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from memtrace_analysis.exports.bundle.messages import safe_phrases
from memtrace_analysis.exports.bundle.paths import Paths
from memtrace_analysis.exports.bundle.pseudonyms import Names, Pseudonyms
from memtrace_analysis.exports.bundle.variables import allocator_options, known_settings
from memtrace_analysis.readers import trace_files
from memtrace_analysis.readers.processes import Process

# Redaction defines the rules. Columns of numbers and flags are always kept. A keyword is one of the recorder's own
# words; whatever the job can choose has another rule.
COLUMN_RULES = {
    "frames": {"file": "path", "function": "code"},
    "sites": {
        "op": "op", "phase": "keyword", "module": "member", "module_class": "code", "backward_node": "code",
        "collective": "op", "region": "label", "caller_file": "path", "shapes": "shapes",
    },
    "forms": {"op": "op", "dtype": "keyword", "shape": "shapes", "inputs": "shapes"},
    "form_layouts": {"result": "shapes", "strides": "shapes"},
    "cells": {"file": "path"},
    "modes": {"module": "member"},
    "owners": {"name": "member", "module": "member", "dtype": "keyword", "shape": "shapes"},
    "modules": {"module": "member", "module_class": "code", "model": "member"},
    "model_names": {"model": "code", "name": "member"},
    "driver_calls": {"kind": "keyword", "function": "keyword", "group_name": "code"},
    "groups": {"group_name": "code", "description": "label", "backend": "word"},
    "collectives": {"group_name": "code", "op": "op", "dtype": "keyword"},
    "ooms": {"requester": "keyword"},
    "collective_ends": {"outcome": "keyword"},
    "rpc_calls": {"side": "keyword", "kind": "keyword", "target": "keyword", "function": "code"},
    "rpc_ends": {"side": "keyword", "outcome": "keyword"},
    "gpu_samples": {"gpu_uuid": "gpu"},
    "host_samples": {"role": "keyword"},
    "censuses": {"reason": "keyword"},
    "keepers": {"path": "keeper", "container": "keeper", "via": "keyword", "container_kind": "keyword"},
    "other_keepers": {"container": "keeper", "other": "keeper"},
    "block_keepers": {"path": "keeper"},
    "block_usage": {"status": "keyword", "dtype": "keyword", "source_dtype": "keyword"},
}  # fmt: skip
_VERSIONS = ("memtrace", "python", "torch", "cuda", "nccl", "cudnn", "driver", "platform")
# A rule's name, a list of one rule, or a dictionary of rules in which "*" stands for any keyword.
FACT_RULES: dict[str, Any] = {
    **dict.fromkeys(("pid", "parent_pid", "started_ns", "late_start", "attempt"), "number"),
    **dict.fromkeys(("started_by", "pool_worker", "exit_status", "file_limit"), "number"),
    **dict.fromkeys(("rank", "local_rank", "world_size", "node_rank"), "number"),
    "launch": "launch", "ray_job": "launch", "gpu_libraries": ["keyword"],
    "host": "host", "endpoint": "address", "rpc_name": "worker", "script": "script",
    "mode": "keyword", "truncated": ["keyword"], "missing": "missing", "settings": "settings", "bundle": "bundle",
    "versions": dict.fromkeys(_VERSIONS, "product"),
    "allocator": {
        "backend": "word", "settings": "allocator_conf", "expandable_segments": "number", "cudnn_benchmark": "number",
    },
    "gpus": [{"device": "number", "uuid": "gpu", "name": "product", "total_bytes": "number", "threads": "number"}],
    "simulated": {"gpu": "product", "dry_run": "number", "unlimited": "number", "no_peers": "number"},
    "models": [{
        **dict.fromkeys(("parameters", "trainable_parameters", "parameter_bytes", "trainable_bytes"), "number"),
        "name": "member", "class": "code", "wrapper": "keyword", "options": {"*": "option"},
    }],
    "optimizers": [{"class": "code", "options": {"*": "option"}}],
    "loaders": [{**dict.fromkeys(("workers", "prefetch_factor", "pin_memory", "line"), "number"), "file": "path"}],
    "batches": [{**dict.fromkeys(("size", "step", "line"), "number"), "shapes": [["number"]], "file": "path"}],
    "pending": {"gradient_bytes": "number", "state_bytes": "number"},
    "gc": {"enabled": "number", "thresholds": ["number"]},
    "exit": {
        "state": "keyword", "stopped": "number", "awaits_status": "number",
        "type": "code", "message": "message", "file": "path", "line": "number",
    },
}  # fmt: skip
_WORKER_ROLE = re.compile(
    r"(?:worker|trainer|master|ps|(?:parameter_)?server|driver|agent|observer|rank)[-_:]?\d*", re.I
)
_SHAPES = re.compile(r"[\w\[\](), :;x]*", re.ASCII)
# Findings depend on these names, so they stay whatever the user is called.
_TORCH_OP = re.compile(r"(?:aten|prims?|c10d|_c10d_functional)::[\w.]+", re.ASCII)
# A reason can go on to quote a compiler, a path or an exception.
_BEFORE_ANY_QUOTE = re.compile(r"[\w ,;.=()+`-]*(?:(?<=\w)'s [\w ,;.=()+`-]*)*", re.ASCII)
# What separates the names in a path of `keepers`. Dots stay within a name, since a host's or a user's can have them.
_PATH_SEPARATORS = re.compile(r"(\[\*\]\.?|\(\): | > )")
_INDEXES = re.compile(r"(?:\[\d+\])*(?:_\d+)?$")  # as in a model's name: models[0], or teacher_2


class Redaction:
    def __init__(self, processes: Sequence[Process]) -> None:
        def texts(key: str) -> list[str]:
            return [text for process in processes if (text := process.text(key))]

        def listed(key: str) -> list[Any]:
            return [item for p in processes if isinstance(items := p.facts.get(key), list) for item in items]

        files = _files(processes)
        uuids = [gpu["uuid"] for gpu in listed("gpus") if isinstance(gpu, dict) and isinstance(gpu.get("uuid"), str)]
        libraries = [path for path in listed("library_paths") if isinstance(path, str)]
        roots = texts("cwd") + [posixpath.dirname(script) for p in processes if (script := _script(p.facts))]
        names = self._names = Names(texts("host"), uuids, texts("endpoint"), [*files, *roots, *libraries])
        paths = Paths(names, roots, libraries, [file for file, is_user in files.items() if is_user])
        for file in sorted(files):  # so that the numbers in names do not depend on what is read first
            paths(file)
        # Nodes can spell the same host differently.
        by_port = {each.rpartition(":")[2]: each for each in reversed(texts("endpoint"))}
        self._other_code = Pseudonyms("name")
        self._data_names = _data_names(processes)
        text_rules: dict[str, Callable[[str], str | None]] = {
            "path": paths,
            "script": paths.shortened,
            "host": names.host,
            "gpu": names.gpu,
            "address": lambda endpoint: names.address(by_port.get(endpoint.rpartition(":")[2], endpoint)),
            "launch": names.launch,
            "message": safe_phrases,
            "code": self._code,
            "keeper": self._keeper,
            "member": lambda name: self._code(self._without_data(name)),
            "label": lambda name: names.scrubbed("/".join(map(self._without_data, name.split("/")))),
            "worker": lambda name: names.without_known(name) if _WORKER_ROLE.fullmatch(name) else names.worker(name),
            "keyword": lambda text: _matching(r"[\w:.,]{1,120}", text),
            "word": lambda text: names.scrubbed(text) if _matching(r"[\w:.,]{1,120}", text) else None,
            "op": lambda text: text if _TORCH_OP.fullmatch(text) else self._code(text),
            "shapes": lambda text: names.without_known(text) if _SHAPES.fullmatch(text) else None,
            "allocator_conf": allocator_options,
            "product": lambda text: _matching(r"[\w ().+/-]{1,100}", names.without_known(text)),
        }
        self._text_rules = {name: functools.cache(rule) for name, rule in text_rules.items()}

    def rows(self, table: str, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = [
            self._column(column, COLUMN_RULES.get(table, {}).get(field.name)) if field.type == pa.string() else column
            for field, column in zip(batch.schema, batch.columns, strict=True)
        ]
        return pa.RecordBatch.from_arrays(columns, schema=batch.schema)

    def facts(self, facts: dict[str, Any]) -> dict[str, Any]:
        return dict(self._value(facts | {"script": _script(facts)} if "script" in facts else facts, FACT_RULES))

    def _column(self, column: pa.Array, rule: str | None) -> pa.Array:
        if rule is None:
            return pa.nulls(len(column), pa.string())
        encoded = pc.dictionary_encode(column)
        return pa.array(map(self._text_rules[rule], encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)

    def _value(self, value: Any, rule: Any) -> Any:
        if isinstance(rule, list):
            return [self._value(item, rule[0]) for item in value] if isinstance(value, list) else None
        if isinstance(value, dict):
            return self._mapping(value, rule)
        if isinstance(rule, dict):
            return None
        if isinstance(value, str):
            apply = self._text_rules.get("word" if rule == "option" else rule)
            return apply(value) if apply else None
        return value if isinstance(value, int | float) and rule in ("number", "option", "product") else None

    def _mapping(self, value: dict[str, Any], rule: Any) -> dict[str, Any] | None:
        if isinstance(rule, dict):
            rules = {key: rule.get(key, rule.get("*") if key.isidentifier() else None) for key in value}
            return {
                key if key in rule else self._names.scrubbed(key): self._value(item, rules[key])
                for key, item in value.items()
                if rules[key]
            }
        if rule == "settings":
            return known_settings(value, self._names)
        if rule == "missing":
            return {
                _matching("[a-z_]+", what) or self._reason(what): self._reason(str(why)) for what, why in value.items()
            }
        return value if rule == "bundle" and value.get("redacted") is True else None

    def _reason(self, text: str) -> str:
        start = _BEFORE_ANY_QUOTE.match(text)[0]  # type: ignore[index]  # it can match nothing
        return self._names.scrubbed(start if start == text else start.rstrip(" (") + " ...")

    def _code(self, name: str) -> str:
        """A name from the program. Anything unlike one, such as a function's repr, could hold its arguments."""
        return self._names.scrubbed(name) if re.fullmatch(r"[\w.<>:\[\] -]{0,300}", name) else self._other_code(name)

    def _keeper(self, path: str) -> str:
        parts = enumerate(_PATH_SEPARATORS.split(path))
        return "".join(part if index % 2 else self._code(self._without_data(part)) for index, part in parts)

    def _without_data(self, name: str) -> str:
        """A dotted name, in which each part that does not occur in the job's code has a pseudonym."""

        def shown(part: str) -> str:
            bare = _INDEXES.sub("", part)
            is_data = self._data_names is None or part in self._data_names or bare in self._data_names
            return self._other_code(part) if bare and is_data else part

        return ".".join(map(shown, name.split(".")))


def _matching(pattern: str, text: str) -> str | None:
    return text if re.fullmatch(pattern, text, re.ASCII) else None


def _script(facts: dict[str, Any]) -> str | None:
    """The recorder has it as it was typed, which can be a relative path, or -c."""
    script, cwd = facts.get("script"), facts.get("cwd")
    if not isinstance(script, str):
        return None
    return posixpath.join(cwd, script) if isinstance(cwd, str) and not script.startswith("-") else script


def _data_names(processes: Sequence[Process]) -> set[str] | None:
    """None if some may have been lost, so that any name could be data."""
    problems: list[str] = []
    tables = [
        trace_files.read_table(file, lambda _, problem: problems.append(problem))
        for process in processes
        for file in process.files.get("data_names", [])
    ]
    if problems or any("data_names" in (*p.truncated, *p.mapping("missing")) for p in processes):
        return None
    return {name for table in tables for name in table["name"].to_pylist()}


def _files(processes: Sequence[Process]) -> dict[str, bool]:
    """Whether each file on a stack is the user's."""
    files: dict[str, bool] = {}
    for file in (file for process in processes for file in process.files.get("frames", [])):
        frames = trace_files.read_table(file)
        files.update(zip(frames["file"].to_pylist(), frames["is_user"].to_pylist(), strict=True))
    return {file: is_user for file, is_user in files.items() if file}
