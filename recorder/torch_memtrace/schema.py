"""The trace format, defined once. docs/trace-format.md gives the reasons.

A run directory holds one directory per process, and that holds numbered, zstd-compressed Arrow IPC
streams called `<table>-<number>.arrows`. A table is its files in order of number; a table with no
rows has no file. Readers ignore tables, columns, fact keys and enumeration values that they do not know.

Every `_ns` time is the host's monotonic clock plus an offset, fixed at launch, that makes it Unix
time. Every `device` is the process's own CUDA ordinal, or CPU, or PINNED.
"""

from __future__ import annotations

import re

import pyarrow as pa

from torch_memtrace.common.arrow import compute
from torch_memtrace.common.codes import CATEGORIES as CATEGORIES
from torch_memtrace.common.codes import CPU as CPU
from torch_memtrace.common.codes import EXIT_STATUS_FILE as EXIT_STATUS_FILE
from torch_memtrace.common.codes import FREED_IN as FREED_IN
from torch_memtrace.common.codes import PINNED as PINNED
from torch_memtrace.common.codes import UNKNOWN as UNKNOWN
from torch_memtrace.common.codes import Kind as Kind
from torch_memtrace.common.fact_keys import FACT_KEYS as FACT_KEYS

FORMAT_VERSION = 2
VERSION_KEY = b"memtrace.format"  # in each stream's schema metadata
FILE_NAME = re.compile(r"(?P<table>[a-z_]+)-(?P<number>[0-9]{6,})\.arrows")

# A launcher has no process directory. When a worker failed or the cgroup's OOM-kill count rose, it leaves
# {"host", "ts_ns", "oom_kills" (the rise, or null)} under this name in the run directory, with "failed_rank"
# and "exit_code" (negative for a signal) of the first failure if it knows them.
LAUNCHER_NOTE = "launcher.json"
GITIGNORE = "# Created by memtrace.\n*\n"

_INT, _BIG, _TEXT, _FLAG = pa.int32(), pa.int64(), pa.string(), pa.bool_()


def _table(**columns: pa.DataType) -> pa.Schema:
    return pa.schema(list(columns.items()), metadata={VERSION_KEY: str(FORMAT_VERSION).encode()})


# Event rows as readers see them, after decode_events. A row about a block repeats all that is known of
# the block, so a free row stands alone and carries the block's final category. In a segment row the
# block columns describe the segment.
EVENTS = _table(
    seq=_BIG,  # from 1, and one more for each event, written or dropped
    ts_ns=_BIG,  # never decreases
    kind=pa.int8(),
    device=pa.int8(),
    step=_INT,  # steps finished so far
    allocated=_BIG,  # the device's totals after the event; reserved is UNKNOWN where nothing is cached
    reserved=_BIG,
    allocation_id=_BIG,  # the seq of the ALLOC row. A block older than the recording has a seq and no row
    allocated_ns=_BIG,  # for a block older than the recording, when it was found
    allocated_step=_INT,
    site_id=_INT,  # 0 if unknown, as for a block older than the recording
    bytes=_BIG,
    requested_bytes=_BIG,
    address=_BIG,
    stream=_INT,  # numbered by first use; 0 is the default stream
    pool=_INT,  # numbered by first use; 0 is the default pool
    thread=_INT,  # the operating system's id of the allocating thread; 0 if unknown
    category=pa.int8(),
    owner_id=_INT,  # 0 if none
    freed_in=pa.int8(),
)

# The plain layout on disk, in which five columns are differences. The probe's `events` files have the layout in
# compact_events.py instead.
_SINCE_PREVIOUS_ROW = {"seq": "seq_delta", "ts_ns": "ts_delta"}  # a batch's first row is absolute
_BEFORE_THIS_ROW = {
    "allocation_id": ("age_seq", "seq"),
    "allocated_ns": ("age_ns", "ts_ns"),
    "allocated_step": ("age_steps", "step"),
}
_STORED_NAMES = _SINCE_PREVIOUS_ROW | {name: stored for name, (stored, _) in _BEFORE_THIS_ROW.items()}
STORED_EVENTS = _table(**{_STORED_NAMES.get(field.name, field.name): field.type for field in EVENTS})

