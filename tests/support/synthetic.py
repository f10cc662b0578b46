"""Write small, valid run directories without running a job.

    run = Run(tmp_path / "run")
    process = run.process(rank=0)
    block = process.alloc(1024, process.site(file="train.py", line=3))
    process.free(block)
    trace = memtrace_analysis.open(run.write())

A run has one clock, and each event advances it by `tick`.
"""

import contextlib
from collections import defaultdict
from pathlib import Path

from memtrace_analysis.readers.writing import write_facts, write_table
from torch_memtrace.schema import CATEGORIES, FREED_IN, UNKNOWN, Kind

START_NS = 1_700_000_000 * 10**9
MS = 10**6
GPU_BYTES = 16 << 30


class Run:
    def __init__(self, directory, *, launch=None, host="node", now=START_NS, tick=MS):
        self.directory = Path(directory)
        self.launch = launch or self.directory.name
        self.host, self.now, self.tick = host, now, tick
        self.processes = []

    def advance(self, nanoseconds=None):
        self.now += self.tick if nanoseconds is None else nanoseconds
        return self.now

    def process(self, gpus=("GPU-0",), **facts):
        """`gpus` are the UUIDs that the process sees, in order. A fact of None is left out."""
        visible = [{"device": n, "uuid": uuid, "name": "GPU", "total_bytes": GPU_BYTES} for n, uuid in enumerate(gpus)]
        usual = {"launch": self.launch, "host": self.host, "pid": 1000 + len(self.processes), "mode": "native"}
        usual |= {"started_ns": self.advance(), "script": "train.py", "gpus": visible, "exit": {"state": "clean"}}
        self.processes.append(Process(self, usual | facts))
        return self.processes[-1]

    def sample(self, uuid, used_bytes, processes=None, foreign=(), index=0):
        """An NVML sample, with bytes by pid. A pid that is neither the run's nor `foreign` is unknown here."""
        ours = {process.pid for process in self.processes}
        common = {"ts_ns": self.advance(2 * MS), "started_ns": self.now, "gpu_uuid": uuid, "gpu_index": index}
        rows = self.processes[0].tables["gpu_samples"]
        rows.append(common | {"total_bytes": GPU_BYTES, "used_bytes": used_bytes})
        for pid, used in (processes or {}).items():
            in_job = True if pid in ours else False if pid in foreign else None
            rows.append(common | {"pid": pid, "used_bytes": used, "in_job": in_job})
        self.advance(2 * MS)
        return common["ts_ns"]

    def write(self):
        self.advance(MS)
        for number, process in enumerate(self.processes):
            process.write(self.directory / f"process-{number}")
        return self.directory


