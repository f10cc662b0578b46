"""Run tasks on this machine's cores or on a Dask cluster, unless their results are cached."""

from __future__ import annotations

import contextlib
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, ThreadPoolExecutor, wait
from typing import Any, Protocol

import pyarrow as pa

from memtrace_analysis.engine.cache import Cache, Entry, Tables
from memtrace_analysis.engine.packed import pack
from memtrace_analysis.engine.session import cores
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.readers.trace_files import TraceFile
from torch_memtrace import __version__

_QUIET_SECONDS = 1.0
_CONNECT_SECONDS = 10


class Task(Protocol):
    """A pure function of some trace files."""

    @property
    def reads(self) -> list[TraceFile]: ...
    def key(self) -> str: ...
    def __call__(self) -> Tables: ...


def run_tasks(tasks: Sequence[Task], purpose: str, cache: Cache, scheduler: str | None) -> list[Entry]:
    """`purpose` labels the progress bar. `scheduler` is the address of a Dask cluster."""
    keys = [task.key() for task in tasks]
    results = {index: tables for index, key in enumerate(keys) if (tables := cache.get(key)) is not None}
    sizes = {index: sum(file.size for file in task.reads) for index, task in enumerate(tasks) if index not in results}
    if sizes:
        # Threads are enough, because Arrow and DuckDB release the GIL.
        workers = ThreadPoolExecutor(cores(), "memtrace") if scheduler is None else _dask_executor(scheduler)
        with workers as executor, _progress(purpose, sum(sizes.values())) as advance:
            pending = {executor.submit(_perform, tasks[index], __version__): index for index in sizes}
            try:
                while pending:
                    done, _ = wait(pending, timeout=0.2, return_when=FIRST_COMPLETED)
                    advance(sum(sizes[pending[future]] for future in done))
                    for future in done:
                        index = pending.pop(future)
                        results[index] = future.result()
                        # A file that cannot be read now may be readable next time.
                        if all(os.access(file.path, os.R_OK) for file in tasks[index].reads):
                            cache.put(keys[index], results[index])
            finally:
                for future in pending:
                    future.cancel()
        pa.default_memory_pool().release_unused()
    return [results[index] for index in range(len(tasks))]


def _perform(task: Task, version: str) -> Entry:
    if version != __version__:
        raise MemtraceError(
            f"A Dask worker has memtrace {__version__}. Install {version} there, to match this machine."
        )
    for directory in {file.path.parent for file in task.reads}:
        if not directory.is_dir():
            raise MemtraceError(
                f"{directory} cannot be found on {socket.gethostname()}. "
                "The trace must stay in place, and every Dask worker must see it at the same path."
            )
    return {name: pack(rows) for name, rows in task().items()}


@contextlib.contextmanager
def _dask_executor(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise MemtraceError("--scheduler needs Dask. Install it: pip install 'torch-memtrace[dask]'") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MemtraceError(
            f"No Dask scheduler answers at {address} ({error}). Give the address that `dask scheduler` printed, "
            "or leave --scheduler out to use this machine."
        ) from None
    try:
        with contextlib.closing(client), client.get_executor(pure=False) as executor:
            yield executor
    except MemtraceError:
        raise
    except Exception as error:
        raise MemtraceError(
            f"The Dask cluster failed: {type(error).__name__}: {error}\nIts scheduler and workers need memtrace "
            f"{__version__} installed. Leave --scheduler out to use this machine."
        ) from None


@contextlib.contextmanager
def _progress(purpose: str, total: int) -> Iterator[Callable[[int], None]]:
    """A bar on the terminal, which appears only if the work turns out to be slow."""
    started, done = time.monotonic(), 0
    bar: Any = None

    def advance(amount: int) -> None:
        nonlocal bar, done
        done += amount
        if bar is None and time.monotonic() - started > _QUIET_SECONDS and sys.stderr and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            bar.add_task(purpose, total=total)
            bar.start()
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.stop()
