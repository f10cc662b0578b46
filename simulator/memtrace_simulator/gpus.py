"""The GPUs that a dry run can simulate. Where reports of a GPU's memory differ, gpus.csv has the lowest."""

import csv
import functools
import re
from dataclasses import dataclass
from pathlib import Path

from memtrace_simulator.machine import Machine

_HANDLE_MIB = (0, 32)  # of cuBLAS or cuDNN
# With its buffers. Up to 1.5 GiB is reported on large NVLink machines (NVIDIA/nccl#864, #964); the rest is assumed.
_COMMUNICATOR_MIB = {True: (100, 1536), False: (50, 512)}
_OPTIONAL_WORDS = re.compile(r"nvidia|geforce|tesla|rtx|sxm\d?|hbm\de?|(?<=\d)\s*g(i?b)?\b(?<!a10g)")


@dataclass(frozen=True)
class Gpu:
    id: str
    name: str  # as the driver gives it
    capability: int
    multiprocessors: int
    memory_mib: int  # as torch sees it
    context_mib: tuple[int, int]  # when new, and with a job's kernels loaded
    nvlink: bool
    aliases: list[str]
    source: str

    def machine(self, upper: bool) -> Machine:
        """With the upper or the lower estimate of everything that lies outside PyTorch's allocator."""
        return Machine(
            name=self.name,
            capability=self.capability,
            multiprocessors=self.multiprocessors,
            memory_gib=self.memory_mib / 1024,
            context_mib=self.context_mib[upper],
            handle_mib=_HANDLE_MIB[upper],
            nccl_mib=_COMMUNICATOR_MIB[self.nvlink][upper],
            nccl_buffers_mib=0,
            nccl_timeout_s=1800,  # another rank may be compiling
        )


@functools.cache
def all_gpus() -> list[Gpu]:
    with open(Path(__file__).with_name("gpus.csv"), newline="") as file:
        return [
            Gpu(
                row["id"],
                row["name"],
                int(row["capability"]),
                int(row["multiprocessors"]),
                int(row["memory_mib"]),
                (int(row["context_low_mib"]), int(row["context_high_mib"])),
                row["nvlink"] == "yes",
                row["aliases"].split(),
                row["source"],
            )
            for row in csv.DictReader(file)
        ]


def find(text: str) -> Gpu:
    """By a name as people or nvidia-smi write it. Raises ValueError."""
    for gpu in all_gpus():
        if _essence(text) in map(_essence, [gpu.id, gpu.name, *gpu.aliases]):
            return gpu
    meant = [gpu.id for gpu in all_gpus() if _essence(gpu.id.partition("-")[0]) == _essence(text) != ""]
    if meant:
        raise ValueError(f"say which one: {' or '.join(meant)}")
    raise ValueError(
        f"the GPUs are {', '.join(gpu.id for gpu in all_gpus())}. "
        "For another, name one of the same generation and give --gpu-memory"
    )


def _essence(name: str) -> str:
    return re.sub(r"[\W_]", "", _OPTIONAL_WORDS.sub("", name.lower().replace("_", " ")))
