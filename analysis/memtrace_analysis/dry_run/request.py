"""What a dry run is asked to run, and on what."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from memtrace_simulator.gpus import Gpu
from memtrace_simulator.machine import Machine

PLACEHOLDER = "{}"
_GPUS_PER_NODE = 8
# They would give the job another rank, run or set of GPUs than the dry run's.
_NOT_INHERITED = (
    "CUDA_VISIBLE_DEVICES", "RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "TORCH_MEMTRACE_RANKS",
    "TORCH_DEVICE_BACKEND_AUTOLOAD", "TORCH_DIST_INIT_BARRIER", "TORCH_DISTRIBUTED_DEBUG",
)  # fmt: skip
_REMOTE_CACHES = (
    *(f"TORCHINDUCTOR_{name}_REMOTE_CACHE" for name in ("FX_GRAPH", "AUTOGRAD", "AUTOTUNE", "BUNDLED_AUTOTUNE")),
    "TORCH_DYNAMO_AUTOMATIC_DYNAMIC_REMOTE_PGO",
)


@dataclass(frozen=True)
class Request:
    command: list[str]
    gpu: Gpu
    gpus: int | None = None
    world_size: int | None = None
    rank: int = 0
    steps: int = 3
    allow_writes: bool = False
    allow_network: bool = False

    def with_value(self, value: int) -> Request:
        return replace(self, command=[word.replace(PLACEHOLDER, str(value)) for word in self.command])

    @property
    def gpus_per_node(self) -> int:
        ranks = self.world_size or 1
        return self.gpus or max(count for count in range(1, _GPUS_PER_NODE + 1) if ranks % count == 0)

    def machine(self, upper: bool, unlimited: bool) -> Machine:
        alone = self.world_size is not None
        return replace(self.gpu.machine(upper), gpus=self.gpus_per_node, unlimited=unlimited, no_peers=alone)

    def environment(self, traces: Path, caches: Path) -> dict[str, str]:
        """Compilers get empty caches, since they would store false timings, and a warm one changes the peak."""
        variables = {
            name: value
            for name, value in os.environ.items()
            if name not in _NOT_INHERITED and not name.startswith(("_TORCH_MEMTRACE", "SIMGPU_", "SLURM_"))
        }
        variables.update(
            dict.fromkeys(_REMOTE_CACHES, "0"),
            PATH=os.pathsep.join([*os.get_exec_path(), os.path.dirname(sys.executable)]),
            PYTHONUNBUFFERED="1",
            TORCH_MEMTRACE="1",
            TORCH_MEMTRACE_DIR=str(traces),
            TORCH_MEMTRACE_EXPLAIN="0",
            TORCH_MEMTRACE_RUN=variables.get("TORCH_MEMTRACE_RUN") or f"dry-run-{self.gpu.id}",
            TORCHINDUCTOR_CACHE_DIR=str(caches / "torchinductor_dry_run"),
            TRITON_CACHE_DIR=str(caches / "triton"),
        )
        return variables | self._as_torchrun_would_set()

    def _as_torchrun_would_set(self) -> dict[str, str]:
        if self.world_size is None:
            return {}
        local_size = min(self.gpus_per_node, self.world_size)
        numbers = {
            "RANK": self.rank,
            "WORLD_SIZE": self.world_size,
            "LOCAL_RANK": self.rank % local_size,
            "LOCAL_WORLD_SIZE": local_size,
            "GROUP_RANK": self.rank // local_size,
            "GROUP_WORLD_SIZE": -(-self.world_size // local_size),
            "MASTER_PORT": 29500,
        }
        names = {"MASTER_ADDR": "127.0.0.1", "TORCHELASTIC_RUN_ID": "dry-run"}
        return names | {name: str(number) for name, number in numbers.items()}
