"""What `memtrace top` shows at one time. This is not SQL, since planning that query took 3% of a core."""

from __future__ import annotations

import signal
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from memtrace_analysis.engine.arrays import with_constants
from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.readers.processes import HEARTBEAT_TIMEOUT_NS, Process
from memtrace_analysis.readers.runs import Run
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout
from memtrace_analysis.text.words import CATEGORIES
from torch_memtrace import schema

_INT, _BIG, _TEXT = pa.int32(), pa.int64(), pa.string()
_HOLDER = {"bytes": _BIG, "category": _TEXT, "op": _TEXT, "file": _TEXT, "line": _INT}
_SIZES = "allocated reserved peak_allocated capacity free host loader host_free host_capacity"
_COLUMNS = pa.schema(
    {"rank": _INT, "device": _TEXT, "step": _INT}
    | {f"{name}_bytes": _BIG for name in _SIZES.split()}
    | {"growth_bytes_per_step": _BIG, "growth_bytes_per_minute": _BIG}
    | {"state": _TEXT, "state_duration_ns": _BIG, "reason": _TEXT, "host": _TEXT, "pid": _INT}
    | {"categories": pa.struct(dict.fromkeys(CATEGORIES, _BIG))}
    | {"holders": pa.list_(pa.struct(_HOLDER | {"library_file": _TEXT, "library_line": _INT}))}
)
Samples = dict[str | None, Row]  # NVML's by each GPU's UUID, and the host's under None
_MOST_HOLDERS = 10
_SHORTEST_PAUSE_NS = 3 * 10**9  # NCCL's watchdog, which sees a call end, can be a second late
_FIRST_STEPS = 2  # they create gradients and optimizer state
_FEWEST_WINDOWS, _SHORTEST_TREND_NS = 4, 2 * 10**9


@dataclass(frozen=True)
class Frame:
    run: Run
    rows: list[Row]  # one for each working process and GPU, or for its CPU tensors if it uses no GPU
    notes: list[str]
    duration_ns: int
    has_new_sites: bool  # which the session does not have, so their bytes count as unknown

    @property
    def table(self) -> pa.Table:
        return pa.Table.from_pylist(self.rows, _COLUMNS)


def needed(run: Run) -> list[Process]:
    """Not the helpers that have ended, of which a long job can have thousands."""
    return [p for p in run.processes if p.does_work or p.exit_state == "running"] or run.processes


def make_frame(database: Database, summaries: Mapping[int, pa.RecordBatch]) -> Frame:
    """`summaries` are by process_id, for the processes that are `needed`."""
    run = database.run
    parts = [
        with_constants(pa.RecordBatch.from_struct_array(each["holders"].flatten()), process_id=pa.scalar(number, _INT))
        for number, each in summaries.items()
    ]
    held = database.rows(load("live/holders"), held=pa.Table.from_batches(parts), most=_MOST_HOLDERS)
    by_device = layout.grouped(held, lambda row: (row["process_id"], row["device"]))
    states = {p: summaries[p.process_id].drop_columns("holders").to_pylist()[0] for p in needed(run)}
    hosts = layout.grouped((p for p in run.processes if p.exit_state == "running"), lambda p: p.host)
    samples = {host: _latest_samples([states[p] for p in members]) for host, members in hosts.items()}
    rows = []
    for process, state in states.items():
        if process.does_work:
            # One writer polls NVML for its whole host. A process that has ended is shown as it was at its end.
            sampled = samples[process.host] if process.exit_state == "running" else _latest_samples([state])
            common = _about_process(process, state, sampled) | _activity(database, process, state)
            for device in _shown_devices(state):
                categories = by_device[process.process_id, device["device"]] if device else []
                rows.append(common | _about_device(process, state, sampled, device) | _holders(categories))
    last_ns = max(state["ts_ns"] or 0 for state in states.values())
    duration_ns = max(last_ns - min(process.started_ns for process in run.processes), 0)
    has_new_sites = any(row["has_new_sites"] for row in [*held, *rows])
    return Frame(run, run.with_process_names(rows), database.notes, duration_ns, has_new_sites)


def _latest_samples(states: Sequence[Row]) -> Samples:
    samples = [sample for state in states for sample in [*(state["gpus"] or ()), state["host_limits"]] if sample]
    return {sample.get("gpu_uuid"): sample for sample in sorted(samples, key=lambda sample: sample["ts_ns"] or 0)}


def _about_process(process: Process, state: Row, sampled: Samples) -> Row:
    capacity, free = _host_memory(sampled)
    return {
        **{name: getattr(process, name) for name in ("process_id", "rank", "host", "pid")},
        **{name: state[name] for name in ("step", "host_bytes", "loader_bytes")},
        "host_capacity_bytes": capacity,
        "host_free_bytes": free,
    }


def _host_memory(sampled: Samples) -> tuple[int | None, int | None]:
    """Its capacity and what is free, within the cgroup's limit."""
    host = sampled.get(None, {})
    limit = host.get("cgroup_limit_bytes")
    below_limit = _less(limit, host.get("cgroup_used_bytes"))
    return _least(host.get("total_bytes"), limit), _least(host.get("available_bytes"), below_limit)


def _shown_devices(state: Row) -> Sequence[Row | None]:
    devices = sorted(state["devices"] or (), key=lambda each: each["device"])
    gpus = [each for each in devices if each["device"] >= 0]
    return gpus or [each for each in devices if each["device"] == schema.CPU] or [None]


