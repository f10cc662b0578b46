"""Record where a PyTorch job's memory goes. Setting TORCH_MEMTRACE=1 needs none of these functions.

Every `import torch` loads this file, so it imports nothing at the top.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextlib import AbstractContextManager

__all__ = ["region", "start", "step", "stop"]
__version__ = "0.1.0"
