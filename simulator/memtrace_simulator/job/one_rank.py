"""Lets one rank of a large job run alone. NCCL groups are PyTorch's own, on a simulated NCCL that has no peers."""

import copy
import inspect
import subprocess
import sys
from collections.abc import Iterator
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qs, urlsplit

import torch.distributed as dist
from torch._C._distributed_c10d import Store
from torch.distributed import distributed_c10d

from memtrace_simulator import protocol
from torch_memtrace.common.patching import Function, around
from torch_memtrace.environment import launch

_NCCL_ID_BYTES = 128


class _Store(Store):
    """It never waits. The only value that a rank needs from another is the id of a communicator, and any will do."""

    def __init__(self) -> None:
        super().__init__()
        self._values: dict[str, bytes] = {}

    def set(self, key: str, value: str | bytes) -> None:
        self._values[key] = value.encode() if isinstance(value, str) else value

    def get(self, key: str) -> bytes:
        return self._values.get(key, bytes(_NCCL_ID_BYTES))

    def add(self, key: str, value: int) -> int:
        self.set(key, str(total := int(self._values.get(key, 0)) + value))
        return total

    def check(self, keys: list[str]) -> bool:
        return all(key in self._values for key in keys)

    def wait(self, keys: list[str], timeout: timedelta | None = None) -> None:
        pass

    def delete_key(self, key: str) -> bool:
        return self._values.pop(key, None) is not None

    def clone(self) -> "_Store":
        return self


_stores: list[_Store] = []  # C++ does not keep the Python half alive


def install() -> None:
    if launch.is_launcher():
        _replace_launcher()
    elif protocol.plan().world_size:
        _remove_peers()


def _replace_launcher() -> None:
    """torchrun and `accelerate launch` both end up here. The rank's variables are already in the environment."""
    from torch.distributed.launcher import api

    @around(api, "launch_agent")
    def launch_one(original: Function, config: Any, program: Any, arguments: list[str], **options: Any) -> Any:
        if protocol.plan().world_size:
            sys.exit(program(*arguments) if callable(program) else subprocess.call([program, *arguments]))
        protocol.report("launcher", ranks=config.min_nodes * config.nproc_per_node, nodes=config.min_nodes)
        if config.min_nodes > 1:
            sys.exit("memtrace: a dry run has only one node")
        return original(config, program, arguments, **options)


def _remove_peers() -> None:
    @around(distributed_c10d, "rendezvous")
    def meet(_: Function, url: str, rank: int = -1, world_size: int = -1, **options: Any) -> Iterator[Any]:
        query, plan = parse_qs(urlsplit(url).query), protocol.plan()
        rank = rank if rank >= 0 else int(query.get("rank", [plan.rank])[0])
        world_size = world_size if world_size > 0 else int(query.get("world_size", [plan.world_size or 1])[0])
        protocol.report("world", rank=rank, world_size=world_size)
        _stores.append(_Store())
        yield _stores[-1], rank, world_size

    @around(distributed_c10d, "_new_process_group_helper")
    def new_group(original: Function, *args: Any, **kwargs: Any) -> Any:
        """Gloo would wait for its peers, so PyTorch's fake backend stands in for it."""
        call = inspect.signature(original).bind(*args, **kwargs)
        backends = dist.BackendConfig(call.arguments["backend"]).get_device_backend_map()
        if "gloo" in backends.values():
            import torch.testing._internal.distributed.fake_pg  # noqa: F401  (it registers the backend)

            mixed = ",".join(f"{device}:{name.replace('gloo', 'fake')}" for device, name in backends.items())
            call.arguments["backend"] = dist.Backend("fake" if set(backends.values()) == {"gloo"} else mixed)
        return original(*call.args, **call.kwargs)

    # A pickle that was never received cannot be loaded. The other ranks are taken to hold what this one does.
    def broadcast_object_list(*args: Any, **kwargs: Any) -> None:
        pass

    def all_gather_object(object_list: list[Any], obj: Any, *args: Any, **kwargs: Any) -> None:
        object_list[:] = [copy.copy(obj) for _ in object_list]

    def gather_object(obj: Any, object_gather_list: list[Any] | None = None, *args: Any, **kwargs: Any) -> None:
        all_gather_object(object_gather_list or [], obj)

    for function in (broadcast_object_list, all_gather_object, gather_object):
        for module in (dist, distributed_c10d):
            setattr(module, function.__name__, function)
