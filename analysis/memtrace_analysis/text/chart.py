"""An area chart in block characters."""

from collections.abc import Sequence

from memtrace_analysis.text.units import format_size

WIDTH = 66  # with the axis, 80 columns
_HEIGHT = 8
_EIGHTHS = " ▁▂▃▄▅▆▇█"
RESERVED = "░"


def draw(allocated: Sequence[int], reserved: Sequence[int], left: str, right: str) -> list[str]:
    """One column for each value, from zero up. `left` and `right` label the ends."""
    top = max(*allocated, *reserved, 1)
    lines = []
    for row in reversed(range(_HEIGHT)):
        cells = [
            _cell(used / top * _HEIGHT - row, held / top * _HEIGHT - row, row)
            for used, held in zip(allocated, reserved, strict=True)
        ]
        label = format_size(top * (row + 1) / _HEIGHT) if (row + 1) % (_HEIGHT // 2) == 0 else ""
        lines.append(f"{label:>10} {'┤' if label else '│'}{''.join(cells)}".rstrip())
    lines.append(f"{0:>10} └{'─' * len(allocated)}")
    lines.append(f"{'':>12}{left}{right:>{max(len(allocated) - len(left), len(right) + 1)}}")
    return lines


def _cell(used: float, held: float, row: int) -> str:
    """`used` and `held` are how far each reaches into this row, in rows."""
    eighths = min(round(used * 8), 8)
    if eighths > 0 or (row == 0 and used > 0):
        return _EIGHTHS[max(eighths, 1)]
    return RESERVED if held >= 0.5 else " "
