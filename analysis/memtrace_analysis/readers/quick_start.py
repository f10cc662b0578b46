"""Arrow and DuckDB import numpy and pandas if they can, which takes longer than an answer."""

import sys


class _ImportBlocker:
    def find_spec(self, name: str, *_: object) -> None:
        if name in ("numpy", "pandas"):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def block_numpy_and_pandas() -> None:
    """Call this before importing Arrow, and never in the user's process."""
    sys.meta_path.insert(0, _ImportBlocker())
