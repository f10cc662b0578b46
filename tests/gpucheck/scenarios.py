"""The jobs of the check. Each returns what torch and the driver say, and none asks memtrace."""

import contextlib
import functools
import multiprocessing
import os
import platform
import statistics
import time

import pynvml
import torch
import torch._dynamo  # every optimizer imports it
import torch.distributed as dist
from assumptions import CREATES_CONTEXT
from torch import nn
from torch.utils.checkpoint import checkpoint

import torch_memtrace

MIB = 1 << 20
IS_SIMULATED = "SIMGPU_GPUS" in os.environ
ALL = {}


class Impossible(Exception):
    """Why the scenario cannot be run here."""


def scenario(function):
    ALL[function.__name__] = function
    return function


def in_children(function, arguments, together=False):
    """Each call has a new process, and so a GPU that it has never used."""
    with multiprocessing.get_context("fork").Pool(len(arguments) if together else 1, maxtasksperchild=1) as pool:
        results = pool.map(function, arguments, chunksize=1)
        pool.close()
        pool.join()
    return results


def outside_allocator():
    torch.cuda.synchronize()
    free, total = torch.cuda.mem_get_info()
    return total - free - torch.cuda.memory_reserved()


def growth_by(action):
    before = outside_allocator()
    action()
    return outside_allocator() - before


def totals():
    torch.cuda.synchronize()
    figures = torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved(), torch.cuda.memory_allocated()
    return dict(zip(("peak", "peak_reserved", "live"), figures, strict=True))


def nvml_handle():
    pynvml.nvmlInit()
    uuid = torch.cuda.get_device_properties(0).uuid
    with contextlib.suppress(pynvml.NVMLError):
        return pynvml.nvmlDeviceGetHandleByUUID(f"MIG-{uuid}")
    return pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}")


@scenario
def machine():
    """Starting the recorder also builds the probe."""
    torch_memtrace.start()
    if not torch.cuda.is_available():
        raise Impossible("torch sees no GPU")
    driver = "unknown"
    with contextlib.suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        driver = pynvml.nvmlSystemGetDriverVersion()
    versions = f"driver {driver}, CUDA {torch.version.cuda}, NCCL {'.'.join(map(str, torch.cuda.nccl.version()))}"
    software = f"torch {torch.__version__}, Python {platform.python_version()}, memtrace {torch_memtrace.__version__}"
    gpu = f"{torch.cuda.get_device_name()} ({torch.cuda.get_device_properties(0).total_memory >> 20:,} MiB)"
    properties = torch.cuda.get_device_properties(0)
    profile = [
        properties.name,
        10 * properties.major + properties.minor,
        properties.multi_processor_count,
        properties.total_memory >> 20,
    ]
    return {
        "gpu": gpu,
        "profile": profile,
        "simulated": IS_SIMULATED,
        "versions": f"{versions}; {software}; {platform.machine()}",
    }


class Encoder(nn.Module):
    def __init__(self, recomputes):
        super().__init__()
        self.recomputes = recomputes
        self.embedding = nn.Embedding(8000, 768)
        self.layers = nn.ModuleList(nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True) for _ in range(6))
        self.head = nn.Linear(768, 8000)

    def forward(self, tokens):
        hidden = self.embedding(tokens)
        for layer in self.layers:
            hidden = checkpoint(layer, hidden, use_reentrant=False) if self.recomputes else layer(hidden)
        return nn.functional.cross_entropy(self.head(hidden).flatten(0, 1), tokens.flatten())


def training_step(batch=8, recomputes=False):
    with torch.device("cuda"):
        model = Encoder(recomputes)
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(torch.ones(batch, 512, dtype=torch.long).cuda())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def train(records=False, expands=False, **options):
    if expands:
        os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
        torch.cuda.memory._set_allocator_settings("expandable_segments:True")
    if records:
        torch_memtrace.start()
    step = training_step(**options)
    for _ in range(3):
        step()
    return totals()


ALL["training"] = functools.partial(train, records=True)
ALL["expandable"] = functools.partial(train, records=True, expands=True)
ALL["larger_batch"] = functools.partial(train, batch=20)
ALL["checkpointed"] = functools.partial(train, recomputes=True)


