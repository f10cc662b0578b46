"""Other libraries and other allocators in the job's process."""

import ctypes
import os
import time

import torch
from forked import MIB, layers, run_scenarios, scenario, tell, train

GIB = 1 << 30
libraries = ctypes.CDLL(None)


def take(size):
    pointer = ctypes.c_void_p()
    assert libraries.cudaMalloc(ctypes.byref(pointer), ctypes.c_size_t(size)) == 0
    return pointer


@scenario(ranks=1)
def library(rank, fixed=False, fails=False):
    """As CuPy, TensorRT or DALI would, something takes 512 MiB more at each step."""
    model = layers(8, 2048, "cuda")
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(40 if fails else 14):
        train(model, lambda: torch.randn(8192, 2048, device="cuda"), 1, optimizer)
        torch.cuda.empty_cache()
        taken = take(512 * MIB)
        tell(rank, **{f"taken_{step}": 512 * MIB * (step + 1)})
        time.sleep(0.05 if fails else 0.4)  # for NVML's samples, and not in step with them
        if fixed:
            libraries.cudaFree(taken)


def fill():
    kept = [torch.empty(GIB, dtype=torch.uint8, device="cuda") for _ in range(15)]
    time.sleep(0.5)
    return kept


@scenario(ranks=1)
def rmm(rank):
    kept = fill()
    raise MemoryError(
        f"std::bad_alloc: out_of_memory: CUDA error (failed to allocate {2 * len(kept[0])} bytes) at:"
        " cuda_memory_resource.hpp:62: cudaErrorMemoryAllocation out of memory"
    )


@scenario(ranks=1)
def overflows(rank):
    kept = fill()
    kept.append(torch.empty(2 * GIB, dtype=torch.uint8, device="cuda"))  # overflows


@scenario(ranks=1)
def exits(rank):
    """As Ray ends a worker, but there is no Ray."""
    fill()
    libraries._Exit(1)


@scenario(ranks=1)
def communicates(rank, full=False):
    """With a non-blocking communicator."""
    os.environ["TORCH_NCCL_USE_COMM_NONBLOCKING"] = "1"
    size = (torch.cuda.mem_get_info()[0] - 4 * MIB) // (2 * MIB) * 2 * MIB if full else MIB
    kept = torch.empty(size, dtype=torch.uint8, device="cuda")
    torch.distributed.init_process_group("nccl", rank=0, world_size=1, device_id=kept.device)
    torch.distributed.all_reduce(kept[:4])
    torch.distributed.destroy_process_group()


@scenario(ranks=1)
def sleeps(rank):
    """As in vLLM's sleep mode, a MemPool's pages are unmapped without torch's knowledge. Training then uses the GPU."""
    driver, number, mapped = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64, []
    on_device = (ctypes.c_int * 8)(1, 0, 1, 0)  # a CUmemAllocationProp

    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p)
    def allocate(size, device, stream):
        address, handle = number(), number()
        driver.cuMemAddressReserve(ctypes.byref(address), number(size), number(), number(), number())
        driver.cuMemCreate(ctypes.byref(handle), number(size), on_device, number())
        driver.cuMemMap(address, number(size), number(), handle, number())
        mapped.append((address, number(size), handle))
        return address.value

    free = ctypes.CFUNCTYPE(None)(lambda: None)
    torch.zeros(1, device="cuda")
    allocator = torch._C._cuda_customAllocator(*(ctypes.cast(each, ctypes.c_void_p).value for each in (allocate, free)))
    pool = torch.cuda.MemPool(allocator)
    with torch.cuda.use_mem_pool(pool):
        cache = [torch.empty(GIB, dtype=torch.uint8, device="cuda") for _ in range(12)]
    time.sleep(0.5)
    for address, size, handle in mapped:
        assert driver.cuMemUnmap(address, size) == driver.cuMemRelease(handle) == 0
    time.sleep(1.5)  # so that the samples on both sides of the peak are from after that
    train(layers(16, 4096, "cuda"), lambda: torch.randn(8192, 4096, device="cuda"), 2)
    time.sleep(1.5)
    tell(rank, asleep=len(cache) * GIB, reserved=torch.cuda.max_memory_reserved())
    os._exit(0)


run_scenarios(carry_on=True)
