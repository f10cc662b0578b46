"""Has huggingface_hub write a sparse file in place of a model's weights, and only where it is thrown away."""

import contextvars
import inspect
import io
import os
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import IO, Any

import torch

from memtrace_simulator import weight_files
from memtrace_simulator.job.weights import header, imports, private_cache
from torch_memtrace.common.patching import Function, around

_NOT_DOWNLOADED = b"memtrace dry-run did not download "

_is_model = contextvars.ContextVar("is_model", default=False)  # the files of a data set are real data


def patch_file_download(module: ModuleType) -> None:
    imports.around_everywhere(module, "hf_hub_download", _in_private_cache)
    imports.around_everywhere(module, "try_to_load_from_cache", _in_private_cache)
    around(module, "_download_to_tmp_and_move")(_download)


def patch_snapshot_download(module: ModuleType) -> None:
    imports.around_everywhere(module, "snapshot_download", _in_private_cache)


def explain_unloadable_files() -> None:
    @around(torch.serialization, "_is_zipfile")  # the first thing that `torch.load` asks of a file
    def is_zipfile(original: Function, file: IO[bytes]) -> Any:
        if original(file):
            return True
        start, line = file.tell(), file.read(1024).partition(b"\n")[0]
        file.seek(start)
        if line.startswith(_NOT_DOWNLOADED):
            raise RuntimeError(line.decode(errors="replace"))
        return False


def _in_private_cache(original: Function, *args: Any, **kwargs: Any) -> Any:
    arguments = dict(zip(inspect.signature(original).parameters, args, strict=False)) | kwargs
    kind = arguments.get("repo_type") or "model"
    if not os.environ.get(weight_files.OVERLAY_VARIABLE) and isinstance(arguments.get("repo_id"), str):
        if arguments.get("local_dir") is None:
            arguments["cache_dir"] = private_cache.mirror(arguments.get("cache_dir"), kind, arguments["repo_id"])
        else:  # or a placeholder in the cache would be copied there
            arguments["cache_dir"] = private_cache.empty()
    previous = _is_model.set(kind == "model")
    try:
        return original(**arguments)
    finally:
        _is_model.reset(previous)


def _download(original: Function, *args: Any, **kwargs: Any) -> Any:
    arguments = inspect.signature(original).bind(*args, **kwargs).arguments
    name, size, target = arguments["filename"], arguments["expected_size"], Path(arguments["destination_path"])
    if not _is_model.get() or not weight_files.holds_weights(name, size):
        return original(*args, **kwargs)
    if target.exists() and not arguments["force_download"]:
        return None
    if not os.environ.get(weight_files.OVERLAY_VARIABLE) and not private_cache.contains(target):
        raise RuntimeError(
            f"memtrace dry-run does not download weights, and a placeholder for {name} in {target.parent} would "
            "outlast it. Load the model by its name, without local_dir, or download it before the dry run"
        )
    partial = target.with_name(f"{target.name}.{os.getpid()}.incomplete")
    with open(partial, "wb") as file:
        if name.endswith(weight_files.SAFETENSORS):
            _write_sparse(file, lambda *part: _fetch(arguments["url_to_download"], arguments["headers"], *part))
        else:
            # An error now would also stop the download of a whole repository, whose other formats are never loaded.
            remedy = "it can stand in only for safetensors. Use a revision that has them, or download this file first"
            file.write(_NOT_DOWNLOADED + f"{name}: {remedy}\n".encode())
            file.truncate(size or file.tell())
    partial.replace(target)
    return None


def _write_sparse(file: IO[bytes], fetch: Callable[[int, int], bytes]) -> None:
    """It has the header, and the small integer buffers, such as position ids, which can decide shapes."""
    described = header.read(fetch)
    file.write(described.raw)
    ranges: list[list[int]] = []
    for key, entry in described.entries.items():
        if not entry.is_float and not header.names_parameter(key) and 0 < entry.size <= weight_files.LARGEST_READ_BYTES:
            if ranges and sum(ranges[-1]) == entry.start:
                ranges[-1][1] += entry.size
            else:
                ranges.append([entry.start, entry.size])
    for start, size in ranges:
        file.seek(start)
        file.write(fetch(start, size))
    file.truncate(described.file_size)


def _fetch(url: str, headers: dict[str, str], start: int, size: int) -> bytes:
    from huggingface_hub.file_download import http_get
    from huggingface_hub.utils.tqdm import tqdm

    class Part(io.BytesIO):
        def write(self, data: Any) -> int:
            if self.tell() + len(data) > size:
                raise RuntimeError("memtrace dry-run reads only the header of weights, but this hub ignores Range")
            return super().write(data)

    part, headers = Part(), {**headers, "Range": f"bytes={start}-{start + size - 1}"}
    http_get(url, part, headers=headers, expected_size=size, _tqdm_bar=tqdm(disable=True))  # type: ignore[no-untyped-call]
    return part.getvalue()
