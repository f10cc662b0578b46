"""Replaces safetensors' `safe_open` for models: a large tensor becomes a placeholder, and only small ones are read."""

import os
from types import ModuleType
from typing import Any

import torch

from memtrace_simulator.job.weights import header, imports, placeholders
from memtrace_simulator.weight_files import LARGEST_READ_BYTES
from torch_memtrace.common.patching import Function


def patch(safetensors: ModuleType) -> None:
    imports.around_everywhere(safetensors, "safe_open", _open)


def _open(original: Function, filename: Any, framework: str, device: Any = "cpu", **options: Any) -> Any:
    if framework in ("pt", "torch", "pytorch") and (model := _model_file(filename, device)):
        return model
    return original(filename, framework, device, **options)


def _model_file(filename: Any, device: Any) -> "_ModelFile | None":
    """The library itself is left to read data, and to explain a missing or damaged file."""
    from safetensors.torch import _TYPES

    path = os.path.abspath(filename)
    try:
        described = header.read(lambda start, size: _read(path, start, size))
        is_whole = described.file_size == os.path.getsize(path)
    except (OSError, ValueError):
        return None
    if is_whole and described.is_of_model and all(entry.dtype in _TYPES for entry in described.entries.values()):
        placeholders.expect(described.file_size)
        return _ModelFile(path, described, _TYPES, device)
    return None


def _read(path: str, start: int, size: int) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return os.pread(file.fileno(), size, start)


class _ModelFile:
    def __init__(self, path: str, described: header.Header, dtypes: dict[str, Any], device: Any) -> None:
        self._path, self._header, self._dtypes = path, described, dtypes
        self.device = "cpu" if device is None else device

    def __enter__(self) -> "_ModelFile":
        return self

    def __exit__(self, *_: object) -> None:
        """It holds no descriptor."""

    def keys(self) -> list[str]:
        return sorted(self._header.entries)

    def offset_keys(self) -> list[str]:
        return list(self._header.entries)

    def metadata(self) -> dict[str, str] | None:
        return self._header.metadata

    def get_slice(self, name: str) -> "_Slice":
        from safetensors import SafetensorError

        if name not in self._header.entries:
            raise SafetensorError(f"File does not contain tensor {name}")
        return _Slice(self, name, self._header.entries[name])

    def get_tensor(self, name: str) -> torch.Tensor:
        return self.get_slice(name)[...]

    def get_tensors(self) -> dict[str, torch.Tensor]:
        return {name: self.get_tensor(name) for name in self.offset_keys()}

    def on_cpu(self, name: str, entry: header.Entry) -> torch.Tensor:
        dtype = self._dtypes[entry.dtype]
        if entry.size > LARGEST_READ_BYTES and (entry.is_float or header.names_parameter(name)):
            return placeholders.empty(entry.shape, dtype)
        tensor = torch.empty(entry.shape, dtype=dtype, device="cpu")
        with open(self._path, "rb") as file:
            file.seek(entry.start)
            file.readinto(placeholders.memory_of(tensor))
        return tensor


class _Slice:
    def __init__(self, file: _ModelFile, name: str, entry: header.Entry) -> None:
        self._file, self._name, self._entry = file, name, entry

    def get_shape(self) -> list[int]:
        return list(self._entry.shape)

    def get_dtype(self) -> str:
        return self._entry.dtype

    def __getitem__(self, index: Any) -> torch.Tensor:
        whole = self._file.on_cpu(self._name, self._entry)
        part: torch.Tensor = (whole if index is ... else whole[index]).to(self._file.device)
        return part
