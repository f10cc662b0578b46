"""Where benchmark jobs run: on a real GPU if there is one, else on a simulated one."""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import jobs

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every process would be charged for compiling its modules


def command(script, *arguments, directory, gpus=1):
    prefix = jobs.on_gpus(gpus, Path(directory))
    return [*prefix, sys.executable, str(Path(__file__).with_name(script)), *map(str, arguments)]


def environment(traced, **variables):
    return jobs.environment(TORCH_MEMTRACE="1" if traced else None, **variables)


def describe():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next(
        (line.partition(":")[2].strip() for line in lines if line.startswith("model name")), os.uname().machine
    )
    return f"{os.cpu_count()} cores of {model}, {'real' if jobs.real_gpus() else 'simulated'} GPUs"
