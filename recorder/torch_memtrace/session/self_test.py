"""Checks a freshly built probe against this torch and Python, in a process whose crash harms nobody.

This makes it safe to run on a torch version that was never tested. A small job is recorded, and each kind of fact is
compared with the profiler's own figures or with what the job is known to do. It does not use CUDA, since even a brief
context could make a full GPU run out of memory. There the probe compares each total with the allocator's as it goes.
"""

import gc
import json
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.profiler import ProfilerActivity, profile

from torch_memtrace import state
from torch_memtrace.common.codes import CATEGORIES, FREED_IN, Kind
from torch_memtrace.environment import launch, settings
from torch_memtrace.probe.loader import install
from torch_memtrace.session.recorder import Recorder
from torch_memtrace.sources import steps, user_calls

# Compiled under another name, because the probe hides the recorder's own frames.
_JOB = """
def train(model, optimizer, features, group):
    for _ in range(2):
        with region("body"):
            output = model(features)
        output.exp().sum().backward()
        optimizer.step()
    cycle = [torch.empty(11, 13)]
    cycle.append(cycle)
    del cycle
    kept = [features.exp()[:1], (output * 2).sin().sum()]
    census()
    gc.collect()
    if group is not None:
        group.allreduce([features]).wait()
"""
_FILE, _FORWARD_LINE, _COLLECTIVE_LINE = "sélf-test.py", 5, 15
_OUTPUT_BYTES, _WEIGHT_BYTES = 3 * 7 * 4, 5 * 7 * 4
_TABLES = ("events", "frames", "sites", "owners", "collectives", "keepers")

Table = list[dict[str, Any]]
Comparison = tuple[str, object, object]  # what, as expected, as recorded


def main(library: str) -> int:
    with tempfile.TemporaryDirectory() as directory:
        absent, profiled = _record(Path(library), directory)
        tables = {name: _read(Path(directory), name) for name in _TABLES}
    comparisons = [*_collectives(tables, absent), *(() if "cpu_tensors" in absent else _blocks(tables, profiled))]
    wrong = [f"{what}: expected {truth}, but recorded {found}" for what, truth, found in comparisons if truth != found]
    if "cpu_tensors" in absent:
        wrong.append("CPU tensors cannot be seen, so the probe cannot be checked against this torch")
    print(*wrong, sep="\n", file=sys.stderr)
    return 1 if wrong else 0


def _record(library: Path, directory: str) -> tuple[tuple[str, ...], list[dict[str, Any]]]:
    """What the probe could not attach to, and the profiler's memory events."""
    probe, absent = install(library)
    for name in [name for name in os.environ if "TORCH_MEMTRACE_" in name]:
        del os.environ[name]
    os.environ.update(TORCH_MEMTRACE_SHAPES="1", CUDA_VISIBLE_DEVICES="")
    job: dict[str, Any] = {"torch": torch, "gc": gc, "region": user_calls.Region, "census": user_calls.census}
    exec(compile(_JOB, _FILE, "exec"), job)
    features, group = torch.ones(3, 5), _group_of_one()
    recorder = Recorder(settings.read(), launch.join_or_begin(directory, None), probe, "native", is_forked=False)
    recorder.writer.start()
    state.recorder, state.last_probe = recorder, probe
    steps.install(lambda: None)
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        gc.disable()
        recorder.start()
        model = torch.nn.Sequential(torch.nn.Linear(5, 7, bias=False))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        job["train"](model, optimizer, features, group)
        recorder.stop({"state": "clean"}, is_final=False)
    profiler.export_chrome_trace(f"{directory}/profile.json")
    events = json.loads(Path(directory, "profile.json").read_text(errors="replace"))["traceEvents"]
    return absent, [event["args"] for event in events if event.get("name") == "[memory]"]


