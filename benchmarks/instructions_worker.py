"""Runs under callgrind. Each WORKLOAD:RECORDER:WARMING:ITERATIONS gets a forked child, since imports are slow there."""

import contextlib
import ctypes
import gc
import os
import signal
import sys
import threading

import torch
import torch._dynamo  # every optimizer imports it
import workloads

import torch_memtrace
from torch_memtrace import state
from torch_memtrace.channel import shared_memory as layout
from torch_memtrace.common.codes import ROW
from torch_memtrace.writing.batches import batch_from_events
from torch_memtrace.writing.channel_reader import BATCH_ROWS
from torch_memtrace.writing.streams import Stream

switch = ctypes.CDLL("./switch.so")


@contextlib.contextmanager
def counted(name):
    gc.collect()
    switch.begin()
    yield
    switch.end(name.encode())


def write(rows):
    stream = Stream(os.devnull, "events")
    for at in range(0, len(rows), BATCH_ROWS * ROW.size):
        stream.write(batch_from_events(rows[at : at + BATCH_ROWS * ROW.size]))


@contextlib.contextmanager
def in_place_of_the_writer(name):
    """It goes by the clock, so it is stopped, and its work on the rows is counted here."""
    channel = state.recorder.outbox.channel
    os.kill(channel.words[layout.WRITER_PID], signal.SIGSTOP)
    try:
        channel.take_events(channel.words[layout.EVENTS_HEAD])
        yield
        rows = memoryview(channel.take_events(channel.words[layout.EVENTS_HEAD]))
        assert not channel.words[layout.DROPPED]
        write(rows)
        with counted(name):
            write(rows)
    finally:
        os.kill(channel.words[layout.WRITER_PID], signal.SIGCONT)


def measure(workload, recorder, warming, iterations):
    threading.Thread(target=threading.Event().wait, daemon=True).start()  # as in recording_worker.py
    if recorder == "memtrace":
        torch_memtrace.start()
    iterate = getattr(workloads, workload)()
    if recorder == "history":
        torch.cuda.memory._record_memory_history(stacks="python")
    held = in_place_of_the_writer(f"{workload} writer") if recorder == "memtrace" else contextlib.nullcontext()
    for rounds, outer, inner in (
        (warming, contextlib.nullcontext(), contextlib.nullcontext()),
        (iterations, held, counted(f"{workload} {recorder}")),
    ):
        with outer, inner:
            for _ in range(int(rounds)):
                iterate()  # from one line, or every site would be new


if any(case.startswith("llama") for case in sys.argv[1:]):
    from transformers import LlamaForCausalLM  # noqa: F401
gc.freeze()
for case in sys.argv[1:]:
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
    else:
        measure(*case.split(":"))
        os._exit(0)
