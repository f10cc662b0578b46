"""The allocator's settings, as PYTORCH_CUDA_ALLOC_CONF spells them."""

import math
import re
from dataclasses import dataclass
from typing import Any

from memtrace_analysis.errors import MemtraceError
from torch_memtrace.replay.block_sizes import INTERVALS

MIB = 1 << 20
_OPTION = re.compile(r"(\w+):(\[[^\]]*\]|[^,\[]+)(?:,|$)")
_WITHOUT_EFFECT = re.compile(
    r"pinned_\w+|release_lock_on_(?:cuda|hip)malloc|graph_capture_record_stream_reuse"
    r"|expandable_segments_reserve_by_class"  # only C++ can give a stream a class
)
_SWITCHES = {"expandable_segments": "expandable", "throw_on_cudamalloc_oom": "refuses_early"}
_EXAMPLE = "Write, for example, expandable_segments:True or max_split_size_mb:512,roundup_power2_divisions:4."


@dataclass(frozen=True)
class Settings:
    expandable: bool = False
    max_split: float = math.inf
    max_rounding: int = 20 * MIB  # of a block that may not be split
    large_segment: int = 20 * MIB
    divisions: tuple[int, ...] = (0,) * INTERVALS
    collection_threshold: float = 0.0
    fraction: float = 1.0
    refuses_early: bool = False
    reserve: float = 0.0  # of addresses for an expandable segment: bytes, or a share of the GPU; 0 for enough


def parse(text: str) -> Settings:
    """Accepts what PyTorch accepts, with or without the variable's name and quotes."""
    rest = re.sub(r"^(?:export)?PYTORCH_\w*ALLOC_CONF=|[\"']", "", "".join(text.split()))
    values: dict[str, Any] = {}
    while rest:
        match = _OPTION.match(rest)
        if match is None:
            raise MemtraceError(f"{rest!r} is not an allocator setting. {_EXAMPLE}")
        values |= _option(match[1], match[2])
        rest = rest[match.end() :]
    settings = Settings(**values)
    for name, size in (("max_split_size_mb", "max_split"), ("max_non_split_rounding_mb", "max_rounding")):
        if values.get(size, math.inf) < settings.large_segment:
            raise MemtraceError(f"PyTorch refuses a {name} below {settings.large_segment // MIB}. Give a larger one.")
    return settings


def with_option(text: str, option: str) -> str:
    """`text` with `option`, such as `expandable_segments:True`, in place of any other value for it."""
    others = (":".join(pair) for pair in _OPTION.findall("".join(text.split())) if pair[0] != option.partition(":")[0])
    return ",".join([*others, option])


def _option(name: str, value: str) -> dict[str, Any]:
    match name:
        case _ if name in _SWITCHES and value in ("True", "False"):
            return {_SWITCHES[name]: value == "True"}
        case _ if name in _SWITCHES:
            raise MemtraceError(f"PyTorch takes only True or False for {name}, with a capital, and not {value!r}.")
        case "max_split_size_mb":
            return {"max_split": _whole(name, value) * MIB}
        case "max_non_split_rounding_mb":
            return {"max_rounding": _whole(name, value) * MIB}
        case "large_segment_size_mb" if _whole(name, value) <= 10:
            raise MemtraceError(f"PyTorch refuses a {name} of 10 or less. Give a larger one.")
        case "large_segment_size_mb":
            return {"large_segment": _whole(name, value) * MIB}
        case "roundup_power2_divisions":
            return {"divisions": _divisions(value)}
        case "garbage_collection_threshold":
            return {"collection_threshold": _share(name, value, may_be_whole=False)}
        case "per_process_memory_fraction":
            return {"fraction": _share(name, value, may_be_whole=True)}
        case "expandable_segments_reserve" if re.fullmatch(r"[0-9]{0,9}\.?[0-9]{1,9}G", value):
            return {"reserve": float(value[:-1]) * (1 << 30)}
        case "expandable_segments_reserve":
            return {"reserve": _share(name, value, may_be_whole=True)}
        case "backend" if value != "native":
            raise MemtraceError(f"Only PyTorch's native allocator is modelled, and not {value}. Leave backend out.")
    if name == "backend" or _WITHOUT_EFFECT.fullmatch(name):
        return {}
    raise MemtraceError(f"The allocator has no setting {name!r} that memtrace models. {_EXAMPLE}")


def _whole(name: str, value: str) -> int:
    if not re.fullmatch(r"[0-9]{1,12}", value):
        raise MemtraceError(f"{name} takes a whole number, and not {value!r}.")
    return int(value)


def _share(name: str, value: str, may_be_whole: bool) -> float:
    share = float(value) if re.fullmatch(r"[0-9]*\.?[0-9]+", value) else 0
    if not (0 < share < 1 or (may_be_whole and share == 1)):
        raise MemtraceError(f"{name} takes a number between 0 and 1, such as 0.8, and not {value!r}.")
    return share


def _power_of_two(value: str) -> int:
    number = _whole("roundup_power2_divisions", value)
    if number & (number - 1):
        raise MemtraceError(f"roundup_power2_divisions takes powers of two, and not {value}.")
    return number


def _divisions(value: str) -> tuple[int, ...]:
    """One number, or such as [256:1,512:2,>:8]. The first entry also holds for all smaller sizes."""
    if not value.startswith("["):
        return (_power_of_two(value),) * INTERVALS
    divisions, after = [0] * INTERVALS, 0
    for position, entry in enumerate(value[1:-1].split(",")):
        megabytes, _, number = entry.partition(":")
        index = after if megabytes == ">" else min(max(_power_of_two(megabytes).bit_length() - 1, 0), INTERVALS - 1)
        for interval in range(index if position else 0, INTERVALS if megabytes == ">" else index + 1):
            divisions[interval] = _power_of_two(number)
        after = index + 1
    return tuple(divisions)
