"""Installs each part, as the last step of `import torch`."""

from memtrace_simulator.job import batches, compiler, ending, one_rank, steps, values, weights


def install() -> None:
    values.install()
    ending.install()
    steps.install()
    batches.install()
    compiler.install()
    one_rank.install()
    weights.install()
