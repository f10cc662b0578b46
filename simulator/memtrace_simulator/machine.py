"""A simulated machine's parameters, and the environment that puts a process on it. src/machine.cpp reads them."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

MAX_GPUS = 16  # kMaxGpus in src/machine.h
NVML_MODES = ("full", "absent", "denied", "no-sizes", "zero-sizes", "host-pids", "mig", "unified")  # see src/nvml.cpp


def _parameter(default: object, meaning: str, **argparse_options: object) -> Any:
    return field(default=default, metadata={"help": meaning, **argparse_options})


@dataclass(frozen=True)
class Machine:
    gpus: int = _parameter(4, "number of GPUs", choices=range(MAX_GPUS + 1))
    name: str = _parameter("GPU", "their name, after the word Simulated")
    capability: int = _parameter(80, "their compute capability, times ten")
    multiprocessors: int = _parameter(108, "of each GPU")
    memory_gib: float = _parameter(16.0, "capacity of each GPU")
    unlimited: bool = _parameter(False, "report that capacity, but grant memory beyond it")
    reserve_mib: int = _parameter(0, "what the driver keeps of each GPU, beyond its capacity")
    context_mib: int = _parameter(300, "cost of a primary context")
    kernel_mib: int = _parameter(0, "what a context grows by at each kernel's first launch")
    handle_mib: int = _parameter(8, "cost of a cuBLAS or cuDNN handle")
    cudnn_workspace_mib: int = _parameter(0, "workspace of the convolution algorithms that autotuning tries")
    nccl_mib: int = _parameter(20, "cost of an NCCL communicator when it is created")
    nccl_buffers_mib: int = _parameter(80, "and at its first use of each algorithm or peer")
    nccl_payload_mib: int = _parameter(4, "larger NCCL messages move no data")
    nccl_timeout_s: int = _parameter(60, "how long a rank waits to connect to another")
    no_peers: bool = _parameter(False, "an NCCL rank runs alone, as if every other rank sent what it sends")
    driver_delay_ms: int = _parameter(0, "how long allocating or freeing waits before and after it takes effect")
    late_events: bool = _parameter(False, "events complete only when the host synchronises")
    nvml: str = _parameter("full", "how much NVML tells", choices=NVML_MODES)
    log: str = _parameter("", "append every device allocation to this file, as JSON lines")

    def environment(self, library: Path, state: Path, inherited: Mapping[str, str]) -> dict[str, str]:
        """`state` is an empty directory, which the processes of one machine share."""
        values = asdict(self) | {"log": self.log and os.path.abspath(self.log), "state_dir": state}
        variables = dict(inherited)
        for name, value in values.items():
            variables[f"SIMGPU_{name.upper()}"] = str(int(value) if isinstance(value, bool) else value)
        # Triton would prefer the system's driver.
        variables.update(TRITON_LIBCUDA_PATH=str(library.parent), GLOO_SOCKET_IFNAME="lo", TP_SOCKET_IFNAME="lo")
        variables["TORCH_AUTOGRAD_SHUTDOWN_WAIT_LIMIT"] = "0"  # for a thread that src/exits.cpp holds
        for name, first in [("LD_PRELOAD", library), ("LD_LIBRARY_PATH", library.parent)]:
            variables[name] = ":".join(filter(None, [str(first), inherited.get(name)]))
        return variables


@contextlib.contextmanager
def state_directory() -> Iterator[Path]:
    in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="simgpu-", dir=in_memory, ignore_cleanup_errors=True) as directory:
        yield Path(directory)
