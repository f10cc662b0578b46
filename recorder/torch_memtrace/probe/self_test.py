"""Checks a freshly built probe against this torch and Python, in a process whose crash harms nobody.

It leaves CUDA alone: a context, however brief, could push a full GPU over the edge.
"""

import sys
from pathlib import Path
from typing import Any

import torch

from torch_memtrace import columns, notes, schema
from torch_memtrace.probe.loader import install

# Compiled under another name, because the probe hides the recorder's own frames.
_JOB = """
def train(layer, features):
    output = layer(features)
    output.sum().backward()
"""
_FILE, _FORWARD_LINE = "sélf-test.py", 3


def main(library: str) -> int:
    probe, absent = install(Path(library))

    def name_modules(modules: list[Any]) -> None:
        probe.name_module(modules[-1], "layer\nLinear")

    job: dict[str, Any] = {}
    exec(compile(_JOB, _FILE, "exec"), job)
    layer, features = torch.nn.Linear(5, 7, bias=False), torch.ones(3, 5)
    probe.reset(0, name_modules)
    probe.start(True, False)
    job["train"](layer, features)
    probe.stop()

    rows, batches, *_ = probe.drain(0)
    frames = {row[0]: (row[1], row[2]) for table, row in rows if table == "frames"}
    sites = {row[0]: row for table, row in rows if table == "sites"}
    seen = set()
    for *_, count, checksum, memory in batches:
        batch = columns.batch_from_probe(count, memory)
        if schema.checksum(batch) != checksum:
            print("the probe's rows do not match the schema", file=sys.stderr)
            return 1
        for event in batch.to_pylist():
            if event["kind"] == schema.Kind.ALLOC:
                _, stack, op, phase, module, *_ = sites[event["site_id"]]
                lines = [frames[frame][1] for frame in stack if frames[frame][0] == _FILE]
                seen.add((event["bytes"], op, notes.PHASES[phase], module, *lines))
    expected = {
        (3 * 7 * 4, "aten::linear", "forward", "layer\nLinear", _FORWARD_LINE),
        (5 * 7 * 4, "aten::mm", "backward", "layer\nLinear", _FORWARD_LINE),
    }
    if expected <= seen or "cpu_tensors" in absent:
        return 0
    print(f"expected {expected}, but the probe saw {seen}", file=sys.stderr)
    return 1
