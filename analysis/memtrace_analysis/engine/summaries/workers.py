"""Run tasks on this machine's cores or on a Dask cluster, unless their results are cached."""

from __future__ import annotations

import contextlib
import os
import socket
import sys
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from typing import Any, Protocol

from memtrace_analysis.engine.cache import Cache, Tables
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


class Workers:
    def __init__(self, cache: Cache, scheduler: str | None = None) -> None:
        self._cache = cache
        self._scheduler = scheduler
        self._client: Any = None

    def run(self, tasks: Sequence[Task], purpose: str) -> list[Tables]:
        keys = [task.key() for task in tasks]
        results = {index: tables for index, key in enumerate(keys) if (tables := self._cache.get(key)) is not None}
        wanted = [index for index in range(len(tasks)) if index not in results]
        if wanted:
            with contextlib.closing(self._finished(tasks, wanted, purpose)) as finished:
                for index, tables in finished:
                    results[index] = tables
                    if all(os.access(file.path, os.R_OK) for file in tasks[index].reads):  # or it may read next time
                        self._cache.put(keys[index], tables)
        return [results[index] for index in range(len(tasks))]

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
            self._client = None

    def _finished(self, tasks: Sequence[Task], wanted: list[int], purpose: str) -> Generator[tuple[int, Tables]]:
        sizes = {index: sum(file.size for file in tasks[index].reads) for index in wanted}
        pending: dict[Future[Tables], int] = {}
        with (
            self._explained_failures(),
            self._executor() as executor,
            _progress(purpose, sum(sizes.values())) as advance,
        ):
            try:
                for index in wanted:
                    pending[executor.submit(_perform, tasks[index], __version__)] = index
                while pending:
                    done, _ = wait(pending, timeout=0.2, return_when=FIRST_COMPLETED)
                    advance(sum(sizes[pending[future]] for future in done))
                    for future in done:
                        yield pending.pop(future), future.result()
            finally:
                for future in pending:
                    future.cancel()

    @contextlib.contextmanager
    def _explained_failures(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._scheduler is None or isinstance(error, MemtraceError):
                raise
            raise MemtraceError(
                f"The Dask cluster failed: {type(error).__name__}: {error}\nIts scheduler and workers need memtrace "
                f"{__version__} installed. Leave --scheduler out to use this machine."
            ) from None

    def _executor(self) -> Executor:
        if self._scheduler is None:
            return ThreadPoolExecutor(cores(), "memtrace")  # Arrow and DuckDB release the GIL
        if self._client is None:
            self._client = _connect(self._scheduler)
        executor: Executor = self._client.get_executor(pure=False)
        return executor


def _perform(task: Task, version: str) -> Tables:
    if version != __version__:
        raise MemtraceError(f"A Dask worker has memtrace {__version__}. Install {version} there, as it is here.")
    for directory in {file.path.parent for file in task.reads}:
        if not directory.is_dir():
            raise MemtraceError(
                f"{directory} cannot be found on {socket.gethostname()}. "
                "The trace must stay in place, and every Dask worker must see it at the same path."
            )
    return task()


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise MemtraceError("--scheduler needs Dask. Install it: pip install 'torch-memtrace[dask]'") from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MemtraceError(
            f"No Dask scheduler answers at {address} ({error}). Give the address that `dask scheduler` printed, "
            "or leave --scheduler out to use this machine."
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
