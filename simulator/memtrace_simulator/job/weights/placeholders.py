"""Weights on the CPU that have no values. Their pages are never written, so they take no RAM and read as zeros.

The CPU kernels that would write them are wrapped in the dispatcher. Unlike a TorchDispatchMode or a patched method,
that is invisible to autograd, to torch.compile and to every op on the GPU. Only a job with a large model pays for it.
"""

import ctypes
import mmap
import threading
import warnings
import weakref
from collections.abc import Sequence
from typing import Any

import torch

from memtrace_simulator.weight_files import LARGEST_READ_BYTES
from torch_memtrace.common.patching import Function, around, hide_from_compiler

_LARGE_MODEL_BYTES = 256 << 20
_OWN_MAPPING_BYTES = 16 << 20
_INITIALIZERS = ("normal_", "uniform_", "fill_.Scalar", "zero_")

_libc = ctypes.CDLL(None)
_parameters = weakref.WeakSet[torch.UntypedStorage]()
_placeholders = weakref.WeakSet[torch.UntypedStorage]()
_lock = threading.Lock()
_expected_bytes = 0
_library: torch.library.Library | None = None


def install() -> None:
    torch.nn.modules.module.register_module_parameter_registration_hook(lambda _, __, tensor: _add_parameter(tensor))

    @around(torch.nn.Module, "to_empty")
    def to_empty(original: Function, module: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
        result = original(module, *args, **kwargs)
        for parameter in module.parameters():  # they were replaced without being registered
            _add_parameter(parameter)
        return result

    @around(torch.nn.init, "_no_grad_trunc_normal_")
    def truncated_normal(original: Function, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        """It is made of many ops, with temporaries as large as the tensor."""
        return _discard(tensor) if _library and _is_weight(tensor) else original(tensor, *args, **kwargs)


def expect(size: int) -> None:
    """Counts `size` more bytes of weights, and wraps the kernels once the model is large."""
    global _expected_bytes, _library
    with _lock:
        _expected_bytes += size
        # Before torch 2.9, a kernel that has been replaced cannot be called.
        if _library is None and _expected_bytes >= _LARGE_MODEL_BYTES and hasattr(torch.library, "get_kernel"):
            _library = torch.library.Library("aten", "IMPL")
            for op in _INITIALIZERS:
                _wrap_kernel(_library, op, _initialize)
            _wrap_kernel(_library, "copy_", _copy)
            _wrap_kernel(_library, "cat", _cat)


def empty(shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    return _discard(torch.empty(shape, dtype=dtype, device="cpu"))


def memory_of(tensor: torch.Tensor) -> memoryview:
    return memoryview((ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr()))


def _wrap_kernel(library: torch.library.Library, op: str, wrapper: Function) -> None:
    original = torch.library.get_kernel(f"aten::{op}", "CPU")

    def kernel(keys: torch.DispatchKeySet, *args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction():  # the job's modes must not see ops from inside a kernel
            if op == "copy_" and not isinstance(args[1], torch.Tensor):
                args = (args[0], _as_tensor(args[1]), *args[2:])
            result = wrapper(*args, **kwargs)
        return original.call_boxed(keys, *args, **kwargs) if result is None else result

    hide_from_compiler(kernel)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a kernel is overridden
        library.impl(op, kernel, "CPU", with_keyset=True)


def _as_tensor(number: complex) -> torch.Tensor:
    """The dispatcher hands Python the tensor that it made of a number, as in `x / 2`, as that number again."""
    dtypes = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}
    is_unsigned = isinstance(number, int) and number >= 1 << 63
    return torch.tensor(number, dtype=torch.uint64 if is_unsigned else dtypes[type(number)], device="cpu")


# Each of these three returns None to have the real kernel run.


def _initialize(tensor: torch.Tensor, *_: object, **__: object) -> torch.Tensor | None:
    return _discard(tensor) if _is_weight(tensor) else None


def _copy(target: torch.Tensor, source: torch.Tensor, non_blocking: bool = False) -> torch.Tensor | None:
    if _is_placeholder(source) and _is_large(target) and target.shape == source.shape:
        if _is_whole(target) or _is_weight(target):
            return _discard(target)
    elif _is_placeholder(target):
        _placeholders.discard(target.untyped_storage())
    return None


def _cat(tensors: list[torch.Tensor], dim: int = 0) -> torch.Tensor | None:
    """Transformers joins the experts of a layer as it loads them."""
    if not tensors or not all(
        _is_placeholder(t) and t.is_contiguous() and t.dtype == tensors[0].dtype for t in tensors
    ):
        return None
    shapes = [list(tensor.shape) for tensor in tensors]
    length = 0
    for shape in shapes:
        length, shape[dim] = length + shape[dim], 0
    if any(shape != shapes[0] for shape in shapes):
        return None
    shapes[0][dim] = length
    return empty(shapes[0], tensors[0].dtype)


def _add_parameter(tensor: torch.Tensor) -> None:
    if _is_large(tensor) and tensor.untyped_storage() not in _parameters:
        _parameters.add(tensor.untyped_storage())
        if _is_whole(tensor) and not _is_resident(tensor.data_ptr() + tensor.nbytes // 2):  # from `torch.empty`
            _placeholders.add(tensor.untyped_storage())
        expect(tensor.nbytes)


def _is_large(tensor: torch.Tensor) -> bool:
    if torch.compiler.is_dynamo_compiling() or type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        return False
    is_plain = tensor.is_cpu and tensor.layout == torch.strided and not tensor.is_nested
    return is_plain and tensor.nbytes > LARGEST_READ_BYTES and torch._C._has_storage(tensor)


def _is_placeholder(tensor: torch.Tensor) -> bool:
    return _is_large(tensor) and tensor.untyped_storage() in _placeholders


def _is_weight(tensor: torch.Tensor) -> bool:
    return _is_placeholder(tensor) or (_is_large(tensor) and tensor.untyped_storage() in _parameters)


def _is_whole(tensor: torch.Tensor) -> bool:
    storage = tensor.untyped_storage()
    return (tensor.data_ptr(), tensor.nbytes) == (storage.data_ptr(), storage.nbytes())


def _is_resident(address: int) -> bool:
    state = ctypes.c_ubyte(1)
    _libc.mincore(ctypes.c_void_p(address - address % mmap.PAGESIZE), ctypes.c_size_t(1), ctypes.byref(state))
    return bool(state.value & 1)


def _discard(tensor: torch.Tensor) -> torch.Tensor:
    """Makes a placeholder of the tensor's storage. If the tensor is only a part of it, that is left as it is."""
    if _is_large(tensor) and _is_whole(tensor):
        _placeholders.add(tensor.untyped_storage())
        start, end = tensor.data_ptr(), tensor.data_ptr() + tensor.nbytes
        first, last = start + -start % mmap.PAGESIZE, end - end % mmap.PAGESIZE
        ctypes.memset(start, 0, first - start)
        ctypes.memset(last, 0, end - last)
        pages = ctypes.c_void_p(first), ctypes.c_size_t(last - first)
        _libc.madvise(*pages, mmap.MADV_DONTNEED)  # memory that malloc reuses could hold NaN
        if tensor.nbytes >= _OWN_MAPPING_BYTES:
            # The kernel merges neighboring mappings that have the same flags, and cannot fork one larger than RAM.
            _libc.madvise(*pages, mmap.MADV_DONTDUMP)
    return tensor
