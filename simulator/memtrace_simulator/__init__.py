"""Runs the CUDA build of PyTorch on simulated GPUs. Every `import torch` loads this file, so it imports nothing."""


def autoload() -> None:
    """The `torch.backends` entry point. In a dry run an error here must end the job, whose answer would be wrong."""
    import os

    if os.environ.get("MEMTRACE_DRY_RUN"):
        from memtrace_simulator.job import hooks

        hooks.install()