class Process:
    def __init__(self, run, facts):
        self.run, self.facts, self.pid = run, facts, facts["pid"]
        self.tables = defaultdict(list)
        self.seq = self.steps = self.dropped = 0
        self.last_ns, self.ended_ns = run.now, None
        self.live, self.deferred, self.segments = {}, {}, {}
        self.allocated, self.reserved, self.most_reserved = defaultdict(int), defaultdict(int), defaultdict(int)
        self.peaks, self.failures, self.files = {}, [], [[]]
        self._address, self._dropping = 1 << 40, False

    def row(self, table, **columns):
        """Add a row to any table other than the events."""
        self.tables[table].append({"ts_ns": self.run.advance()} | columns)

    def site(self, file="train.py", line=1, function="main", library=(), **columns):
        """`library` holds the (file, line, function) of frames inside the user's, innermost first."""
        frames = [(*frame, False) for frame in library] + ([(file, line, function, True)] if file else [])
        stack = []
        for frame in frames:
            stack.append(len(self.tables["frames"]) + 1)
            self.tables["frames"].append(
                dict(zip(("frame_id", "file", "line", "function", "is_user"), (stack[-1], *frame), strict=True))
            )
        site_id = len(self.tables["sites"]) + 1
        self.tables["sites"].append(
            {"site_id": site_id, "stack": stack, "op": "aten::empty", "phase": "other"} | columns
        )
        return site_id

    def alloc(self, size, site=0, device=0, address=None, **columns):
        block = {"device": device, "allocation_id": self.seq + 1, "allocated_ns": self.run.now + self.run.tick}
        block |= {"allocated_step": self.steps, "site_id": site, "bytes": size, "requested_bytes": size}
        block |= {"address": self._place(size) if address is None else address} | columns
        self.live[block["allocation_id"]] = block
        self.allocated[device] += size
        self._event(Kind.ALLOC, block)
        if self.allocated[device] > self.peaks.get(device, [{"allocated": 0}])[0]["allocated"]:
            self.peaks[device] = [row for row in self._checkpoint([device]) if row["kind"] < Kind.LIVE_SEGMENT]
        return block

    def label(self, block, category, owner=None):
        block["category"] = CATEGORIES.index(category)
        if owner:
            block["owner_id"] = len(self.tables["owners"]) + 1
            self.tables["owners"].append(
                {"owner_id": block["owner_id"], "name": owner, "module": owner.rpartition(".")[0]}
            )
        self._event(Kind.LABEL, block)

    def free(self, block, freed_in=None, category=None, deferred=False):
        if category:
            block["category"] = CATEGORIES.index(category)
        del self.live[block["allocation_id"]]
        self.allocated[block["device"]] -= block["bytes"]
        if deferred:
            self.deferred[block["allocation_id"]] = block
        self._event(Kind.FREE_DEFERRED if deferred else Kind.FREE, block | {"freed_in": FREED_IN.index(freed_in)})

    def complete(self, block):
        """End a deferred free."""
        self._event(Kind.FREE_COMPLETED, self.deferred.pop(block["allocation_id"]))

    def segment(self, size, device=0, address=None, expandable=False):
        address = self._place(size) if address is None else address
        segment = {"device": device, "bytes": size, "address": address, "expandable": expandable}
        self.segments[device, address] = segment
        self.reserved[device] += size
        self.most_reserved[device] = max(self.most_reserved[device], self.reserved[device])
        self._event(Kind.SEGMENT_MAP if expandable else Kind.SEGMENT_ALLOC, segment)
        return segment

    def release(self, segment):
        del self.segments[segment["device"], segment["address"]]
        self.reserved[segment["device"]] -= segment["bytes"]
        self._event(Kind.SEGMENT_UNMAP if segment["expandable"] else Kind.SEGMENT_FREE, segment)

    def step(self):
        self.steps += 1

    def window(self, device=0):
        """End a window at a step, as if what is live now had been live throughout."""
        window = {"window_id": len(self.tables["windows"]), "device": device}
        levels = dict.fromkeys(("floor_bytes", "peak_bytes", "live_bytes"), self.allocated[device])
        self.row("windows", seq=self.seq, step=self.steps, at_step=True, **window | levels)
        sizes = defaultdict(list)
        for block in self.live.values():
            if block["device"] == device:
                sizes[block["site_id"]].append(block["bytes"])
        for site_id, held in sizes.items():
            totals = dict.fromkeys(("floor_bytes", "live_bytes"), sum(held))
            totals |= dict.fromkeys(("floor_blocks", "live_blocks", "allocations"), len(held))
            self.tables["site_totals"].append(window | totals | {"site_id": site_id})

    def oom(self, size, site=0, device=0, **columns):
        totals = {"allocated_bytes": self.allocated[device], "reserved_bytes": self._reserved(device)}
        self.row(
            "ooms", seq=self.seq, step=self.steps, device=device, site_id=site, requested_bytes=size, **totals | columns
        )
        self.failures.append([row | {"ts_ns": self.run.now} for row in self._checkpoint([device])])

    def census(self, reason, paths, complete=True):
        """`paths` gives the blocks of each path, and other live blocks have none. A block can name its `via`."""
        census_id = len(self.tables["censuses"])
        found = {
            block["allocation_id"]: {"path": path, "via": "tensor"}
            | {name: block[name] for name in ("via", "shown_bytes") if name in block}
            for path, blocks in paths.items()
            for block in blocks
        }
        for number, block in self.live.items():
            usual = {"census_id": census_id, "via": "native", "blocks": 1, "shown_bytes": block["bytes"], "category": 0}
            own = {name: block[name] for name in ("device", "site_id", "bytes", "category") if name in block}
            self.tables["keepers"].append(usual | own | found.get(number, {}))
        self.row("censuses", census_id=census_id, seq=self.seq, step=self.steps, reason=reason, complete=complete)

    def context(self, device, size, site=0, kind="context", **columns):
        """A driver call: a context, or with `kind`, a communicator or a library."""
        usual = {"function": "cudaSetDevice", "current_device": 0, "step": self.steps, "estimated": False}
        usual |= {"end_ns": self.run.now + self.run.tick, "nvml_pid": self.pid if kind == "context" else None}
        self.row("driver_calls", kind=kind, device=device, bytes=size, site_id=site, **usual | columns)

    def roll(self):
        """Begin another event file."""
        self.files.append(self._checkpoint(self.allocated.keys() | self.reserved.keys()))

    @contextlib.contextmanager
    def gap(self):
        """Drop the events inside."""
        self._dropping = True
        yield
        self._dropping = False
        self.roll()

    def end(self):
        """End now, and not when the run is written."""
        self.ended_ns = self.run.advance()

    def write(self, directory):
        self.directory, ended_ns = directory, self.ended_ns or self.run.now
        write_facts(directory, {key: value for key, value in self.facts.items() if value is not None}, ended_ns)
        heartbeat = {"ts_ns": ended_ns, "seq": self.seq, "step": self.steps, "dropped_events": self.dropped}
        for table, rows in (self.tables | {"heartbeats": [heartbeat]}).items():
            if rows:
                write_table(directory, table, rows)
        for device, rows in self.peaks.items():
            rows[0]["requested_bytes"] = max(self.most_reserved[device], rows[0]["reserved"])
        for table, files in {"events": self.files, "peak": self.peaks.values(), "oom": self.failures}.items():
            for number, rows in enumerate(filter(None, files)):
                write_table(directory, table, rows, number)

    def _place(self, size):
        self._address += size
        return self._address - size

    def _reserved(self, device):
        """A test that makes no segments gets a cache that is always empty."""
        if device < 0:
            return UNKNOWN
        return self.reserved[device] if self.most_reserved[device] else self.allocated[device]

    def _now(self, kind, device):
        totals = {"allocated": self.allocated[device], "reserved": self._reserved(device)}
        return {
            "kind": int(kind),
            "device": device,
            "seq": self.seq,
            "ts_ns": self.last_ns,
            "step": self.steps,
        } | totals

    def _event(self, kind, subject):
        if not self.files[-1] and not self._dropping:
            self.files[-1].append(
                self._now(Kind.CHECKPOINT, subject["device"])
                | {"allocated": 0, "reserved": 0 if subject["device"] >= 0 else UNKNOWN}
            )
        self.seq, self.last_ns = self.seq + 1, self.run.advance()
        if self._dropping:
            self.dropped += 1
        else:
            self.files[-1].append(subject | self._now(kind, subject["device"]))

    def _checkpoint(self, devices):
        held = [(Kind.LIVE_BLOCK, block) for block in self.live.values()]
        held += [(Kind.LIVE_DEFERRED, block) for block in self.deferred.values()]
        held += [(Kind.LIVE_MAPPING if s["expandable"] else Kind.LIVE_SEGMENT, s) for s in self.segments.values()]
        rows = [self._now(Kind.CHECKPOINT, device) for device in sorted(devices)]
        return rows + [each | self._now(kind, each["device"]) for kind, each in held if each["device"] in devices]
