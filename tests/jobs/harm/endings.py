"""Forks a child for each way to end, and prints its pid. Each first allocates enough to be recorded."""

import contextlib
import ctypes
import multiprocessing
import os
import signal
import sys
import time

import torch


def failed_exec_then_kill():
    with contextlib.suppress(FileNotFoundError):
        os.execvp("no-such-program", ["no-such-program"])
    os.kill(os.getpid(), signal.SIGKILL)


def native_exec():
    ctypes.CDLL(None).execlp(b"sleep", b"sleep", b"2", None)


ENDINGS = {
    "_exit(0)": lambda: os._exit(0),
    "_exit(3)": lambda: os._exit(3),
    "exec": lambda: os.execl(sys.executable, sys.executable, "-c", ""),
    "native exec": native_exec,
    "failed exec, then SIGKILL": failed_exec_then_kill,
    "SIGTERM": lambda: os.kill(os.getpid(), signal.SIGTERM),
}


def work(ending):
    kept = torch.empty(1 << 20, dtype=torch.uint8)
    ending()
    return kept


def serve(ready):
    work(ready.set)
    time.sleep(600)


for name, ending in ENDINGS.items():
    if (child := os.fork()) == 0:
        work(ending)
    print(child, name, flush=True)
    os.waitpid(child, 0)

context = multiprocessing.get_context("fork")
ready = context.Event()
daemon = context.Process(target=serve, args=(ready,), daemon=True)
daemon.start()
ready.wait()
print(daemon.pid, "daemon")
