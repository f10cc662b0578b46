"""Large synthetic traces in the shape of a training job, for benchmarks/analysis.py."""

import functools
import time
from pathlib import Path

import machine  # noqa: F401  # it puts the tests' helpers on the path
import numpy as np
import pyarrow as pa

from memtrace_analysis.readers.writing import write_facts, write_table
from support import compact
from torch_memtrace import schema
from torch_memtrace.schema import Kind

SITES = 500
DEPTH = 24  # frames in a stack
PARAMETERS = 600  # blocks that live for the whole run
STEP_BLOCKS = 2_000  # each step allocates these, and then frees them in reverse
STEP_EVENTS = 2 * STEP_BLOCKS
STEPS_PER_FILE = 250  # a million events, as the recorder's files have
BATCH_ROWS = 20_000
EVENT_TICKS = 40
EVENT_NS = 256 * EVENT_TICKS
RESERVED = 8 << 30
SIZES = np.random.default_rng(0).integers(1, 4096, SITES + 1) * 512
RANKS_PER_HOST = 8


def write_run(directory: Path, ranks: int, events: int, share_gpu: bool = False) -> Path:
    """Each rank has a GPU of its own, unless `share_gpu` puts those of a host on one."""
    started_ns = (time.time_ns() - 86_400 * 10**9) & -256
    steps = max(events // ranks // STEP_EVENTS, 1)
    for rank in range(ranks):
        _write_rank(directory / f"rank-{rank}", rank, ranks, steps, started_ns, share_gpu)
    return directory


def _write_rank(directory, rank, ranks, steps, started_ns, share_gpu):
    host, local_rank = divmod(rank, RANKS_PER_HOST)
    last_seq = PARAMETERS + steps * STEP_EVENTS
    ended_ns = started_ns + (last_seq + 2) * EVENT_NS
    uuid = f"GPU-{host}-{0 if share_gpu else local_rank}"
    facts = {"launch": f"{started_ns}-{host}", "host": f"node-{host}", "pid": 1000 + rank, "started_ns": started_ns}
    facts |= {"rank": rank, "local_rank": local_rank, "world_size": ranks, "endpoint": "node-0:29500"}
    facts |= {"mode": "native", "script": "train.py", "exit": {"state": "clean"}}
    write_facts(directory, facts | {"gpus": [{"device": 0, "uuid": uuid, "total_bytes": 80 << 30}]}, ended_ns)
    write_table(directory, "heartbeats", [{"ts_ns": ended_ns, "seq": last_seq, "step": steps, "dropped_events": 0}])
    _write_sites(directory)

    random = np.random.default_rng(rank)
    for number, first in enumerate(range(0, steps, STEPS_PER_FILE)):
        count = min(STEPS_PER_FILE, steps - first)
        patterns, numbers = _opening(first, started_ns)
        numbers = np.concatenate([numbers, np.tile(numbers[-STEP_EVENTS:], count)])[
            : 1 + PARAMETERS + count * STEP_EVENTS
        ]
        jitter = random.integers(0, EVENT_TICKS, count * STEP_EVENTS)
        ticks = np.concatenate([np.zeros(1 + PARAMETERS, int), EVENT_TICKS + np.diff(jitter, prepend=EVENT_TICKS - 1)])
        compact.write(directory, number, patterns, numbers, ticks, BATCH_ROWS)

    write_table(directory, "peak", [_peak(started_ns)])

    ends = [started_ns + (PARAMETERS + step * STEP_EVENTS + 1) * EVENT_NS for step in range(1, steps + 1)]
    floor = int(SIZES[_site_of(np.arange(PARAMETERS))].sum())
    window = {"at_step": True, "device": 0, "floor_bytes": floor, "live_bytes": floor, "reserved_bytes": RESERVED}
    window["peak_bytes"] = floor + int(SIZES[_site_of(np.arange(STEP_BLOCKS))].sum())
    times = [{"window_id": n, "ts_ns": ts_ns, "step": n + 1} for n, ts_ns in enumerate(ends)]
    write_table(directory, "windows", [window | t | {"seq": PARAMETERS + t["step"] * STEP_EVENTS} for t in times])
    write_table(directory, "groups", [{"group_name": "0", "backend": "nccl", "ranks": list(range(ranks))}])
    call = {"group_name": "0", "op": "all_reduce", "bytes": floor, "device": 0, "site_id": 1}
    write_table(directory, "collectives", [call | t | {"call_id": n, "seq": n} for n, t in enumerate(times)])
    write_table(directory, "collective_ends", [t | {"call_id": n, "outcome": "enqueued"} for n, t in enumerate(times)])
    context = {"ts_ns": started_ns, "end_ns": started_ns, "kind": "context", "device": 0, "bytes": 300 << 20}
    write_table(directory, "driver_calls", [context | {"nvml_pid": 1000 + rank, "site_id": 1}])
    if not share_gpu:
        sample = {"gpu_uuid": uuid, "gpu_index": local_rank, "used_bytes": RESERVED + (300 << 20), "in_job": True}
        rows = [
            sample | {"ts_ns": ts_ns, "started_ns": ts_ns, "pid": pid}
            for ts_ns in ends[::25]
            for pid in (None, 1000 + rank)
        ]
        write_table(directory, "gpu_samples", rows)


def _write_sites(directory):
    library = [{"file": "site-packages/torch/nn/modules/module.py", "line": n, "is_user": False} for n in range(DEPTH)]
    own = [{"file": "train.py", "line": n + 1, "is_user": True} for n in range(SITES)]
    write_table(directory, "frames", [f | {"frame_id": n, "function": "forward"} for n, f in enumerate(library + own)])
    sites = [
        {
            "site_id": n + 1,
            "stack": [0, DEPTH + n, *range(2, DEPTH)],
            "op": "aten::linear",
            "module": f"layers.{n // 10}",
        }
        | {"phase": "forward" if n % 2 else "backward"}
        for n in range(SITES)
    ]
    write_table(directory, "sites", sites)


def _site_of(index):
    return index % SITES + 1


@functools.cache
def _opening(step, started_ns):
    """The patterns of a file's checkpoint and first two steps, and their order. Later steps repeat the second."""
    rows = _checkpoint(step, started_ns).to_pylist() + _steps(step, step + 2, started_ns).to_pylist()
    return compact.encode(rows)[:2]


def _checkpoint(step, started_ns):
    index = np.arange(-1, PARAMETERS)  # the first row holds the totals
    seq = PARAMETERS + step * STEP_EVENTS
    size = np.where(index < 0, 0, SIZES[_site_of(index)])
    return _batch(
        len(index),
        seq=seq,
        ts_ns=started_ns + (seq + 1) * EVENT_NS - 256,
        kind=np.where(index < 0, Kind.CHECKPOINT, Kind.LIVE_BLOCK),
        step=step,
        allocated=size.sum(),
        allocation_id=index + 1,
        allocated_ns=started_ns,
        site_id=0,
        bytes=size,
        address=np.cumsum(size),
        category=schema.CATEGORIES.index("parameter"),
    )


def _peak(started_ns):
    """The recorder's checkpoint of the first step's last allocation."""
    state = _checkpoint(0, started_ns).slice(1)
    made = _steps(0, 1, started_ns).slice(0, STEP_BLOCKS)
    live = {name: np.concatenate([[0], state[name], made[name]]) for name in schema.EVENTS.names}
    last = {name: made[name][-1].as_py() for name in ("seq", "ts_ns", "allocated")}
    live["kind"] = np.where(np.arange(len(live["kind"])) == 0, Kind.CHECKPOINT, Kind.LIVE_BLOCK)
    return _batch(len(live["kind"]), **live | last)


def _steps(first, last, started_ns):
    position = np.arange(first * STEP_EVENTS, last * STEP_EVENTS)
    step, offset = np.divmod(position, STEP_EVENTS)
    freeing = offset >= STEP_BLOCKS
    block = np.where(freeing, STEP_EVENTS - 1 - offset, offset)
    allocation = position - position[0] - offset + block  # the row of each event's allocation
    seq = PARAMETERS + position + 1
    ts_ns = started_ns + seq * EVENT_NS
    size = SIZES[_site_of(block)]
    return _batch(
        len(seq),
        seq=seq,
        ts_ns=ts_ns,
        kind=np.where(freeing, Kind.FREE, Kind.ALLOC),
        step=step,
        allocated=SIZES[_site_of(np.arange(PARAMETERS))].sum() + np.cumsum(np.where(freeing, -size, size)),
        allocation_id=seq[allocation],
        allocated_ns=ts_ns[allocation],
        allocated_step=step,
        site_id=_site_of(block),
        bytes=size,
        requested_bytes=size,
        address=(1 << 40) + (block << 21),
        thread=1000,
        freed_in=freeing * schema.FREED_IN.index("backward"),
    )


def _batch(rows, **columns):
    columns["reserved"] = RESERVED
    arrays = [
        pa.array(np.broadcast_to(columns.get(field.name, 0), rows).astype(f"int{field.type.bit_width}"))
        for field in schema.EVENTS
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=schema.EVENTS)
