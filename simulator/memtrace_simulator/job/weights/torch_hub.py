"""Checkpoints by URL, as torchvision's pretrained models have. One that is not cached is neither fetched nor loaded."""

import inspect
import os
from typing import Any, NoReturn
from urllib.parse import urlsplit

import torch
from torch.nn.modules.module import _IncompatibleKeys

from torch_memtrace.common.patching import Function, around

_REMEDY = "a script that needs its contents must have it in torch.hub's cache before the dry run"


class _NotDownloaded(dict[str, Any]):
    def __missing__(self, key: str) -> NoReturn:
        raise RuntimeError(f"memtrace dry-run did not download the checkpoint that holds {key!r}; {_REMEDY}")


def install() -> None:
    @around(torch.hub, "load_state_dict_from_url")
    def load(original: Function, *args: Any, **kwargs: Any) -> Any:
        arguments = inspect.signature(original).bind(*args, **kwargs).arguments
        url, location = urlsplit(arguments["url"]), arguments.get("map_location")
        directory = arguments.get("model_dir") or os.path.join(torch.hub.get_dir(), "checkpoints")
        cached = os.path.join(directory, arguments.get("file_name") or os.path.basename(url.path))
        if url.scheme == "file" or os.path.exists(cached):
            return original(*args, **kwargs)
        if location is not None and str(location) != "cpu":  # its tensors would count toward the peak
            raise RuntimeError(f"memtrace dry-run does not download {arguments['url']}; {_REMEDY}")
        return _NotDownloaded()

    @around(torch.nn.Module, "load_state_dict")
    def load_state_dict(original: Function, module: torch.nn.Module, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(state_dict, _NotDownloaded):
            return _IncompatibleKeys([], [])
        return original(module, state_dict, *args, **kwargs)
