"""Arrow and DuckDB import numpy and pandas if they can, which takes longer than an answer."""

import sys


class _Hider:
    def find_spec(self, name: str, *_: object) -> None:
        if name in ("numpy", "pandas"):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def hide_data_frames() -> None:
    """For a process of our own, before it imports Arrow."""
    sys.meta_path.insert(0, _Hider())
