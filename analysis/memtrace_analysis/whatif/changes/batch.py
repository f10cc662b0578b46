"""Work out which blocks grow with the batch, by following each back to what it was computed from.

Weights, and what is made of weights alone, do not. What the model is given does, and so does all that is made of it,
until a weight's gradient sums the batch away.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.whatif.changes import sum_workspace
from memtrace_analysis.whatif.history import RECORD_AGAIN, Block, History, Site
from memtrace_analysis.whatif.shapes import Shape, TensorInfo
from torch_memtrace.schema import CATEGORIES

_STATE = ("parameter", "optimizer_state", "buffer", "workspace")
_PARAMETER, _BUFFER = -CATEGORIES.index("parameter"), -CATEGORIES.index("buffer")
_PRODUCTS = ("aten::mm", "aten::addmm", "aten::_scaled_mm")
_FIRST_USES = 16  # of weights, among which the batch size is looked for
_MAX_UNEXPLAINED = 0.02  # of the peak; the error that a prediction may have


@dataclass(frozen=True)
class Batch:
    size: int
    shape: Shape | None  # of the tensor that shows it
    module: str | None  # which made that
    others: list[int]  # other sizes that the model was given
    history: History  # with each block's degree


def find_batch(history: History, recorded_size: int | None) -> Batch:
    if not history.tensors:
        raise MemtraceError(
            "This trace does not show what each tensor was computed from, so what grows with the batch is unknown. "
            + RECORD_AGAIN
        )
    flow = _DataFlow(history)
    entries = flow.first_outputs()
    trained = [tensor for tensor in entries if flow.site(tensor).builds_graph] or entries
    shown = max(trained, key=flow.batch_of, default=None)
    if shown is None and recorded_size is None:
        raise MemtraceError("The trace does not show the batch size. Give it with --recorded-batch-size N.")
    size = recorded_size or flow.batch_of(shown)
    given_sizes = set(map(flow.batch_of, entries))
    is_elsewhere = shown is not None and size != flow.batch_of(shown) and size in (shown.shape or ())
    scaled = flow.with_degrees(size, {size} if is_elsewhere else {size, *given_sizes}, entries)
    others = [] if recorded_size else sorted(given_sizes - {size})
    return Batch(size, shown.shape if shown else None, flow.site(shown).module if shown else None, others, scaled)


def first_outputs_by_step(history: History) -> dict[int, Shape]:
    """The largest shape that the model's first layer gave in each step."""
    entries = set(_DataFlow(history).first_outputs())
    given = [
        (block.step, block.tensor.shape or ()) for block in history.blocks if block.tensor and block.tensor in entries
    ]
    return dict(sorted(given, key=lambda entry: math.prod(entry[1])))


def _first_dim(tensor: TensorInfo | None) -> int:
    return tensor.shape[0] if tensor and tensor.shape else 0


def _normal_shape(shape: Shape) -> Shape:
    """The same for a matrix and its transpose, and for a vector with or without dimensions of 1."""
    long = [size for size in shape if size != 1]
    return tuple(sorted(long if len(long) <= 1 else shape))


