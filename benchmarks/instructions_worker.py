"""Runs under callgrind. Each [workload, recorder, sections] in JSON gets a forked child, since imports are slow."""

import contextlib
import ctypes
import gc
import json
import os
import sys
import threading

import torch
import torch._dynamo  # every optimizer imports it
import workloads

ROUND = 32  # the most iterations between two of the writer's rounds
switch = ctypes.CDLL("./callgrind.so")


@contextlib.contextmanager
def counted(name):
    gc.collect()
    switch.begin()
    yield
    switch.end(name.encode())


def start_memtrace():
    """The writer goes by the clock, so it runs in this process instead. Returns a function that does a round."""
    import torch_memtrace
    from torch_memtrace import state
    from torch_memtrace.channel import shared_memory as layout
    from torch_memtrace.channel.writer_handle import WriterHandle
    from torch_memtrace.writing.channel_reader import ChannelReader
    from torch_memtrace.writing.job import Job
    from torch_memtrace.writing.monitor import Monitor
    from torch_memtrace.writing.writer import Writer

    WriterHandle.start = Monitor.start = lambda _: None
    torch_memtrace.start()
    handle = state.recorder.writer
    handle.is_started = True
    reader, writer = ChannelReader(handle.channel), Writer(handle.channel, Job(os.getpid()), **handle.arguments)

    def write():
        handle.channel.words[layout.FLUSHES_ASKED] += 1
        reader.collect(is_last=False)
        writer.write(reader.next_chunk())
        assert not handle.channel.words[layout.DROPPED] and not state.recorder.outbox.missed

    return write


def measure(workload, recorder, sections):
    threading.Thread(target=threading.Event().wait, daemon=True).start()  # as in recording_worker.py
    write = start_memtrace() if recorder == "memtrace" else lambda: None
    iterate = getattr(workloads, workload)()
    if recorder == "history":
        torch.cuda.memory._record_memory_history(stacks="python")
    write()
    done = 0
    for section, (first, count, _) in sections.items():
        for name, iterations in (
            *[(None, 1)] * (first - done),
            *[(section, min(count, ROUND))] * max(count // ROUND, 1),
        ):
            with counted(f"{workload} {recorder} {name}") if name else contextlib.nullcontext():
                for _ in range(iterations):
                    iterate()  # from one line, or every site would be new
            with counted(f"{workload} writer {name}") if name and recorder == "memtrace" else contextlib.nullcontext():
                write()
        done = first + count


def measure_in_child(case):
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
    else:
        measure(*case)
        os._exit(0)


if __name__ == "__main__":
    cases = list(map(json.loads, sys.argv[1:]))
    if any(workload in ("llama", "varying") for workload, *_ in cases):
        from transformers import LlamaForCausalLM  # noqa: F401
    gc.freeze()
    for case in cases:
        measure_in_child(case)