def _about_device(process: Process, state: Row, sampled: Samples, device: Row | None) -> Row:
    row: Row = dict.fromkeys(("device", "capacity_bytes", "free_bytes", "reserved_bytes"))
    row |= dict.fromkeys(
        ("allocated_bytes", "peak_allocated_bytes", "growth_bytes_per_step", "growth_bytes_per_minute")
    )
    if device is None:
        return row
    row |= {"allocated_bytes": device["allocated_bytes"], "peak_allocated_bytes": device["peak_bytes"]}
    idle_ns = state["ts_ns"] - state["active_ns"] if state["ts_ns"] and state["active_ns"] else 0
    row |= _trend([window for window in state["windows"] or () if window["device"] == device["device"]], idle_ns)
    if device["device"] == schema.CPU:
        capacity, free = _host_memory(sampled)
        return row | {"device": "cpu", "capacity_bytes": capacity, "free_bytes": free}
    uuid, capacity = process.gpu(device["device"])
    sample = sampled.get(uuid, {}) if uuid else {}
    usable = _less(sample.get("total_bytes"), sample.get("driver_bytes") or 0)
    return row | {
        "device": f"cuda:{device['device']}",
        "reserved_bytes": None if device["reserved_bytes"] == schema.UNKNOWN else device["reserved_bytes"],
        "capacity_bytes": capacity or usable,
        "free_bytes": _less(usable, sample.get("used_bytes")),
    }


def _holders(categories: Sequence[Row]) -> Row:
    largest = sorted((each for row in categories for each in row["largest"]), key=lambda each: -each["bytes"])
    sizes = dict.fromkeys(CATEGORIES, 0) | {row["category"]: row["bytes"] for row in categories}
    return {"categories": sizes, "holders": largest[:_MOST_HOLDERS]}


def _trend(windows: list[Row], idle_ns: int) -> Row:
    """Of the level at the end of each step or, where no step has come for a while, of the lowest in each window."""
    windows.sort(key=lambda window: window["ts_ns"])
    last_step_ns = max((w["ts_ns"] for w in windows if w["at_step"]), default=0)
    column, per = "growth_bytes_per_minute", 60 * 10**9
    points = [(w["ts_ns"], w["floor_bytes"]) for w in windows if w["ts_ns"] > last_step_ns]
    if len(points) < _FEWEST_WINDOWS or points[-1][0] - points[0][0] < max(_SHORTEST_TREND_NS, idle_ns):
        column, per = "growth_bytes_per_step", 1
        points = [(w["step"], w["live_bytes"]) for w in windows if w["at_step"] and w["step"] > _FIRST_STEPS]
    if len(points) < _FEWEST_WINDOWS:
        return {}
    # Each half's lowest, so that one large batch is no trend.
    earlier, later = points[: len(points) // 2], points[len(points) // 2 :]
    rise = min(level for _, level in later) - min(level for _, level in earlier)
    return {column: rise * per // max(later[0][0] - earlier[0][0], 1)}


def _activity(database: Database, process: Process, state: Row) -> Row:
    row = {"state": process.exit_state, "state_duration_ns": None, "reason": None, "has_new_sites": False}
    if process.exit_state != "running":
        return row | {"reason": _ending(process)}
    now_ns, call = state["ts_ns"] or 0, state["open_call"]
    if (age_ns := time.time_ns() - now_ns) > HEARTBEAT_TIMEOUT_NS and not state["is_final"]:
        return row | {"state": "silent", "state_duration_ns": age_ns, "reason": "its writer has not reported"}
    patience_ns = max(2 * (state["longest_step_ns"] or 0), _SHORTEST_PAUSE_NS)
    if call and now_ns - max(call["ts_ns"], state["active_ns"]) > patience_ns:
        site = _sites_of_calls(database).get((process.process_id, call["site_id"]))
        reason = " at ".join(filter(None, [f"waiting in {call['op']}", layout.where(site or {})]))
        waiting = {"state": "waiting", "state_duration_ns": now_ns - call["ts_ns"], "reason": reason}
        return row | waiting | {"has_new_sites": site is None and bool(call["site_id"])}
    if state["step"] and state["step_ns"] and now_ns - state["step_ns"] > patience_ns:
        return row | {"state": "stalled", "state_duration_ns": now_ns - state["step_ns"], "reason": "no step"}
    return row


def _sites_of_calls(database: Database) -> dict[tuple[int, int], Row]:
    return database.workspace.once(
        "live/calls", lambda: {(row["process_id"], row["site_id"]): row for row in database.rows(load("live/calls"))}
    )


def _ending(process: Process) -> str | None:
    """None if it ended well."""
    ending, status = process.mapping("exit"), process.exit_status
    if process.exit_state == "exception":
        line = ending.get("line")
        place = layout.where({"file": str(ending["file"]), "line": line}) if ending.get("file") else ""
        return " at ".join(filter(None, [f"raised {ending.get('type') or 'an exception'}", place]))
    if status and status < 0:
        return f"killed by {next((each.name for each in signal.Signals if each == -status), f'signal {-status}')}"
    if status:
        return f"exited with code {status}"
    return "exited without closing its trace" if process.exit_state == "killed" else None


def _least(*sizes: int | None) -> int | None:
    return min((size for size in sizes if size is not None), default=None)


def _less(whole: int | None, part: int | None) -> int | None:
    return None if whole is None or part is None else max(whole - part, 0)
