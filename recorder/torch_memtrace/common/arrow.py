"""Arrow's compute functions, without `pyarrow.compute`, whose import builds hundreds of wrappers."""

from typing import Any


def compute(function: str, *arguments: Any) -> Any:
    from pyarrow._compute import call_function  # on first use, since a short command would notice even this

    return call_function(function, list(arguments))
