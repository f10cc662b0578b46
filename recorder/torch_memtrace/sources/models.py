"""Describes a model for the `models` fact: its size, and the settings that advice depends on."""

from typing import Any

import torch
from torch.nn import Module


def describe(model: Module, tree: list[Module]) -> dict[str, Any] | None:
    parameters = {
        id(parameter): parameter
        for module in tree
        for _, parameter in vars(module).get("_parameters", {}).items()
        if parameter is not None and not torch.nn.parameter.is_lazy(parameter)
    }
    if not parameters:
        return None
    wrapper, options = _wrapper(tree)
    return {
        "class": type(model).__name__,
        "wrapper": wrapper,
        "parameter_bytes": sum(map(_whole_bytes, parameters.values())),
        "trainable_bytes": sum(_whole_bytes(parameter) for parameter in parameters.values() if parameter.requires_grad),
        "options": options,
    }


def _whole_bytes(parameter: torch.Tensor) -> int:
    unsharded = getattr(parameter, "_unpadded_unsharded_size", None)  # of FSDP1's flat parameters
    return int(unsharded.numel() if unsharded else parameter.numel()) * parameter.element_size()


def _wrapper(tree: list[Module]) -> tuple[str | None, dict[str, Any]]:
    for module in tree:
        settings = vars(module)
        if isinstance(module, torch.nn.parallel.DistributedDataParallel):
            names = ("gradient_as_bucket_view", "find_unused_parameters", "static_graph", "bucket_bytes_cap")
            return "ddp", {name: settings.get(name) for name in names}
        if isinstance(module, torch.nn.DataParallel):
            return "data_parallel", {name: settings.get(name) for name in ("device_ids", "output_device")}
    # By name, because importing FSDP takes a second.
    sharded = {"FSDPModule", "FullyShardedDataParallel"}
    units = sum(any(base.__name__ in sharded for base in type(module).__mro__) for module in tree)
    return ("fsdp", {"units": units}) if units else (None, {})
