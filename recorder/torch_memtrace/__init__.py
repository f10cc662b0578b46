"""Record where a PyTorch job's memory goes. Setting TORCH_MEMTRACE=1 needs none of these functions.

Every `import torch` loads this file, so it imports nothing at the top. PYTEST_DONT_REWRITE prevents a warning about
our plugin in a suite that imported torch first.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextlib import AbstractContextManager

__all__ = ["census", "region", "start", "step", "stop"]
__version__ = "0.1.0"


def start() -> None:
    """Start recording this process, or resume after `stop`. Does nothing while it is being recorded."""
    import torch  # noqa: F401  (its own import may start the recorder)

    from torch_memtrace.session import lifecycle

    lifecycle.start()


def stop() -> None:
    """Stop recording and finish writing, so that the trace can be read at once."""
    from torch_memtrace import state

    if state.recorder is not None:
        from torch_memtrace.session import lifecycle

        lifecycle.stop()


def step() -> None:
    """Mark the end of an iteration. From the first call on, optimizer steps are no longer counted."""
    from torch_memtrace.sources import user_calls

    user_calls.step()


def census() -> None:
    """Record what keeps each live tensor alive right now. `memtrace query "what keeps memory alive"` shows it."""
    from torch_memtrace.sources import user_calls

    user_calls.census()


def load_ipython_extension(shell: object) -> None:
    """For `%load_ext torch_memtrace`. The analysis registers the `%%memtrace` magic as an entry point."""
    from importlib.metadata import entry_points

    for extension in entry_points(group="torch_memtrace.ipython"):
        extension.load()(shell)


def region(name: str) -> "AbstractContextManager[None]":
    """Name what this thread or task allocates inside a `with` block, and what backward later allocates for it."""
    from torch_memtrace.sources import user_calls

    return user_calls.Region(name)
