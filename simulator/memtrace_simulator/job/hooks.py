"""Installs each part, as the last step of `import torch`."""

from memtrace_simulator.job import batches, compiler, ending, one_rank, steps, weights


def install() -> None:
    ending.install()
    steps.install()
    batches.install()
    compiler.install()
    one_rank.install()
    weights.install()
