"""Tells the probe which blocks are parameters, buffers, gradients and optimizer state. It keeps no tensor."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from torch_memtrace.schema import CATEGORIES

if TYPE_CHECKING:
    from torch_memtrace.recorder import Recorder

_PLAIN = (torch.Tensor, torch.nn.Parameter)
_MOST_OWNERS = 50_000


class Labels:
    """Call with `torch._C.DisableTorchFunction()` in force, so that no subclass or mode sees the calls."""

    def __init__(self, recorder: Recorder) -> None:
        self._probe, self._outbox = recorder.probe, recorder.outbox
        self._by_address = recorder.mode != "native"
        self._owner_ids: dict[tuple[str, str], int] = {}

    def key(self, tensor: Any) -> int:
        """What the probe knows a tensor by. The native one finds the storage itself, without side effects."""
        if type(tensor) not in _PLAIN:
            tensor = getattr(tensor, "_local_tensor", tensor)  # a DTensor's memory is its shard's
        if not self._by_address:
            return int(tensor._cdata)
        is_readable = type(tensor) in _PLAIN and tensor.is_cuda and tensor.layout == torch.strided
        return tensor.data_ptr() - tensor.storage_offset() * tensor.element_size() if is_readable else 0

    def label(self, tensor: object, category: str, owner: int = 0, owned_like: object = None) -> bool:
        if not isinstance(tensor, torch.Tensor):
            return False
        like = self.key(owned_like) if isinstance(owned_like, torch.Tensor) else 0
        return self._probe.label(self.key(tensor), CATEGORIES.index(category), owner, like)

    def owner(self, name: str, module: str) -> int:
        if (name, module) not in self._owner_ids and len(self._owner_ids) < _MOST_OWNERS:
            self._owner_ids[name, module] = len(self._owner_ids) + 1
            self._outbox.put("owners", len(self._owner_ids), name, module)
        return self._owner_ids.get((name, module), 0)
