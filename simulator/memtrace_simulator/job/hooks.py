"""Installs each part, as the last step of `import torch`."""

from memtrace_simulator import protocol


def install() -> None:
    protocol.plan()
