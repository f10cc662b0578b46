"""Records RPC requests on the caller and the callee.

The caller's rank and line travel after the end of the request's pickle. Unpickling ignores such bytes,
so traced and untraced peers work together.
"""

from __future__ import annotations

import itertools
import json
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from torch_memtrace import state
from torch_memtrace.common.guarding import belongs_to_job, ignoring
from torch_memtrace.common.patching import Function, around
from torch_memtrace.environment.user_code import calling_line
from torch_memtrace.recording import Recording
from torch_memtrace.sources.distributed import endpoint_of

_MARK = b"\0memtrace1"  # a pickle ends with a full stop, so it never ends like this
_SAMPLE_S = 0.1
_request_ids = itertools.count(1)
_thread = threading.local()
_autograd_in_use = False


def _available() -> bool:
    return dist.is_available() and hasattr(dist, "rpc") and dist.rpc.is_available()


def _is_running() -> bool:
    return _available() and bool(torch._C._distributed_rpc._is_current_rpc_agent_set())


class RpcState:
    def __init__(self, recorder: Recording) -> None:
        self._outbox = recorder.outbox
        self._last: tuple[int, int] | None = None
        self._due = 0.0

    def sample_if_due(self) -> None:
        """For the threads that serve requests: a worker's main thread may do nothing but wait for the end."""
        if time.monotonic() > self._due:
            self._due = time.monotonic() + _SAMPLE_S
            self.sample()

    def sample(self) -> None:
        if not _is_running() or "rpc_name" not in self._outbox.facts:
            return
        with ignoring(RuntimeError):  # RPC has just shut down
            rrefs = int(torch._C._distributed_rpc._rref_context_get_debug_info()["num_owner_rrefs"])
            contexts = 0
            if _autograd_in_use:  # asking starts the distributed engine and its thread
                contexts = int(torch._C._distributed_autograd._get_debug_info()["num_autograd_contexts"])
            if (rrefs, contexts) != self._last:
                self._last = rrefs, contexts
                self._outbox.put("rpc_state", self._outbox.now_ns(), rrefs, contexts)


class _Request:
    def __init__(self, recorder: Recording, side: str, request_id: int, caller: int) -> None:
        self._recorder, self._side, self.id, self.caller = recorder, side, request_id, caller

    def begin(self, kind: str, target: str | None, function: str | None, callee: int | None) -> None:
        outbox, where = self._recorder.outbox, (self._recorder.probe.here(), threading.get_native_id())
        outbox.put(
            "rpc_calls", self.id, outbox.now_ns(), self._side, kind, target, function, self.caller, callee, *where
        )

    def end(self, outcome: str) -> None:
        outbox = self._recorder.outbox
        outbox.put("rpc_ends", self.id, self.caller, self._side, outbox.now_ns(), outcome)

    def end_with(self, future: Any) -> None:
        try:
            future.value()
        except Exception as error:
            self.end("failed")
            if belongs_to_job(error):
                raise
        else:
            self.end("completed")


def _own_rank() -> int:
    return int(dist.rpc.get_worker_info().id)


def _begin(kind: str, target: str | None, describe: Callable[[], tuple[str | None, int | None]]) -> _Request | None:
    recorder = state.recorder
    if recorder is None or not _is_running():
        return None
    with recorder.guard("rpc"):
        request = _Request(recorder, "caller", next(_request_ids), _own_rank())
        request.begin(kind, target, *describe())
        return request
    return None


def _run(request: _Request | None, call: Callable[[], Any], outcome: str | None) -> Any:
    """With no `outcome`, the call returns a future, which ends the request."""
    if request is None:
        return call()
    try:
        result = call()
    except BaseException:
        request.end("failed")
        raise
    if outcome:
        request.end(outcome)
    else:
        result.add_done_callback(request.end_with)
    return result


def _function_name(udf: Any) -> str:
    name = getattr(udf.func, "__qualname__", None) or type(udf.func).__name__
    is_rref_method = name.startswith("_local_invoke") and len(udf.args) > 1 and isinstance(udf.args[1], str)
    return str(udf.args[1] if is_rref_method else name)