def convolutions():
    layers = [nn.Sequential(nn.Conv2d(64, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU()) for _ in range(8)]
    model = nn.Sequential(*layers).cuda()
    for _ in range(3):
        with torch.autocast("cuda", torch.float16):
            model(torch.ones(32, 64, 112, 112, device="cuda")).mean().backward()
    return totals()


def masked_rows():
    """Its sizes depend on values."""
    head, lengths = nn.Linear(512, 32000, device="cuda"), torch.tensor([100, 300, 700, 200]).cuda()
    mask = torch.arange(1024, device="cuda") < lengths[:, None]
    head(torch.randn(4, 1024, 512, device="cuda")[mask]).logsumexp(1).sum().backward()
    return totals()


COMPARED = {"a transformer": train, "convolutions": convolutions, "a masked loss": masked_rows}


@scenario
def compared():
    """simulation.py runs the same jobs on the simulator."""
    found = {}
    for name, job in COMPARED.items():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        found[name] = job()
    return found | {"outside": outside_allocator()}


def creates_context(call):
    torch.cuda.init()
    eval(call)
    found = torch._C._cuda_hasPrimaryContext(0)
    torch.ones(MIB)  # a forked child is recorded once it has done some work
    torch_memtrace.step()
    return {"pid": os.getpid(), "has_context": found}


@scenario
def context_calls():
    torch_memtrace.start()
    return dict(zip(CREATES_CONTEXT, in_children(creates_context, list(CREATES_CONTEXT)), strict=True))


@scenario
def overheads():
    """The context, and then each thing that adds to it."""
    torch_memtrace.start()
    handle = nvml_handle()
    before = pynvml.nvmlDeviceGetMemoryInfo(handle, pynvml.nvmlMemory_v2)
    torch.cuda.set_device(0)
    found = {"context": outside_allocator() - before.used, "capacity": torch.cuda.mem_get_info()[1]}
    found |= {"nvml_total": before.total, "reserve": before.reserved}
    values = torch.ones(64, 64, device="cuda")
    kernels = ("sin", "erf", "lgamma", "sigmoid", "sum", "amax", "std", "half", "triu")
    found["kernels"] = growth_by(lambda: [getattr(values, name)() for name in kernels])
    found["cuBLAS"] = growth_by(torch.cuda.current_blas_handle)
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    found["NCCL"] = growth_by(lambda: dist.all_reduce(values))
    image, weight = torch.ones(1, 8, 16, 16, device="cuda"), torch.ones(8, 8, 3, 3, device="cuda")
    found["cuDNN"] = growth_by(lambda: nn.functional.conv2d(image, weight))
    found["held"] = outside_allocator() + torch.cuda.memory_reserved() - before.used
    with contextlib.suppress(pynvml.NVMLError):
        listed = {each.pid: each.usedGpuMemory for each in pynvml.nvmlDeviceGetComputeRunningProcesses(handle)}
        found |= {"is_listed": os.getpid() in listed, "listed_bytes": listed.get(os.getpid())}
    time.sleep(1.5)  # for a sample, and for NCCL's watchdog
    torch_memtrace.stop()
    dist.destroy_process_group()
    return found


def connect(rank):
    if torch.cuda.device_count() < 2:
        raise Impossible("it takes two GPUs")
    torch.cuda.set_device(rank)
    values = [torch.ones(size, device="cuda") for size in (16, 16 * MIB)]
    options = {"init_method": f"file://{os.path.abspath('rendezvous')}", "device_id": torch.device("cuda", rank)}
    created = growth_by(lambda: dist.init_process_group("nccl", rank=rank, world_size=2, **options))
    used = growth_by(lambda: [dist.all_reduce(each) for each in values])
    dist.destroy_process_group()
    return {"created": created, "used": used}


@scenario
def two_ranks():
    torch_memtrace.start()
    return in_children(connect, [0, 1], together=True)[0]


@scenario
def other_stream():
    torch_memtrace.start()
    side, block = torch.cuda.Stream(), torch.empty(64 * MIB, dtype=torch.uint8, device="cuda")
    with torch.cuda.stream(side):
        torch.cuda._sleep(2_000_000_000)
    block.record_stream(side)
    del block
    figures = torch.cuda.memory_stats()
    torch_memtrace.stop()
    return {"waiting": figures["active_bytes.all.current"] - figures["allocated_bytes.all.current"]}


@scenario
def graph():
    torch_memtrace.start()
    values, captured = torch.ones(8 * MIB, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        result = (values * 2).relu()
    captured.replay()
    private = sum(each["total_size"] for each in torch.cuda.memory_snapshot() if any(each["segment_pool_id"]))
    found = totals() | {"private": private}
    torch_memtrace.stop()
    del result
    return found


@scenario
def compiled():
    if IS_SIMULATED:
        raise Impossible("compiling would add half a minute, and prove nothing about hardware")
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.abspath("inductor")
    torch_memtrace.start()
    model = nn.Sequential(nn.Linear(512, 2048), nn.GELU(), nn.Linear(2048, 512)).cuda()
    fast = torch.compile(model, mode="reduce-overhead", fullgraph=True)
    for _ in range(4):
        model.zero_grad()
        fast(torch.ones(256, 512, device="cuda")).square().mean().backward()
    found = totals() | {"graphs": torch._dynamo.utils.counters["stats"]["unique_graphs"]}
    torch_memtrace.stop()
    return found


@scenario
def out_of_memory():
    torch_memtrace.start()
    size, hoard = torch.cuda.mem_get_info()[0] // 12 // (2 * MIB) * (2 * MIB), []
    with contextlib.suppress(torch.OutOfMemoryError):
        while True:
            hoard.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
    return {"requested": size, "kept": torch.cuda.memory_allocated()}


@scenario
def starved():
    torch_memtrace.start()
    values, blocks = torch.ones(64, 64, device="cuda"), []
    for size in (1024 * MIB, 20 * MIB, MIB):
        with contextlib.suppress(torch.OutOfMemoryError):
            while torch.cuda.mem_get_info()[0] >= max(size, 2 * MIB):
                blocks.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
    del blocks
    try:
        values @ values
    except RuntimeError:
        return {"idle": torch.cuda.memory_reserved() - torch.cuda.memory_allocated()}
    raise Impossible("cuBLAS started although the GPU was full")


def seconds_a_step(observer):
    if observer == "memtrace":
        torch_memtrace.start()
    if observer == "history":
        torch.cuda.memory._record_memory_history(stacks="python", max_entries=100_000)
    step, times = training_step(), []
    for _ in range(8 if IS_SIMULATED else 100):
        started = time.perf_counter()
        step()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    torch_memtrace.stop()
    return statistics.median(times[len(times) // 4 :])


@scenario
def cost():
    observers = ["none", "memtrace", "history"]
    rounds = [in_children(seconds_a_step, observers) for _ in range(1 if IS_SIMULATED else 2)]
    return dict(zip(observers, map(min, zip(*rounds, strict=True)), strict=True))
