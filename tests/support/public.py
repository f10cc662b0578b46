"""Files from real GPUs that other people wrote, which the repository cannot hold."""

import pytest

from support import jobs

_BESIDE = jobs.ROOT.parent / "shared"


def trace(name):
    """Where the data is provided at all, CI must have every file."""
    path = _BESIDE / "traces" / name
    if not path.exists():
        (jobs.unavailable if _BESIDE.exists() else pytest.skip)(f"the public trace {name} is not here")
    return path
