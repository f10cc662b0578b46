"""This process's rank, host and versions, from its environment. The keys are those of schema.FACT_KEYS."""

import os
import platform
import sys
from typing import Any

import torch

from torch_memtrace import __version__
from torch_memtrace.environment import launch, liveness

# rank, local rank, world size
_LAUNCHERS = [
    ("RANK", "LOCAL_RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "MPI_LOCALRANKID", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS"),
]
_SETTINGS = (
    "PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_NO_CUDA_MEMORY_CACHING", "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER", "CUDA_MODULE_LOADING", "CUBLAS_WORKSPACE_CONFIG", "CUBLASLT_WORKSPACE_SIZE",
    "MALLOC_ARENA_MAX", "MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_", "NCCL_ALGO", "NCCL_PROTO",
    "NCCL_BUFFSIZE", "NCCL_MIN_NCHANNELS", "NCCL_MAX_NCHANNELS", "NCCL_MIN_CTAS", "NCCL_MAX_CTAS",
    "NCCL_NVLS_ENABLE", "NCCL_CUMEM_ENABLE", "NCCL_P2P_DISABLE", "NCCL_RUNTIME_CONNECT",
    "NCCL_COMM_SPLIT_SHARE_RESOURCES", "TORCH_NCCL_AVOID_RECORD_STREAMS",
)  # fmt: skip


def _number(*variables: str) -> int | None:
    texts = (os.environ.get(variable, "").strip() for variable in variables)
    return next((int(text) for text in texts if text.isascii() and text.isdigit() and len(text) < 10), None)


def place_in_job() -> dict[str, Any]:
    place: dict[str, Any] = {"attempt": _number("TORCHELASTIC_RESTART_COUNT") or 0}
    if launch.is_multiprocessing_child():  # the variables describe its parent
        return place
    for rank, local_rank, world_size in _LAUNCHERS:
        size = _slurm_tasks() if rank == "SLURM_PROCID" else _number(world_size)
        if _number(rank) is not None and (rank == "RANK" or (size or 0) > 1):
            place |= {"rank": _number(rank), "world_size": size}
            place |= {"local_rank": _number(local_rank), "endpoint": _endpoint()}
            break
    else:
        place["local_rank"] = _number("LOCAL_RANK")
    place["max_restarts"] = _number("TORCHELASTIC_MAX_RESTARTS") or None
    place["scheduler_job"] = _number("SLURM_JOB_ID")
    place["node_rank"] = _number("GROUP_RANK", "NODE_RANK", "SLURM_NODEID")
    return {key: value for key, value in place.items() if value is not None}


def _slurm_tasks() -> int | None:
    """A batch script has SLURM_PROCID and SLURM_NTASKS too, as has a shell from `srun --pty`. Neither is a rank."""
    is_task = "SLURM_STEP_NUM_TASKS" in os.environ or _number("SLURM_STEP_ID") is not None
    return _number("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS") if is_task and "SLURM_PTY_PORT" not in os.environ else None


def _endpoint() -> str | None:
    variables = os.environ
    if "MASTER_ADDR" in variables and "MASTER_PORT" in variables:
        return f"{variables['MASTER_ADDR']}:{variables['MASTER_PORT']}"
    if "SLURM_JOB_ID" in variables:
        return f"slurm:{variables['SLURM_JOB_ID']}.{variables.get('SLURM_STEP_ID', '')}"
    job = variables.get("PMIX_NAMESPACE") or variables.get("OMPI_MCA_ess_base_jobid")
    return f"mpi:{job}" if job else None


def process() -> dict[str, Any]:
    return {
        "host": os.uname().nodename,
        "pid": os.getpid(),
        "parent_pid": os.getppid(),
        "liveness": liveness.of(os.getpid()),
        "script": sys.argv[0] if sys.argv else None,
        "cwd": os.getcwd(),
    }


def simulation() -> dict[str, Any]:
    """From the variables that put a process on the simulator."""
    if "SIMGPU_NAME" not in os.environ:
        return {}
    flags = {name: bool(_number(f"SIMGPU_{name.upper()}")) for name in ("unlimited", "no_peers")}
    return {"simulated": {"gpu": os.environ["SIMGPU_NAME"], "dry_run": "MEMTRACE_DRY_RUN" in os.environ, **flags}}


def versions() -> dict[str, Any]:
    known = {
        "memtrace": __version__,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "cuda": torch.version.cuda,
        "platform": f"{sys.platform}-{os.uname().machine}",
    }
    return {name: version for name, version in known.items() if version}


def tuning_settings() -> dict[str, str]:
    return {name: os.environ[name] for name in _SETTINGS if name in os.environ}
