"""Ends a process's part in a dry run. It then waits to be killed, so that none of the job's later code runs."""

import contextlib
import os
import signal
import sys
import time

import torch

from memtrace_simulator import protocol
from memtrace_simulator.job import compiler
from torch_memtrace.session import lifecycle


def install() -> None:
    with contextlib.suppress(ValueError):  # torch was imported by another thread than the main one
        signal.signal(protocol.STOP_SIGNAL, lambda *_: stop())
    torch.cuda._lazy_call(_report_ooms)


def _report_ooms() -> None:
    """A loop that skips every batch that fails never finishes a step, so it is stopped by these."""
    torch._C._cuda_attach_out_of_memory_observer(lambda *_: protocol.report("oom"))  # type: ignore[attr-defined]


def stop() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [protocol.STOP_SIGNAL])
    compiler.report_guess()
    lifecycle.end_run({"state": "stopped"})
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    protocol.report("stopped")
    while os.path.exists(protocol.directory()):
        time.sleep(1)
    os._exit(0)
