"""The header of a safetensors file: its length in eight bytes, then JSON that describes each tensor."""

import json
from collections.abc import Callable
from dataclasses import dataclass

_LONGEST = 100_000_000  # the format's own limit
_PARAMETER_NAMES = ("weight", "qweight", "bias")


@dataclass(frozen=True)
class Entry:
    dtype: str
    shape: list[int]
    start: int  # in the file
    size: int

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith(("F", "BF"))


@dataclass(frozen=True)
class Header:
    raw: bytes
    metadata: dict[str, str] | None
    entries: dict[str, Entry]  # in the order of the file

    @property
    def file_size(self) -> int:
        return len(self.raw) + sum(entry.size for entry in self.entries.values())

    @property
    def is_of_model(self) -> bool:
        """Jobs also keep data in this format, such as tokens and latents."""
        return (self.metadata or {}).get("format") == "pt" or any(map(names_parameter, self.entries))


def names_parameter(key: str) -> bool:
    return key.rpartition(".")[2] in _PARAMETER_NAMES


def read(read_range: Callable[[int, int], bytes]) -> Header:
    """`read_range` takes an offset and a size. Raises ValueError for any other kind of file."""
    prefix = read_range(0, 8)
    length = int.from_bytes(prefix, "little")
    if not 0 < length <= _LONGEST:
        raise ValueError("it has no safetensors header")
    text = read_range(8, length)
    try:
        described = json.loads(text)
        metadata = described.pop("__metadata__", None)
        entries = {}
        for key, tensor in sorted(described.items(), key=lambda item: item[1]["data_offsets"]):
            start, end = tensor["data_offsets"]
            entries[key] = Entry(tensor["dtype"], tensor["shape"], 8 + length + start, end - start)
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError("its safetensors header is damaged") from error
    return Header(prefix + text, metadata, entries)
