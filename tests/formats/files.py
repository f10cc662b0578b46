"""Small snapshots and profiler traces in the shapes that PyTorch has written, and ways to ask about them."""

import json
import pickle

import memtrace_analysis
from memtrace_analysis.exports.bundle import write_bundle

MIB = 1 << 20
BASE = 1 << 40


def ask(trace, statement):
    with memtrace_analysis.open(trace) as opened:
        return opened.sql(statement).rows.to_pylist()


def peaks(trace):
    rows = ask(trace, "SELECT rank, device, peak_allocated_bytes FROM peaks")
    return {(row["rank"], row["device"]): row["peak_allocated_bytes"] for row in rows}


def findings(trace):
    with memtrace_analysis.open(trace) as opened:
        return opened.diagnose().to_json()["findings"]


def bundle(trace, path, max_size=25_000_000, redact=True):
    with memtrace_analysis.open(trace) as opened:
        write_bundle(opened._database.run, path, max_size=max_size, redact=redact)
    return path


def frames(line, file="/srv/job/train.py"):
    return [{"filename": file, "line": line, "name": "main"}]


def segment(*blocks, address=BASE, device=0):
    """Each block is a size, which is negative for a free one."""
    described, position = [], address
    for size in blocks:
        state = "active_allocated" if size > 0 else "inactive"
        described.append({"address": position, "size": abs(size), "requested_size": abs(size), "state": state})
        position += abs(size)
    return {"device": device, "address": address, "total_size": position - address, "stream": 0, "blocks": described}


def entry(action, address, size, **more):
    return {"action": action, "addr": address, "size": size, "stream": 0, "frames": frames(7), **more}


def write_snapshot(path, segments, *device_traces, protocol=4):
    path.write_bytes(pickle.dumps({"segments": segments, "device_traces": list(device_traces)}, protocol))
    return path


def memory_event(ts, change, address, total, **more):
    arguments = {"Device Type": 1, "Device Id": 0, "Addr": address, "Bytes": change, "Total Allocated": total}
    return {"ph": "i", "name": "[memory]", "pid": 9, "tid": 9, "ts": ts, "args": arguments | more}


def span(name, ts, dur, cat="cpu_op", **arguments):
    return {"ph": "X", "cat": cat, "name": name, "pid": 9, "tid": 9, "ts": ts, "dur": dur, "args": arguments}


def profile(peak=4096, **header):
    events = [span("aten::empty", 10, 5), memory_event(12, peak, BASE, peak), memory_event(20, -peak, BASE, 0)]
    return {"schemaVersion": 1, **header, "traceEvents": events}


def write_json(path, document):
    path.write_text(json.dumps(document))
    return path
