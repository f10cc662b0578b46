"""GPU memory that is not the allocator's, and what happens when there is no room for it."""

import contextlib
import os
import time

import pynvml
import torch
import torch.distributed as dist
from forked import MIB, join, run_scenarios, scenario, tell


def fill(leave=2 * MIB):
    blocks = []
    while (free := torch.cuda.mem_get_info()[0]) >= leave + 20 * MIB:
        blocks.append(torch.empty(min(256 * MIB, free - leave), dtype=torch.uint8, device="cuda"))
    while torch.cuda.mem_get_info()[0] > leave:
        blocks.append(torch.empty(MIB, dtype=torch.uint8, device="cuda"))
    return blocks


@scenario(ranks=1)
def starves(rank, fixed=False):
    """Each library in turn finds the GPU full of idle cache. Only the last failure is not caught."""
    left, image = torch.ones(64, 64, device="cuda"), torch.ones(1, 4, 8, 8, device="cuda")
    weight = torch.ones(4, 4, 3, 3, device="cuda")
    join(rank, "nccl")
    fill(leave=0)
    tell(rank, idle=torch.cuda.memory_reserved() - torch.cuda.memory_allocated())
    if fixed:
        torch.cuda.empty_cache()
    with contextlib.suppress(RuntimeError):
        left.tanh()
    with contextlib.suppress(RuntimeError):
        torch.nn.functional.conv2d(image, weight)
    with contextlib.suppress(RuntimeError):
        dist.all_reduce(left.clone())
    left @ left  # the first product


@scenario(ranks=2)
def crowds(rank):
    """Rank 0's idle cache leaves no room for rank 1's context."""
    join(rank, "gloo")
    if rank == 0:
        fill()
        time.sleep(1)  # how much of its memory is idle is known at NVML's samples
    dist.barrier()
    torch.cuda.set_device(0)  # the second context
    dist.barrier()


@scenario(ranks=1)
def fills(rank):
    """The context grows with each kernel, which NVML may not put on this process."""
    join(rank, "gloo")
    values = torch.ones(16, device="cuda")
    for name in ("sin", "cos", "exp", "log", "tanh", "sqrt", "abs", "neg"):
        getattr(values, name)()
    kept = fill(leave=40 * MIB)
    time.sleep(1.5)  # for a sample
    tell(rank, capacity=torch.cuda.mem_get_info()[1])
    kept.append(torch.empty(100 * MIB, dtype=torch.uint8, device="cuda"))


@scenario(ranks=2)
def connects(rank):
    """A small all_reduce, a large one and a batch of sends each need buffers of their own."""
    device = join(rank, "nccl")
    for size in (16, 4 * MIB):
        dist.all_reduce(torch.zeros(size, device=device))
    there, back = torch.zeros(4, device=device), torch.zeros(4, device=device)
    operations = [dist.P2POp(dist.isend, there, 1 - rank), dist.P2POp(dist.irecv, back, 1 - rank)]
    for work in dist.batch_isend_irecv(operations):
        work.wait()
    dist.destroy_process_group()


@scenario(ranks=2)
def confined(rank):
    """As under srun --gpus-per-task=1, each rank can open one GPU only."""
    os.environ["SIMGPU_DEVICE_FILES"] = str(rank)
    join(rank, "gloo")
    kept = torch.empty(MIB, device="cuda")
    pynvml.nvmlInit()
    tell(rank, uuid=pynvml.nvmlDeviceGetUUID(pynvml.nvmlDeviceGetHandleByIndex(0)))
    time.sleep(1)
    for _ in range(4):  # the context grows, which no allocator event or watched call gives away
        kept = kept.tanh().cos().exp()
    tell(rank, used=pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0), pynvml.nvmlMemory_v2).used)
    time.sleep(1.5)
    dist.barrier()
    kept.sin()


@scenario(ranks=1)
def registers(rank):
    join(rank, "nccl")
    torch._C._accelerator_setAllocatorSettings("pinned_use_cuda_host_register:True")
    staged = torch.empty(8 * MIB, dtype=torch.uint8, pin_memory=True)  # by the allocator
    tensors = [torch.empty(size * MIB, dtype=torch.uint8) for size in (32, 16)]
    for tensor in tensors:
        torch.cuda.cudart().cudaHostRegister(tensor.data_ptr(), tensor.nbytes, 0)
    torch.cuda.cudart().cudaHostUnregister(tensors[1].data_ptr())
    tell(rank, pinned=sum(tensor.nbytes for tensor in [staged, *tensors] if tensor.is_pinned()))
    globals()["kept"] = staged, tensors


run_scenarios(carry_on=True)