TABLES: dict[str, pa.Schema] = {
    # What is known of the process; see FACT_KEYS. The value is JSON, and a key's last row wins.
    "facts": _table(ts_ns=_BIG, key=_TEXT, value=_TEXT),
    # About once a second, and at the end. seq is the last event that happened, written or not.
    "heartbeats": _table(ts_ns=_BIG, seq=_BIG, step=_INT, dropped_events=_BIG),
    # is_user: outside torch, the standard library and other installed packages.
    "frames": _table(frame_id=_INT, file=_TEXT, line=_INT, function=_TEXT, is_user=_FLAG),
    # The files that IPython made of a notebook's cells.
    "cells": _table(number=_INT, file=_TEXT),
    # For the user's frames that lead to a collective, where the source could be read: the innermost loop of the
    # function around the line, and the innermost `if` or `except` that decides whether it runs. An `if` whose
    # condition names a rank wins over those inside it.
    "statements": _table(
        frame_id=_INT,
        loop_line=_INT,
        loop_last_line=_INT,
        branch_line=_INT,
        branch_first_line=_INT,  # the lines that run only if the frame's does
        branch_last_line=_INT,
        branch_names_rank=_FLAG,
    ),
    # What is constant about a call. Two ids can have the same content. A backward site has the stack,
    # module, region and caller of its forward op.
    "sites": _table(
        site_id=_INT,
        stack=pa.list_(_INT),  # frame ids, innermost first
        op=_TEXT,
        phase=_TEXT,
        module=_TEXT,  # the path in the model; the root goes by its class name, or by its variable if two models clash
        module_class=_TEXT,
        backward_node=_TEXT,
        builds_graph=_FLAG,  # the op was recorded for autograd
        collective=_TEXT,  # the op of the enclosing collective
        region=_TEXT,  # nested regions are joined by "/"
        caller_rank=_INT,  # the RPC request being served
        caller_file=_TEXT,
        caller_line=_INT,
        shapes=_TEXT,
    ),
    # The parameter or buffer that a labelled block is, or is the gradient or state of.
    # Its shape is that of this rank's shard.
    "owners": _table(owner_id=_INT, name=_TEXT, module=_TEXT, dtype=_TEXT, shape=_TEXT, elements=_BIG),
    # Every module of each model that ran, by its name in `sites`. `model` is the name of its root.
    "modules": _table(module_id=_INT, module=_TEXT, module_class=_TEXT, model=_TEXT),
    # A model that was recorded under bare paths, until another with the same paths ran. `name` goes before them.
    "model_names": _table(ts_ns=_BIG, model=_TEXT, name=_TEXT),
    # The shape and dtype of a site's blocks of one size. If that size has several, they are in order of first use.
    # A failed request has a row too, with the outermost op.
    "forms": _table(
        form_id=_INT,
        site_id=_INT,
        device=_INT,
        requested_bytes=_BIG,
        step=_INT,  # when it was first seen
        op=_TEXT,  # the innermost op that had tensors as inputs
        is_nested=_FLAG,  # false if only the outermost op was watched
        dtype=_TEXT,  # null for a block that no op returned, such as a workspace
        shape=_TEXT,  # such as [4096, 32000]
        inputs=_TEXT,  # that op's first tensors, such as float32[8, 64], float32[64]
        sources=pa.list_(_INT),  # for each, its block's form_id, or minus its category if it is model state, or 0
    ),
    # For each row of `forms`: the block as its op returned it, before any reshape by an enclosing op, such as
    # float32[1024, 64], or "" if it did not; and the strides of that and of each input, such as [64, 1], [1, 1024].
    "form_layouts": _table(form_id=_INT, result=_TEXT, strides=_TEXT),
    # A dimension of a tensor was split into parts of at most `most`, or sliced up to that, which left it whole.
    "size_limits": _table(size=_BIG, elements=_BIG, most=_BIG),
    # The outermost modules whose mode changed, as found at the end of a step or at an OOM. All begin in training.
    "modes": _table(ts_ns=_BIG, step=_INT, module=_TEXT, training=_FLAG),
    # The parameters that have a gradient, though no optimizer has them and nothing changes them. The last row wins.
    "idle_parameters": _table(ts_ns=_BIG, step=_INT, owner_ids=pa.list_(_INT)),
    # From set_per_process_memory_fraction, whenever that is found changed. Null is no limit.
    "allocator_limits": _table(ts_ns=_BIG, device=_INT, limit_bytes=_BIG),
    # Each file's first batch is a checkpoint of every device, and its other rows follow with no gap.
    # Events are missing between two files when the second's checkpoint is later than the first's last row.
    "events": STORED_EVENTS,
    # Each file is a checkpoint of one device at its highest `allocated` so far, without segments, which
    # outlasts gaps and the size cap. The CHECKPOINT row's requested_bytes is the highest `reserved` so far.
    # Later event rows can exceed both.
    "peak": STORED_EVENTS,
    # Each file is a checkpoint of one device at a failed allocation, with the seq and time of its `ooms`
    # row. Only the first few and the latest are kept.
    "oom": STORED_EVENTS,
    "ooms": _table(
        ts_ns=_BIG,
        seq=_BIG,  # of the last event before it
        step=_INT,
        device=_INT,
        site_id=_INT,
        stream=_INT,
        requested_bytes=_BIG,
        allocated_bytes=_BIG,
        reserved_bytes=_BIG,
        largest_free_bytes=_BIG,  # in the cache, on any stream
        device_free_bytes=_BIG,
        limit_bytes=_BIG,  # from set_per_process_memory_fraction, if below the capacity
        requester=_TEXT,  # null for the allocator; else context, CUDA or a library, whose size may be unknown
    ),
    # Windows divide the run, and outlast the size cap. One ends with each of the first 128 steps and then
    # with every 1/64 more steps. Where no step comes (at_step is false), they end after a growing number of
    # allocations. ts_ns, seq and step are those at the end. One row per device.
    "windows": _table(
        window_id=_INT,
        ts_ns=_BIG,
        seq=_BIG,
        step=_INT,
        at_step=_FLAG,
        device=_INT,
        floor_bytes=_BIG,  # the lowest `allocated` in the window
        peak_bytes=_BIG,
        live_bytes=_BIG,  # at its end
        reserved_bytes=_BIG,
    ),
    # The minimum that a site held during a window. There is a row only where that differs from the site's
    # previous window (at first, from zero), so memory that comes and goes costs nothing.
    "site_totals": _table(
        window_id=_INT,
        device=_INT,
        site_id=_INT,
        floor_bytes=_BIG,
        floor_blocks=_BIG,
        live_bytes=_BIG,
        live_blocks=_BIG,
        allocations=_BIG,  # how many the site has made so far
    ),
    # A heap scan, which finds what keeps each live block alive. Written after its rows in `keepers`.
    "censuses": _table(
        census_id=_INT,
        ts_ns=_BIG,
        seq=_BIG,  # of the last event before it
        step=_INT,
        reason=_TEXT,  # oom, growth, peak, exit or asked
        objects=_BIG,  # how many it visited; it stops once every block is explained
        duration_ns=_BIG,
        complete=_FLAG,  # false if it gave up, so that `native` also means "not reached"
    ),
    # One row per scan, device, path, via, site and category. A scan's rows add up to the allocated bytes.
    "keepers": _table(
        census_id=_INT,
        device=_INT,
        path=_TEXT,  # names from code, with [*] for every index and key; null where no Python object leads to it
        via=_TEXT,  # tensor, view, grad, graph, traceback, cycle or native
        site_id=_INT,
        category=_INT,  # the blocks' label, as in events
        bytes=_BIG,
        blocks=_BIG,
        shown_bytes=_BIG,  # how much of the blocks some tensor covers
        read_bytes=_BIG,  # in blocks that were seen to be read in a later step, or after two more of their site
        oldest_ns=_BIG,  # when the first and the last of them were allocated
        newest_ns=_BIG,
        has_graph=_FLAG,  # a tensor at the end of the path has a grad_fn
        on_ctx=_FLAG,  # the path goes through an attribute of an autograd Function's ctx
        named_by_user=_FLAG,  # the path starts in the user's code, and not in a library's
        container=_TEXT,  # the path of the longest collection on the way
        container_kind=_TEXT,  # list, tuple, dict, set, deque, lru_cache or modules
        container_length=_BIG,
        container_limit=_BIG,  # its maxlen or maxsize
    ),
    # Of the blocks that a scan found in the collection `container`, `bytes` are kept alive by `other` too: another
    # collection or variable, or null for a holder that only a reference count shows.
    "other_keepers": _table(census_id=_INT, device=_INT, container=_TEXT, other=_TEXT, bytes=_BIG),
    # The periods in which every op's arguments were observed. The last row with one first_seq wins.
    "observations": _table(ts_ns=_BIG, first_seq=_BIG, last_seq=_BIG, first_step=_INT, last_step=_INT),
    # How a block of 64 KiB or more was used, as known at `seq`. A block's last row wins. A site gets rows once one of
    # its blocks was idle while others were allocated, was mostly unread, or was a copy.
    "block_usage": _table(
        allocation_id=_BIG,
        seq=_BIG,
        ts_ns=_BIG,
        step=_INT,
        device=_INT,
        site_id=_INT,
        requested_bytes=_BIG,
        allocated_step=_INT,
        # freed: it was watched until then. watched: a later use would give another row. unwatched: later uses are
        # unknown. needed: code other than ops can read it, or it was used after a long pause.
        status=_TEXT,
        last_use_seq=_BIG,  # nothing read or wrote it after this event
        last_use_ns=_BIG,
        last_use_step=_INT,
        last_use_site_id=_INT,  # null if that use was only assumed, or was not an op's
        reads=_INT,
        read_interval=_BIG,  # the most events before a use by a site that had used it before; 0 if none had
        backward_seq=_BIG,  # when backward last reached an op that used it: 0 if never, null if none built a graph
        read_bytes=_BIG,  # at most this much was read. Null, as are the next two, unless it was observed from birth
        first_read_byte=_BIG,
        last_read_byte=_BIG,
        dtype=_TEXT,
        shape=pa.list_(_INT),  # null unless an op returned it whole and contiguous
        source_bytes=_BIG,  # for an unmodified copy of something at most half its size: that size and dtype,
        source_dtype=_TEXT,
        copy_site_id=_INT,  # and the first site that made it larger
        original_id=_BIG,  # the block of which it is a copy, if neither was modified
    ),
    # For the row of `block_usage` with that block and seq: every variable or attribute that kept the block alive, when
    # that was last looked up, near a peak. A null path is a holder that has no name, such as an autograd graph.
    "block_keepers": _table(allocation_id=_BIG, seq=_BIG, path=_TEXT, named_by_user=_FLAG),
    # The observed backward passes that kept their graph, by the site of their call. The last row with one site and
    # first_seq wins. last_seq is null while the pass runs.
    "retained_graphs": _table(site_id=_INT, first_seq=_BIG, last_seq=_BIG, creates_graph=_FLAG, used_again=_FLAG),
    # The process's anonymous memory, less its CPU tensors, reached a new maximum: inside that site's op, or else in
    # the code before it. The site is 0 where ops were not being timed.
    "host_rises": _table(ts_ns=_BIG, step=_INT, site_id=_INT, in_op=_FLAG, bytes=_BIG),
    # The parts of keepers' paths and of the names of modules, parameters and regions that do not occur in the job's
    # code, and so may be its data. Written before the rows that have them.
    "data_names": _table(ts_ns=_BIG, name=_TEXT),
    # The children that this process ended with multiprocessing's terminate(), or left for that to do at exit.
    "terminations": _table(ts_ns=_BIG, pid=_BIG),
    # Calls that take GPU memory outside the allocator, with NVML read before and after.
    "driver_calls": _table(
        ts_ns=_BIG,
        end_ns=_BIG,
        kind=_TEXT,  # context, communicator (NCCL) or library (cuBLAS, cuDNN)
        function=_TEXT,  # such as cudaSetDevice; null for a context that was only found afterwards
        device=_INT,
        current_device=_INT,  # the thread's, before the call
        site_id=_INT,
        thread=_INT,
        step=_INT,
        group_name=_TEXT,
        bytes=_BIG,  # negative for a release; null without NVML
        estimated=_FLAG,  # taken from the whole GPU's change, which other processes can disturb
        nvml_pid=_BIG,  # for a context: our own pid if NVML lists it, else the only pid that appeared
    ),
    # The driver took over a millisecond to allocate or free a segment. The span includes the segment's event.
    "slow_segments": _table(ts_ns=_BIG, end_ns=_BIG, device=_INT),
    "groups": _table(ts_ns=_BIG, group_name=_TEXT, description=_TEXT, backend=_TEXT, ranks=pa.list_(_INT)),
    # Written on entry.
    "collectives": _table(
        call_id=_BIG,
        ts_ns=_BIG,
        group_name=_TEXT,
        seq=_BIG,  # counts this rank's collectives in the group from 0; null for send and recv
        op=_TEXT,  # all_reduce, broadcast, reduce, all_gather, reduce_scatter, all_to_all, gather,
        # scatter, barrier, monitored_barrier, send or recv
        bytes=_BIG,  # this rank's input; its output for scatter and recv; 0 for a barrier
        elements=_BIG,
        dtype=_TEXT,
        device=_INT,
        peer=_INT,  # the root, source or destination, as a rank within the group
        site_id=_INT,
        thread=_INT,
        step=_INT,
        pair_seq=_BIG,  # counts this rank's sends to the peer, or its receives from it, with this tag
        tag=_INT,
        batch_id=_BIG,  # the first of the calls that NCCL launches together, as those of batch_isend_irecv
        agreed_elements=_BIG,  # an all_gather's output, or the input of an all_to_all with no splits
    ),
    # outcome: completed, failed, or enqueued where completion cannot be seen. A call that is under way has no row.
    "collective_ends": _table(call_id=_BIG, ts_ns=_BIG, outcome=_TEXT, timed_out=_FLAG),
    # A request has a row on its caller and, if it runs Python there, one on its callee.
    "rpc_calls": _table(
        request_id=_BIG,  # unique together with caller_rank
        ts_ns=_BIG,
        side=_TEXT,  # caller or callee
        kind=_TEXT,  # rpc_sync, rpc_async, remote, to_here or backward
        target=_TEXT,  # python, builtin or torchscript; null for to_here and backward
        function=_TEXT,
        caller_rank=_INT,
        callee_rank=_INT,  # null for backward, which reaches every worker in the context
        site_id=_INT,
        thread=_INT,
    ),
    # outcome: completed, failed, or enqueued for the caller of `remote`.
    "rpc_ends": _table(request_id=_BIG, caller_rank=_INT, side=_TEXT, ts_ns=_BIG, outcome=_TEXT),
    # What this worker keeps alive for RPC, whenever that changes.
    "rpc_state": _table(ts_ns=_BIG, owned_rrefs=_BIG, autograd_contexts=_BIG),
    # NVML, from one process of those that see the same GPUs, and from any at its own OOMs and driver calls. A sample is
    # a row with a null pid for the whole GPU, and a row per listed process. NVML was read between
    # started_ns and ts_ns. A sample that equals the previous one is left out for up to ten seconds.
    "gpu_samples": _table(
        ts_ns=_BIG,
        started_ns=_BIG,
        gpu_uuid=_TEXT,
        gpu_index=_INT,  # as nvidia-smi counts
        total_bytes=_BIG,
        pid=_BIG,  # as NVML gives it: in a container, perhaps not one of ours
        used_bytes=_BIG,
        in_job=_FLAG,  # the pid descends from this launch; null if there is no such pid here
        driver_bytes=_BIG,  # the part of total_bytes that the driver keeps, and that used_bytes leaves out
        minor_number=_INT,  # N of /dev/nvidiaN, which stays the same where a cgroup hides some GPUs
    ),
    # This process, and those of its children that do not record themselves.
    "host_samples": _table(
        ts_ns=_BIG,
        step=_INT,
        pid=_BIG,
        role=_TEXT,  # self or loader_worker
        rss_bytes=_BIG,
        pss_bytes=_BIG,
        private_bytes=_BIG,  # private dirty pages
        shared_memory_bytes=_BIG,  # this process's share of /dev/shm and other shared mappings
        tensor_bytes=_BIG,  # this and the rest are null for children
        malloc_used_bytes=_BIG,  # this and the rest are null if the process ran no op just then
        malloc_free_bytes=_BIG,  # freed, but kept by glibc
        pinned_bytes=_BIG,
        pinned_active_bytes=_BIG,
    ),
    # The resident memory that each forked DataLoader worker started with.
    "forked_workers": _table(ts_ns=_BIG, pid=_BIG, inherited_bytes=_BIG),
    "host_limits": _table(
        ts_ns=_BIG,
        total_bytes=_BIG,
        available_bytes=_BIG,
        cgroup_limit_bytes=_BIG,
        cgroup_used_bytes=_BIG,  # without the inactive file cache
        oom_kills=_BIG,  # the cgroup's count, which need not start at zero
        shm_total_bytes=_BIG,
        shm_used_bytes=_BIG,
    ),
}

