"""A launch: the processes that one command started on one node. They share a directory and a clock."""

import json
import os
import re
import sys
import time
from dataclasses import asdict, dataclass

_VARIABLE = "_TORCH_MEMTRACE_LAUNCH"
_LAUNCHER_PROGRAMS = {"torchrun", "accelerate", "accelerate-launch", "deepspeed", "ds"}
_LAUNCHER_MODULES = {
    "torch.distributed.run",
    "torch.distributed.launch",
    "accelerate.commands.launch",
    "accelerate.commands.accelerate_cli",
    "deepspeed.launcher.launch",
    "deepspeed.launcher.runner",
}


@dataclass(frozen=True)
class Launch:
    id: str
    directory: str
    requested_directory: str  # TORCH_MEMTRACE_DIR as it was given
    clock_offset_ns: int
    root_pid: int

    def now_ns(self) -> int:
        return time.monotonic_ns() + self.clock_offset_ns

    @property
    def is_ours(self) -> bool:
        return self.root_pid == os.getpid()


def _main_module() -> str | None:
    """The module after `python -m`, which is not yet in sys.argv while its package imports torch."""
    options = sys.orig_argv[: len(sys.orig_argv) - len(sys.argv) + 1]
    return options[-1] if options[-2:-1] == ["-m"] else None


def is_launcher() -> bool:
    program = os.path.basename(sys.argv[0]) if sys.argv else ""
    return program in _LAUNCHER_PROGRAMS or _main_module() in _LAUNCHER_MODULES


def is_torch_utility() -> bool:
    """One of the processes that torch.compile starts to compile or to check the processor."""
    if sys.argv[:1] == ["-c"] and "cdll.LoadLibrary" in " ".join(sys.orig_argv):
        return True
    return bool(sys.argv) and f"{os.sep}_inductor{os.sep}" in sys.argv[0]


def is_multiprocessing_child() -> bool:
    process = sys.modules.get("multiprocessing.process")
    if process is None:
        return False
    return process.parent_process() is not None or getattr(process.current_process(), "_inheriting", False)


def parent_launch() -> Launch | None:
    try:
        return Launch(**json.loads(os.environ[_VARIABLE]))
    except (KeyError, TypeError, ValueError):
        return None


def join_or_begin(directory: str, label: str | None) -> Launch:
    """Ranks and multiprocessing children belong to their parent's launch. Any other program begins its own."""
    inherited = parent_launch()
    is_member = is_multiprocessing_child() or "RANK" in os.environ or "LOCAL_RANK" in os.environ
    if inherited and is_member and inherited.requested_directory == directory and not inherited.is_ours:
        return inherited
    return begin(directory, label, _slurm_step())


def begin(directory: str, label: str | None, shared_id: str | None = None) -> Launch:
    launch_id = shared_id or os.urandom(4).hex()
    parts = [None if shared_id else time.strftime("%Y%m%d-%H%M%S"), label and safe_name(label), launch_id]
    path = os.path.join(os.path.abspath(directory), "-".join(filter(None, parts)))
    launch = Launch(launch_id, path, directory, time.time_ns() - time.monotonic_ns(), os.getpid())
    os.environ[_VARIABLE] = json.dumps(asdict(launch))
    return launch


def _slurm_step() -> str | None:
    """srun starts its tasks with no common parent that imports torch."""
    job, step, tasks = (os.environ.get(f"SLURM_{name}") for name in ("JOB_ID", "STEP_ID", "STEP_NUM_TASKS"))
    if not (job and step and tasks and tasks != "1") or parent_launch():
        return None
    # A shell script under srun may run several programs in turn; those come out as attempts.
    restart = os.environ.get("SLURM_RESTART_COUNT", "0")
    return safe_name(f"slurm-{job}.{step}.{restart}") + "-" + safe_name(os.uname().nodename)


def safe_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text)[:48]
