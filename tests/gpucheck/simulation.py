"""A dry run of the scenario `compared`, on a simulated GPU like the real one. As a program, it is that run's job."""

import dataclasses
import json
import os
import sys
from pathlib import Path


def profile_like(name, capability, multiprocessors, memory_mib):
    """The GPU's own profile if it has one, so that this is checked too. Otherwise the nearest gives the estimates."""
    from memtrace_simulator import gpus

    try:
        return gpus.find(name)
    except ValueError:
        nearest = min(gpus.all_gpus(), key=lambda gpu: abs(gpu.multiprocessors - multiprocessors))
        return dataclasses.replace(
            nearest, capability=capability, multiprocessors=multiprocessors, memory_mib=memory_mib
        )


def dry_run(gpu, directory):
    """What the job said of itself, and the answer's row. The job is ours, so it needs no protection."""
    from memtrace_analysis.dry_run import answer
    from memtrace_analysis.dry_run.request import Request

    directory.mkdir()
    os.environ["TORCH_MEMTRACE_DIR"] = str(directory)
    command = [sys.executable, __file__, str(directory / "figures.json")]
    result = answer.dry_run(Request(command, gpu, steps=0, allow_writes=True, allow_network=True))
    return json.loads((directory / "figures.json").read_text()), result.rows.to_pylist()[0]


if __name__ == "__main__":
    import scenarios

    Path(sys.argv[1]).write_text(json.dumps(scenarios.compared()))