# A process's present state is one row in this file. The writer overwrites it each second, so a reader that finds a
# wrong CRC reads again. It repeats what the tables have, and is not in bundles.
SUMMARY_FILE = "summary"
SUMMARY_WINDOWS = 8  # each device's latest that end with a step, and as many that do not


def _list(**fields: pa.DataType) -> pa.DataType:
    return pa.list_(pa.struct(fields))


SUMMARY = _table(
    ts_ns=_BIG,
    is_final=_FLAG,  # recording has ended
    step=_INT,
    step_ns=_BIG,  # when the last step ended
    longest_step_ns=_BIG,  # of the recent ones
    active_ns=_BIG,  # when there last was an event or a step
    open_call=pa.struct({"ts_ns": _BIG, "op": _TEXT, "site_id": _INT}),  # the oldest collective that has not ended
    devices=_list(device=_INT, allocated_bytes=_BIG, reserved_bytes=_BIG, peak_bytes=_BIG),
    holders=_list(device=_BIG, site_id=_BIG, category=_BIG, bytes=_BIG),  # of the live blocks; category is their label
    windows=_list(device=_INT, ts_ns=_BIG, step=_INT, at_step=_FLAG, floor_bytes=_BIG, live_bytes=_BIG),
    gpus=_list(gpu_uuid=_TEXT, ts_ns=_BIG, total_bytes=_BIG, used_bytes=_BIG, driver_bytes=_BIG),  # NVML's latest
    host_bytes=_BIG,  # the process's PSS, or else its RSS
    loader_bytes=_BIG,  # the same for its DataLoader workers
    host_limits=pa.struct(TABLES["host_limits"]),
)

