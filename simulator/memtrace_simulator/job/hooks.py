"""Installs each part, as the last step of `import torch`."""

from memtrace_simulator import protocol
from memtrace_simulator.job import weights


def install() -> None:
    protocol.plan()
    weights.install()
