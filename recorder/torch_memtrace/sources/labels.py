"""Tells the probe which blocks are parameters, buffers, gradients and optimizer state. It keeps no tensor."""

from __future__ import annotations

from typing import Any

import torch

from torch_memtrace.common.codes import CATEGORIES
from torch_memtrace.common.introspection import field, is_a, stored
from torch_memtrace.recording import Recording

_PLAIN = (torch.Tensor, torch.nn.Parameter)
_MAX_OWNERS = 50_000


class Labels:
    def __init__(self, recorder: Recording) -> None:
        self._probe, self._outbox = recorder.probe, recorder.outbox
        self._by_address = recorder.mode != "native"
        self._owner_ids: dict[tuple[str, str], int] = {}

    def key(self, tensor: Any) -> int:
        """What the probe knows a tensor by. The native one finds the storage itself, without side effects."""
        if type(tensor) not in _PLAIN and is_a(shard := stored(tensor, "_local_tensor"), torch.Tensor):
            tensor = shard  # a DTensor's memory
        if not self._by_address:
            return int(field(tensor, "_cdata"))
        has_memory = type(tensor) in _PLAIN and torch._C._has_storage(tensor)
        return torch._C._data_address(tensor) if has_memory else 0  # type: ignore[attr-defined]

    def label(self, tensor: object, category: str, owner: int = 0, owned_like: object = None) -> bool:
        if not is_a(tensor, torch.Tensor):
            return False
        like = self.key(owned_like) if is_a(owned_like, torch.Tensor) else 0
        return self._probe.label(self.key(tensor), CATEGORIES.index(category), owner, like)

    def owner(self, name: str, module: str, tensor: object) -> int:
        if (name, module) not in self._owner_ids and len(self._owner_ids) < _MAX_OWNERS:
            self._owner_ids[name, module] = len(self._owner_ids) + 1
            form = self._probe.tensor_shape(self.key(tensor)) if is_a(tensor, torch.Tensor) else None
            self._outbox.put("owners", len(self._owner_ids), name, module, *(form or (None, None, None)))
        return self._owner_ids.get((name, module), 0)
