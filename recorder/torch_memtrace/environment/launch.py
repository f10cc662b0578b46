"""A launch: the processes that one command started on one node. They share a directory and a clock."""

import hashlib
import json
import os
import re
import sys
import time
from dataclasses import asdict, dataclass

from torch_memtrace.environment import liveness, ray_job

_VARIABLE, _NEAREST_VARIABLE = "_TORCH_MEMTRACE_LAUNCH", "_TORCH_MEMTRACE_PID"
_CARRIER = "PYTHON_"
_LAUNCHER_PROGRAMS = {"torchrun", "accelerate", "accelerate-launch", "deepspeed", "ds"}
_LAUNCHER_MODULES = {
    "torch.distributed.run",
    "torch.distributed.launch",
    "accelerate.commands.launch",
    "accelerate.commands.accelerate_cli",
    "deepspeed.launcher.launch",
    "deepspeed.launcher.runner",
}
_begun_by: int | None = None  # the process in which a launch was last begun


@dataclass(frozen=True)
class Launch:
    id: str
    directory: str
    requested_directory: str  # TORCH_MEMTRACE_DIR as it was given
    label: str | None
    clock_offset_ns: int
    root_pid: int
    system: str | None = None  # the clock and the pids hold only on this one
    is_launcher: bool = False  # whether its root only starts the workers, and outlives them

    def now_ns(self) -> int:
        return time.monotonic_ns() + self.clock_offset_ns

    @property
    def is_ours(self) -> bool:
        return self.root_pid == os.getpid()


def main_module() -> str | None:
    """The module after `python -m`, which is not yet in sys.argv while its package imports torch."""
    options = sys.orig_argv[: len(sys.orig_argv) - len(sys.argv) + 1]
    return options[-1] if options[-2:-1] == ["-m"] else None


def is_launcher() -> bool:
    program = os.path.basename(sys.argv[0]) if sys.argv else ""
    return program in _LAUNCHER_PROGRAMS or main_module() in _LAUNCHER_MODULES


def pack_settings() -> None:
    """DeepSpeed's launcher gives other nodes only the variables with certain prefixes, of which PYTHON is one."""
    if os.path.basename(sys.argv[0]) in ("deepspeed", "ds") or main_module() == "deepspeed.launcher.runner":
        ours = {name: value for name, value in os.environ.items() if name.startswith("TORCH_MEMTRACE")}
        os.environ.update({_CARRIER + name: value for name, value in ours.items()})


def unpack_settings() -> None:
    for name in [name for name in os.environ if name.startswith(f"{_CARRIER}TORCH_MEMTRACE")]:
        os.environ.setdefault(name.removeprefix(_CARRIER), os.environ.pop(name))


def is_torch_utility() -> bool:
    """One of the processes that torch.compile starts to compile or to check the processor."""
    if sys.argv[:1] == ["-c"] and "cdll.LoadLibrary" in " ".join(sys.orig_argv):
        return True
    return bool(sys.argv) and f"{os.sep}_inductor{os.sep}" in sys.argv[0]


def is_being_spawned() -> bool:
    """Whether this is a child of multiprocessing that is still loading its target."""
    process = sys.modules.get("multiprocessing.process")
    return process is not None and getattr(process.current_process(), "_inheriting", False)


def _multiprocessing_parent() -> int | None:
    process = sys.modules.get("multiprocessing.process")
    if process is not None and (parent := process.parent_process()) is not None:
        return int(parent.pid)
    return os.getppid() if is_being_spawned() else None


def is_multiprocessing_child() -> bool:
    return _multiprocessing_parent() is not None


def parent_launch() -> Launch | None:
    """srun, sbatch and mpirun can carry the whole environment to another node, which starts its own launch."""
    try:
        inherited = Launch(**json.loads(os.environ[_VARIABLE]))
    except (KeyError, TypeError, ValueError):
        return None
    return inherited if inherited.system == liveness.boot_id() else None


def join_or_begin(directory: str, label: str | None, is_launcher: bool = False) -> Launch:
    """One command is one run. Only a program that is given another directory or label begins one of its own."""
    global _begun_by
    inherited, has_begun_one = parent_launch(), _begun_by == os.getpid()
    if inherited and (inherited.requested_directory, inherited.label) == (directory, label) and not has_begun_one:
        return inherited
    # Named after its root, so that a Pool's workers agree on it even if their parent never imports torch.
    root = (
        os.getpid()
        if inherited
        else _multiprocessing_parent() or (os.getppid() if ray_job.is_worker() else os.getpid())
    )
    step = None if is_launcher else (None if inherited else _ray_launch()) or _slurm_step()
    birth = None if has_begun_one else liveness.start_time(root)
    unique = repr((root, liveness.of(root))).encode() if birth else os.urandom(8)
    launch_id = step or hashlib.sha256(unique).hexdigest()[:8]
    parts = [None if step else time.strftime("%Y%m%d-%H%M%S", time.localtime(birth)), label and safe_name(label)]
    path = os.path.join(os.path.abspath(directory), "-".join(filter(None, [*parts, launch_id])))
    launch = Launch(
        launch_id, path, directory, label, time.time_ns() - time.monotonic_ns(), root, liveness.boot_id(), is_launcher
    )
    os.environ[_VARIABLE], _begun_by = json.dumps(asdict(launch)), os.getpid()
    return launch


def become_nearest_recorded() -> int | None:
    """Tell this process's descendants of it, through any shell between them. Returns the ancestor that told it."""
    ancestor, os.environ[_NEAREST_VARIABLE] = os.environ.get(_NEAREST_VARIABLE, ""), str(os.getpid())
    return int(ancestor) if ancestor.isdecimal() and _begun_by != os.getpid() else None


def _ray_launch() -> str | None:
    job = ray_job.job_id()
    return f"ray-{job}-{safe_name(os.uname().nodename)}" if job else None


def _slurm_step() -> str | None:
    """srun starts its tasks with no common parent that imports torch."""
    job, step, tasks = (os.environ.get(f"SLURM_{name}") for name in ("JOB_ID", "STEP_ID", "STEP_NUM_TASKS"))
    if not (job and step and tasks and tasks != "1") or "SLURM_PTY_PORT" in os.environ or parent_launch():
        return None
    # A shell script under srun may run several programs in turn; those come out as attempts.
    restart = os.environ.get("SLURM_RESTART_COUNT", "0")
    return safe_name(f"slurm-{job}.{step}.{restart}") + "-" + safe_name(os.uname().nodename)


def safe_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text)[:48]
