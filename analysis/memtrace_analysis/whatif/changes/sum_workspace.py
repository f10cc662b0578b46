"""The workspace of the sums that give biases their gradients, which does not grow in step with the batch.

ATen's Reduce.cuh takes none for under about a thousand rows. From there it takes more until every thread of the GPU
has work, which is at about 100 MiB, and then stays there until the rows are too many for those threads.
"""

import functools
import math
from collections.abc import Iterator
from fractions import Fraction

from memtrace_analysis.whatif.history import Block

_WARP, _THREADS_A_BLOCK, _ACCUMULATOR_BYTES = 32, 512, 4
_FEWEST_VALUES, _MAX_VALUES = 16, 256  # for each thread


def is_workspace(block: Block) -> bool:
    return block.tensor is not None and block.tensor.op == "aten::sum" and block.tensor.shape is None


def of_sum(result: Block, gpu_threads: int) -> Iterator[Block]:
    """Given the result of a sum over the batch, its workspace, if it is a sum of rows."""
    tensor = result.tensor
    if tensor is None or tensor.op != "aten::sum" or not tensor.shape or not tensor.inputs:
        return
    columns, given = math.prod(tensor.shape), tensor.inputs[0]
    if columns > 1 and any(math.prod(given[start:]) == columns for start in range(1, len(given))):
        sizing = functools.partial(_size, math.prod(given) // columns, columns, gpu_threads)
        end = result.born + 0.2
        yield Block(result.born + 0.1, end, end, sizing(Fraction(1)), stream=result.stream, pool=result.pool,
                    step=result.step, category="temporary", site=result.site, sizing=sizing)  # fmt: skip


def _size(rows: int, columns: int, gpu_threads: int, scale: Fraction) -> int:
    vector = math.gcd(columns, 4)
    width = min(1 << (columns // vector).bit_length() - 1, _WARP)
    threads = _THREADS_A_BLOCK // vector
    values = math.ceil(rows * scale / (threads // width))
    grid, wanted = math.ceil(columns / vector / width), gpu_threads // threads
    if values < _MAX_VALUES or grid > wanted:
        return 1
    parts = max(min(math.ceil(wanted / grid), math.ceil(values / _FEWEST_VALUES)), math.ceil(values / _MAX_VALUES))
    return _ACCUMULATOR_BYTES * columns * parts * width * vector if parts > 1 else 1
