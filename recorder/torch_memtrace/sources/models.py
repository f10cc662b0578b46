"""Describes a model for the `models` fact: its size, and the settings that advice depends on."""

import math
from typing import Any

import torch
from torch.nn import Module

from torch_memtrace.common.introspection import attributes, field, is_a, stored
from torch_memtrace.probe.interface import Probe


def describe(probe: Probe, model: Module, tree: list[Module]) -> dict[str, Any] | None:
    parameters = {
        id(parameter): parameter
        for module in tree
        for _, parameter in attributes(module).get("_parameters", {}).items()
        if is_a(parameter, torch.Tensor)
    }
    sizes = [
        (_whole_bytes(probe, parameter), field(parameter, "requires_grad"), field(parameter, "itemsize"))
        for parameter in parameters.values()
    ]
    if not any(size for size, _, _ in sizes):  # they are lazy, or a tracer's
        return None
    wrapper, options = _wrapper(tree)
    return {
        "class": type(model).__name__,
        "wrapper": wrapper,
        "parameter_bytes": sum(size for size, _, _ in sizes),
        "trainable_bytes": sum(size for size, is_trained, _ in sizes if is_trained),
        "parameters": sum(size // each for size, _, each in sizes),
        "trainable_parameters": sum(size // each for size, is_trained, each in sizes if is_trained),
        "options": options,
    }


def _whole_bytes(probe: Probe, parameter: torch.Tensor) -> int:
    if type(unsharded := stored(parameter, "_unpadded_unsharded_size")) is torch.Size:  # of FSDP1's flat parameters
        return int(math.prod(unsharded) * field(parameter, "itemsize"))
    return probe.tensor_bytes(field(parameter, "_cdata"))


def _wrapper(tree: list[Module]) -> tuple[str | None, dict[str, Any]]:
    for module in tree:
        settings = attributes(module)
        if is_a(module, torch.nn.parallel.DistributedDataParallel):
            names = ("gradient_as_bucket_view", "find_unused_parameters", "static_graph", "bucket_bytes_cap")
            return "ddp", {name: settings.get(name) for name in names}
        if is_a(module, torch.nn.DataParallel):
            return "data_parallel", {name: settings.get(name) for name in ("device_ids", "output_device")}
    # By name, because importing FSDP takes a second.
    sharded = {"FSDPModule", "FullyShardedDataParallel"}
    units = sum(any(base.__name__ in sharded for base in type(module).__mro__) for module in tree)
    return ("fsdp", {"units": units}) if units else (None, {})