def _watch_invocation(verb: str, target: str) -> None:
    @around(dist.rpc.api, f"_invoke_{verb}_{'python_udf' if target == 'python' else target}")
    def invoke(original: Function, worker: Any, what: Any, /, *args: Any, **kwargs: Any) -> Any:
        kind = "remote" if verb == "remote" else "rpc_async"
        with ignoring(ValueError):
            if sys._getframe(3).f_code.co_name == "rpc_sync":
                kind = "rpc_sync"
        function = getattr(_thread, "function", None) if target == "python" else what

        def describe() -> tuple[str | None, int]:
            return function, (dist.rpc.get_worker_info(worker) if isinstance(worker, str) else worker).id

        request = _begin(kind, target, describe)
        if request is not None and target == "python" and isinstance(what, bytes):
            trailer = json.dumps([request.id, kind, _autograd_in_use, request.caller, *calling_line()]).encode()
            what += trailer + len(trailer).to_bytes(4, "little") + _MARK
        return _run(request, lambda: original(worker, what, *args, **kwargs), "enqueued" if verb == "remote" else None)


def _serving(recorder: Recording, udf: Any, payload: bytes) -> Any:
    """The same request, with a function that tags its thread while it runs."""
    global _autograd_in_use
    end = len(payload) - len(_MARK) - 4
    size = int.from_bytes(payload[end : end + 4], "little")
    request_id, kind, uses_autograd, *caller = json.loads(payload[end - size : end])
    _autograd_in_use |= bool(uses_autograd)
    request = _Request(recorder, "callee", request_id, caller[0])
    function, name = udf.func, _function_name(udf)

    def serve(*args: Any, **kwargs: Any) -> Any:
        recorder.probe.set_tag("caller", json.dumps(caller))
        with recorder.guard("rpc"):
            request.begin(kind, "python", name, _own_rank())
        try:
            return _run(request, lambda: function(*args, **kwargs), "completed")
        finally:
            recorder.probe.set_tag("caller", "")

    return udf._replace(func=serve)


def adopt_existing(recorder: Recording) -> None:
    if _is_running():
        agent = torch._C._distributed_rpc._get_current_rpc_agent()
        recorder.bind_rank(_own_rank(), len(agent.get_worker_infos()), None)
        recorder.outbox.set_facts(rpc_name=agent.get_worker_info().name)


def install(wake: Callable[[], None]) -> None:
    if not _available():
        return
    internal = dist.rpc.internal
    for verb, target in itertools.product(("rpc", "remote"), ("python", "builtin", "torchscript")):
        _watch_invocation(verb, target)

    @around(dist.rpc, "_init_rpc_backend")
    def init(original: Function, backend: Any, store: Any, name: str, rank: int, size: int | None, *rest: Any) -> Any:
        wake()
        if recorder := state.recorder:
            with recorder.guard("rank"):
                recorder.bind_rank(rank, size, endpoint_of(store))
        result = original(backend, store, name, rank, size, *rest)
        if recorder:
            recorder.outbox.set_facts(rpc_name=name)
        return result

    @around(internal._InternalRPCPickler, "serialize")
    def serialize(original: Function, pickler: Any, obj: Any) -> Any:
        result = original(pickler, obj)
        if state.recorder is not None and isinstance(obj, internal.PythonUDF):
            with state.recorder.guard("rpc"):
                _thread.function = _function_name(obj)
        return result

    @around(internal._InternalRPCPickler, "deserialize")
    def deserialize(original: Function, pickler: Any, binary_data: bytes, tensor_table: Any) -> Any:
        result = original(pickler, binary_data, tensor_table)
        if recorder := state.recorder:
            with recorder.guard("rpc_state"):
                recorder.source(RpcState).sample_if_due()
        if (recorder := state.recorder) and isinstance(result, internal.PythonUDF) and binary_data.endswith(_MARK):
            with recorder.guard("rpc"):
                return _serving(recorder, result, binary_data)
        return result

    @around(torch._C._distributed_rpc.PyRRef, "to_here")  # RRef.to_here calls it
    def to_here(original: Function, rref: Any, *args: Any, **kwargs: Any) -> Any:
        request = _begin("to_here", None, lambda: (None, rref.owner().id))
        return _run(request, lambda: original(rref, *args, **kwargs), "completed")

    @around(dist.autograd, "backward")
    def backward(original: Function, *args: Any, **kwargs: Any) -> Any:
        return _run(_begin("backward", None, lambda: (None, None)), lambda: original(*args, **kwargs), "completed")

    @around(dist.autograd.context, "__enter__")
    def enter_context(original: Function, context: Any) -> Any:
        global _autograd_in_use
        _autograd_in_use = True
        return original(context)