# The size cap removes the oldest files of these tables. The others stay.
ROLLING_TABLES = frozenset({
    "heartbeats", "events", "collectives", "collective_ends", "rpc_calls", "rpc_ends", "rpc_state",
    "gpu_samples", "slow_segments", "host_samples", "forked_workers", "host_limits",
})  # fmt: skip


def file_name(table: str, number: int) -> str:
    return f"{table}-{number:06d}.arrows"


def decode_events(stored: pa.RecordBatch) -> pa.RecordBatch:
    """Turn one STORED_EVENTS batch into EVENTS rows."""
    if "patterns" in stored.schema.names:
        raise ValueError("this file's batches depend on each other; give them all to compact_events.decode")
    columns = {name: compute("cumulative_sum", stored[delta]) for name, delta in _SINCE_PREVIOUS_ROW.items()}
    for name, (age, now) in _BEFORE_THIS_ROW.items():
        columns[name] = compute("subtract", columns[now] if now in columns else stored[now], stored[age])
    arrays = [columns[name] if name in columns else stored[name] for name in EVENTS.names]
    return pa.RecordBatch.from_arrays(arrays, schema=EVENTS)


def encode_events(events: pa.RecordBatch) -> pa.RecordBatch:
    """The inverse of decode_events, for a batch that is not empty."""
    columns = {}
    for name in _SINCE_PREVIOUS_ROW:
        column = events[name]
        columns[name] = pa.concat_arrays([column[:1], compute("subtract", column[1:], column[:-1])])
    for name, (_, now) in _BEFORE_THIS_ROW.items():
        columns[name] = compute("subtract", events[now], events[name])
    arrays = [columns[name] if name in columns else events[name] for name in EVENTS.names]
    return pa.RecordBatch.from_arrays(arrays, schema=STORED_EVENTS)