def _group_of_one() -> Any:
    if not dist.is_available() or not dist.is_gloo_available():
        return None
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", rank=0, world_size=1, store=torch._C._distributed_c10d.HashStore())
    return dist.group.WORLD


def _read(directory: Path, table: str) -> Table:
    import pyarrow as pa

    from torch_memtrace.compact_events import decode

    files = [pa.ipc.open_stream(file).read_all() for file in sorted(directory.rglob(f"{table}-*.arrows"))]
    return [
        row for file in files for rows in (decode(file) if table == "events" else [file]) for row in rows.to_pylist()
    ]


def _sites(tables: dict[str, Table]) -> dict[int, dict[str, Any]]:
    lines = {frame["frame_id"]: frame["line"] for frame in tables["frames"] if frame["file"] == _FILE}
    return {
        site["site_id"]: site | {"line": next((lines[frame] for frame in site["stack"] if frame in lines), None)}
        for site in tables["sites"]
    }


def _blocks(tables: dict[str, Table], profiled: list[dict[str, Any]]) -> Iterator[Comparison]:
    sites = _sites(tables)
    events = [sites.get(event["site_id"], {}) | event for event in tables["events"]]
    signs = {Kind.ALLOC: 1, Kind.FREE: -1}
    changes = [event for event in events if event["kind"] in signs]
    yield (
        "addresses, sizes and totals",
        Counter((event["Addr"], event["Bytes"], event["Total Allocated"]) for event in profiled),
        Counter((event["address"], signs[event["kind"]] * event["bytes"], event["allocated"]) for event in changes),
    )

    def distinct(columns: str, **wanted: object) -> set[tuple[Any, ...]]:
        rows = (event for event in events if all(event.get(name) == value for name, value in wanted.items()))
        return {tuple(row.get(name) for name in columns.split()) for row in rows}

    where = "0", "Linear", "body", _FORWARD_LINE
    yield (
        "an allocation in forward",
        {(_OUTPUT_BYTES, "forward", True, "float32[3, 5], float32[7, 5]", *where, step) for step in (0, 1)},
        distinct("bytes phase builds_graph shapes module module_class region line step", op="aten::linear", kind=0),
    )
    yield (
        "an allocation in backward",
        {(_WEIGHT_BYTES, "backward", "MmBackward0", *where)},
        distinct("bytes phase backward_node module module_class region line", op="aten::mm"),
    )
    owners = {owner["owner_id"]: owner["name"] for owner in tables["owners"]}
    labels = distinct("category owner_id", kind=Kind.LABEL, bytes=_WEIGHT_BYTES)
    yield (
        "labels",
        {(category, "0.weight") for category in ("parameter", "gradient", "optimizer_state")},
        {(CATEGORIES[category], owners.get(owner)) for category, owner in labels},
    )
    yield "the optimizer's phase", {("optimizer",)}, distinct("phase", category=CATEGORIES.index("optimizer_state"))
    yield "what backward freed", True, ("aten::exp",) in distinct("op", freed_in=FREED_IN.index("backward"))
    kept = {(row["path"].partition("(): ")[2], row["via"]) for row in tables["keepers"] if row["path"]}
    wanted = {("kept[*]", "view"), ("kept[*].grad_fn", "graph"), ("model[*].weight.grad", "grad"), ("", "cycle")}
    yield "keepers", wanted, wanted & kept
    yield "what the collector freed", {(11 * 13 * 4,)}, distinct("bytes", freed_in=FREED_IN.index("gc"))


def _collectives(tables: dict[str, Table], absent: tuple[str, ...]) -> Iterator[Comparison]:
    if "collectives" not in absent and dist.is_available() and dist.is_initialized():
        sites = _sites(tables)
        calls = [
            (call["op"], call["bytes"], call["dtype"], sites[call["site_id"]]["line"]) for call in tables["collectives"]
        ]
        yield "collectives", [("all_reduce", 3 * 5 * 4, "float32", _COLLECTIVE_LINE)], calls
