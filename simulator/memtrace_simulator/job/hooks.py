"""Installs each part, as the last step of `import torch`."""

import ctypes

from memtrace_simulator import protocol
from memtrace_simulator.job import backward, batches, compiler, ending, one_rank, steps, values, weights


def install() -> None:
    if not hasattr(ctypes.CDLL(None), "simgpu_set_computing"):
        protocol.report("no_simulator")
        raise RuntimeError("this process of a dry run has no simulator, because LD_PRELOAD was replaced")
    values.install()
    ending.install()
    steps.install()
    backward.install()
    batches.install()
    compiler.install()
    one_rank.install()
    weights.install()
