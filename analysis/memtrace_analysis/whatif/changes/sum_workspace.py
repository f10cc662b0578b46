"""The workspace of the sums that give biases their gradients, which does not grow in step with the batch.

ATen's Reduce.cuh takes none for under about a thousand rows. From there it takes more until every thread of the GPU
has work, which is at about 100 MiB, and then stays there until the rows are too many for those threads.
"""

import math
from dataclasses import dataclass

from memtrace_analysis.whatif.history import Block

_WARP, _THREADS_A_BLOCK, _ACCUMULATOR_BYTES = 32, 512, 4
_FEWEST_VALUES, _MAX_VALUES = 16, 256  # for each thread


@dataclass(slots=True, eq=False)
class SumWorkspace(Block):
    rows: int = 0
    columns: int = 0
    gpu_threads: int = 0

    def size_at(self, scale: float) -> int:
        return _size(self.rows, self.columns, self.gpu_threads, scale)


def is_workspace(block: Block) -> bool:
    return block.tensor is not None and block.tensor.op == "aten::sum" and block.tensor.shape is None


def of_sum(result: Block, gpu_threads: int) -> SumWorkspace | None:
    """Given the result of a sum over the batch, its workspace, if it is a sum of rows."""
    tensor = result.tensor
    if tensor is None or tensor.op != "aten::sum" or not tensor.shape or not tensor.inputs:
        return None
    columns, given = math.prod(tensor.shape), tensor.inputs[0]
    if columns <= 1 or all(math.prod(given[start:]) != columns for start in range(1, len(given))):
        return None
    end = result.born + 0.2
    return SumWorkspace(
        result.born + 0.1, end, end, 1, stream=result.stream, pool=result.pool, step=result.step, site=result.site,
        tensor=tensor, rows=math.prod(given) // columns, columns=columns, gpu_threads=gpu_threads,
    )  # fmt: skip


def _size(rows: int, columns: int, gpu_threads: int, scale: float) -> int:
    vector = math.gcd(columns, 4)
    width = min(1 << (columns // vector).bit_length() - 1, _WARP)
    threads = _THREADS_A_BLOCK // vector
    values = math.ceil(rows * scale / (threads // width))
    grid, wanted = math.ceil(columns / vector / width), gpu_threads // threads
    if values < _MAX_VALUES or grid > wanted:
        return 1
    parts = max(min(math.ceil(wanted / grid), math.ceil(values / _FEWEST_VALUES)), math.ceil(values / _MAX_VALUES))
    return _ACCUMULATOR_BYTES * columns * parts * width * vector if parts > 1 else 1