class _DataFlow:
    def __init__(self, history: History) -> None:
        self._history, self._tensors = history, history.tensors
        self._weights = {block.tensor.tensor_id for block in history.blocks if block.tensor and _is_state(block)}
        self._weight_shapes = {
            _normal_shape(block.tensor.shape or ())
            for block in history.blocks
            if block.tensor and block.category == "parameter"
        }
        self._fed: set[int] = set()  # the tensors that a forward op reads
        for tensor in self._tensors.values():
            self._weight_shapes.update(_normal_shape(s) for s, source in _inputs(tensor) if source == _PARAMETER)
            if tensor.sources and all(source != _BUFFER and self._is_weight(source) for source in tensor.sources):
                self._weights.add(tensor.tensor_id)
            if self.site(tensor).phase == "forward":
                self._fed.update(tensor.sources)
        self._degrees: dict[int, int] = {}
        self._size = 1
        self._sizes: set[int] = set()
        self._rows: set[int] = set()  # first dimensions that have the batch folded in

    def site(self, tensor: TensorInfo) -> Site:
        return self._history.sites.get(tensor.site_id) or Site()

    def first_outputs(self) -> list[TensorInfo]:
        """What the first op that combines weights with anything else gives, unless that is a table of positions."""
        uses = [
            tensor
            for tensor in self._tensors.values()
            if self.site(tensor).phase == "forward"
            and len(tensor.shape or ()) > 1
            and len({self._is_weight(source) for source in tensor.sources}) == 2
        ]
        first = ([tensor for tensor in uses if self.site(tensor).builds_graph] or uses)[:_FIRST_USES]
        shared = [a for a in first if any(_first_dim(a) == _first_dim(b) and a.site_id != b.site_id for b in first)]
        return [
            tensor
            for entry in (shared or first)[:1]
            for tensor in uses
            if (self.site(tensor).module, tensor.op, len(tensor.shape or ()))
            == (self.site(entry).module, entry.op, len(entry.shape or ()))
        ]

    def batch_of(self, entry: TensorInfo | None) -> int:
        """Its first dimension as the input had it, since attention and recurrent layers put the sequence first."""
        shape = entry.shape if entry and entry.shape else ()
        size, tensor = _first_dim(entry), entry
        while tensor and len(shape) > 2:
            if sorted((tensor.shape or ())[:2]) == sorted(shape[:2]):
                size = _first_dim(tensor)
            earlier = (source for source in tensor.sources if source < tensor.tensor_id and not self._is_weight(source))
            tensor = self._tensors.get(next(earlier, 0))
        return size

    def with_degrees(self, size: int, sizes: set[int], entries: list[TensorInfo]) -> History:
        self._size, self._sizes = size, sizes
        given = {tensor.tensor_id for tensor in entries}
        by_site: dict[int, int] = defaultdict(int)
        for tensor in self._tensors.values():
            degree = self._degrees[tensor.tensor_id] = 1 if tensor.tensor_id in given else self._degree(tensor)
            by_site[tensor.site_id] = max(by_site[tensor.site_id], degree)
            if degree and size > 1 and _first_dim(tensor) % size == 0:
                self._rows.add(_first_dim(tensor))

        blocks: list[Block] = []
        unexplained, threads = [], self._history.gpu_threads
        summed = {tensor.tensor_id for tensor in self._tensors.values() if self._sums_the_batch(tensor)}
        summing = {self._tensors[tensor_id].site_id for tensor_id in summed}
        for block in self._history.blocks:
            if threads and sum_workspace.is_workspace(block) and block.site.site_id in summing:
                continue
            if threads and block.tensor and block.tensor.tensor_id in summed:
                blocks += sum_workspace.of_sum(block, threads)
            if _is_state(block):
                degree = 0
            elif block.tensor is not None:
                degree = self._degrees[block.tensor.tensor_id]
            elif block.site.site_id in by_site:  # another size than was seen, so not a weight's
                degree = by_site[block.site.site_id]
            else:
                degree = block.site.phase in ("forward", "backward") and block.category != "communication"
                if degree:
                    unexplained.append(block)
            blocks.append(replace(block, degree=int(degree)) if degree else block)
        share = self._history.with_blocks(unexplained).peak_bytes() / max(self._history.peak_bytes(), 1)
        if share > _MAX_UNEXPLAINED:
            raise MemtraceError(
                f"Tensors as large as {share:.0%} of the peak were allocated where no op could be seen, as in compiled "
                "code, so whether they grow with the batch is unknown. Record two steps with TORCH_COMPILE_DISABLE=1."
            )
        return self._history.with_blocks(blocks)

    def _sums_the_batch(self, tensor: TensorInfo) -> bool:
        is_sum = tensor.op == "aten::sum" and not self._degrees[tensor.tensor_id]
        return is_sum and any(self._degrees.get(source) for source in tensor.sources)

    def _is_weight(self, source: int) -> bool:
        return source < 0 or source in self._weights

    def _degree(self, tensor: TensorInfo) -> int:
        if tensor.tensor_id in self._weights:
            return 0
        site, shape = self.site(tensor), tensor.shape
        degrees = [self._input_degree(tensor, *entry) for entry in _inputs(tensor)]
        degree = max(degrees, default=0)
        if not degree:
            return int(self._starts_a_batch(tensor, site))
        if tensor.op in _PRODUCTS and len(degrees) > 1:
            return self._product_degree(tensor, site, degrees[-2:])
        if shape is None:
            return degree
        elements = math.prod(shape)
        if elements < max(min(self._sizes), 2):
            return 0
        batched = [given for given, each in zip(tensor.inputs, degrees, strict=True) if each == degree]
        if site.phase == "backward" and _normal_shape(shape) in self._weight_shapes and shape not in batched:
            return 0
        if "conv" in tensor.op and len(shape) == 2:  # without cuDNN, one sample is unfolded at a time
            return 0
        is_reduced = self._size > 1 and all(elements * self._size <= math.prod(given) for given in batched)
        return degree - 1 if is_reduced and (degree == 2 or shape[0] == 1) else degree

    def _product_degree(self, tensor: TensorInfo, site: Site, degrees: list[int]) -> int:
        """Two batched matrices give a score for each pair of samples, or else a sum over the batch."""
        if min(degrees) == 0 or max(degrees) == 2:
            return 1
        (rows, *_), (*_, columns) = (shape or (0,) for shape in tensor.inputs[-2:])
        is_gradient = site.phase == "backward" and _normal_shape((rows, columns)) in self._weight_shapes
        return 2 if {rows, columns} <= self._sizes | self._rows and not is_gradient else 0

    def _input_degree(self, tensor: TensorInfo, shape: Shape, source: int) -> int:
        """A slice or an expansion of something fixed is a batch if it has the shape of one."""
        made = self._tensors.get(source)
        if source == _BUFFER:
            return int(len(shape) > 1 and shape[0] in self._sizes - {1})
        if made is None or made.device != tensor.device:
            return int(not self._is_weight(source) and self._could_be_batch(tensor, shape))
        if self._degrees.get(source) or made.shape is None or math.prod(made.shape) == math.prod(shape):
            return self._degrees.get(source, 0)
        return int(source not in self._weights and self._has_batch(shape))

    def _starts_a_batch(self, tensor: TensorInfo, site: Site) -> bool:
        """It was made from nothing, or gathered from samples before the model ran."""
        is_made = not tensor.inputs or (site.phase == "other" and not any(map(self._is_weight, tensor.sources)))
        return is_made and site.phase != "optimizer" and self._could_be_batch(tensor, tensor.shape or ())

    def _could_be_batch(self, tensor: TensorInfo, shape: Shape) -> bool:
        """Weights pass through copies while they are loaded, and a dimension of theirs can equal the batch size."""
        is_loading = self.site(tensor).phase == "other" and tensor.tensor_id not in self._fed
        return self._has_batch(shape) and not (is_loading and _normal_shape(shape) in self._weight_shapes)

    def _has_batch(self, shape: Shape) -> bool:
        first = set(shape[: 2 if len(shape) > 2 else 1])
        return bool(first & self._sizes) or (len(shape) > 1 and shape[0] in self._rows)


def _inputs(tensor: TensorInfo) -> list[tuple[Shape, int]]:
    return list(zip(tensor.inputs, tensor.sources, strict=True))


def _is_state(block: Block) -> bool:
    return block.category in _STATE or (block.category == "gradient" and block.owner is not None)
