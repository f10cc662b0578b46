"""Work out which blocks grow with the batch, by following each back to what it was computed from.

Weights, and what is made of weights alone, do not. What the model is given does, and so does all that is made of it,
until a weight's gradient sums the batch away.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, replace

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.whatif.changes import scratch
from memtrace_analysis.whatif.forms import Form, Shape
from memtrace_analysis.whatif.history import Block, History, Site
from torch_memtrace.schema import CATEGORIES

_STATE = ("parameter", "optimizer_state", "buffer", "workspace")
_PARAMETER, _BUFFER = -CATEGORIES.index("parameter"), -CATEGORIES.index("buffer")
_PRODUCTS = ("aten::mm", "aten::addmm", "aten::_scaled_mm")
_FIRST_USES = 16  # of weights, among which the batch size is looked for
_MOST_UNEXPLAINED = 0.02  # of the peak; the error that a prediction may have


@dataclass(frozen=True)
class Batch:
    size: int
    shape: Shape | None  # of the tensor that shows it
    module: str | None  # which made that
    others: list[int]  # other sizes that the model was given
    history: History  # with each block's degree


def find_batch(history: History, recorded_size: int | None) -> Batch:
    if not history.forms:
        raise MemtraceError(
            "This trace does not show what each tensor was computed from, so what grows with the batch is unknown. "
            "Record the job with TORCH_MEMTRACE=1 and this version's native recorder; two steps are enough."
        )
    flow = _Flow(history)
    entries = flow.entries()
    trained = [form for form in entries if flow.site(form).builds_graph] or entries
    shown = max(trained, key=flow.batch_of, default=None)
    if shown is None and recorded_size is None:
        raise MemtraceError("The trace does not show the batch size. Give it with --recorded-batch-size N.")
    size = recorded_size or flow.batch_of(shown)
    leads = set(map(flow.batch_of, entries))
    is_elsewhere = shown is not None and size != flow.batch_of(shown) and size in (shown.shape or ())
    scaled = flow.with_degrees(size, {size} if is_elsewhere else {size, *leads}, entries)
    others = [] if recorded_size else sorted(leads - {size})
    return Batch(size, shown.shape if shown else None, flow.site(shown).module if shown else None, others, scaled)


def entries_by_step(history: History) -> dict[int, Shape]:
    """The largest shape that the model's first layer gave in each step."""
    entries = set(_Flow(history).entries())
    given = [(block.step, block.form.shape or ()) for block in history.blocks if block.form and block.form in entries]
    return dict(sorted(given, key=lambda entry: math.prod(entry[1])))


def _lead(form: Form | None) -> int:
    return form.shape[0] if form and form.shape else 0


def _outline(shape: Shape) -> Shape:
    """The same for a matrix and its transpose, and for a vector with or without dimensions of 1."""
    long = [size for size in shape if size != 1]
    return tuple(sorted(long if len(long) <= 1 else shape))


class _Flow:
    def __init__(self, history: History) -> None:
        self._history, self._forms = history, history.forms
        self._weights = {block.form.form_id for block in history.blocks if block.form and _is_state(block)}
        self._outlines = {
            _outline(block.form.shape or ()) for block in history.blocks if block.form and block.category == "parameter"
        }
        self._fed: set[int] = set()  # the forms that a forward op reads
        for form in self._forms.values():
            self._outlines.update(_outline(s) for s, source in _inputs(form) if source == _PARAMETER)
            if form.sources and all(source != _BUFFER and self._is_weight(source) for source in form.sources):
                self._weights.add(form.form_id)
            if self.site(form).phase == "forward":
                self._fed.update(form.sources)
        self._degrees: dict[int, int] = {}
        self._size = 1
        self._sizes: set[int] = set()
        self._rows: set[int] = set()  # first dimensions that have the batch folded in

    def site(self, form: Form) -> Site:
        return self._history.sites.get(form.site_id) or Site()

    def entries(self) -> list[Form]:
        """What the first op that combines weights with anything else gives, unless that is a table of positions."""
        uses = [
            form
            for form in self._forms.values()
            if self.site(form).phase == "forward"
            and len(form.shape or ()) > 1
            and len({self._is_weight(source) for source in form.sources}) == 2
        ]
        first = ([form for form in uses if self.site(form).builds_graph] or uses)[:_FIRST_USES]
        shared = [a for a in first if any(_lead(a) == _lead(b) and a.site_id != b.site_id for b in first)]
        return [
            form
            for entry in (shared or first)[:1]
            for form in uses
            if (self.site(form).module, form.op, len(form.shape or ()))
            == (self.site(entry).module, entry.op, len(entry.shape or ()))
        ]

    def batch_of(self, entry: Form | None) -> int:
        """Its first dimension as the input had it, since attention and recurrent layers put the sequence first."""
        shape = entry.shape if entry and entry.shape else ()
        size, form = _lead(entry), entry
        while form and len(shape) > 2:
            if sorted((form.shape or ())[:2]) == sorted(shape[:2]):
                size = _lead(form)
            earlier = (source for source in form.sources if source < form.form_id and not self._is_weight(source))
            form = self._forms.get(next(earlier, 0))
        return size

    def with_degrees(self, size: int, sizes: set[int], entries: list[Form]) -> History:
        self._size, self._sizes = size, sizes
        given = {form.form_id for form in entries}
        by_site: dict[int, int] = defaultdict(int)
        for form in self._forms.values():
            degree = self._degrees[form.form_id] = 1 if form.form_id in given else self._degree(form)
            by_site[form.site_id] = max(by_site[form.site_id], degree)
            if degree and size > 1 and _lead(form) % size == 0:
                self._rows.add(_lead(form))

        blocks: list[Block] = []
        unexplained, threads = [], self._history.gpu_threads
        summed = {form.form_id for form in self._forms.values() if self._sums_the_batch(form)}
        summing = {self._forms[form_id].site_id for form_id in summed}
        for block in self._history.blocks:
            if threads and scratch.is_scratch(block) and block.site.site_id in summing:
                continue
            if threads and block.form and block.form.form_id in summed:
                blocks += scratch.of_sum(block, threads)
            if _is_state(block):
                degree = 0
            elif block.form is not None:
                degree = self._degrees[block.form.form_id]
            elif block.site.site_id in by_site:  # another size than was seen, so not a weight's
                degree = by_site[block.site.site_id]
            else:
                degree = block.site.phase in ("forward", "backward") and block.category != "communication"
                unexplained += [block] * degree
            blocks.append(replace(block, degree=int(degree)) if degree else block)
        share = self._history.with_blocks(unexplained).peak_bytes() / max(self._history.peak_bytes(), 1)
        if share > _MOST_UNEXPLAINED:
            raise MemtraceError(
                f"Tensors as large as {share:.0%} of the peak were made where no op could be seen, as in compiled "
                "code, so whether they grow with the batch is unknown. Record two steps with TORCH_COMPILE_DISABLE=1."
            )
        return self._history.with_blocks(blocks)

    def _sums_the_batch(self, form: Form) -> bool:
        is_sum = form.op == "aten::sum" and not self._degrees[form.form_id]
        return is_sum and any(self._degrees.get(source) for source in form.sources)

    def _is_weight(self, source: int) -> bool:
        return source < 0 or source in self._weights

    def _degree(self, form: Form) -> int:
        if form.form_id in self._weights:
            return 0
        site, shape = self.site(form), form.shape
        degrees = [self._input_degree(form, *entry) for entry in _inputs(form)]
        degree = max(degrees, default=0)
        if not degree:
            return int(self._starts_a_batch(form, site))
        if form.op in _PRODUCTS and len(degrees) > 1:
            return self._product_degree(form, site, degrees[-2:])
        if shape is None:
            return degree
        elements = math.prod(shape)
        if elements < max(min(self._sizes), 2):
            return 0
        batched = [given for given, each in zip(form.inputs, degrees, strict=True) if each == degree]
        if site.phase == "backward" and _outline(shape) in self._outlines and shape not in batched:
            return 0
        if "conv" in form.op and len(shape) == 2:  # without cuDNN, one sample is unfolded at a time
            return 0
        is_reduced = self._size > 1 and all(elements * self._size <= math.prod(given) for given in batched)
        return degree - (is_reduced and (degree == 2 or shape[0] == 1))

    def _product_degree(self, form: Form, site: Site, degrees: list[int]) -> int:
        """Two batched matrices give a score for each pair of samples, or else a sum over the batch."""
        if min(degrees) == 0 or max(degrees) == 2:
            return 1
        (rows, *_), (*_, columns) = (shape or (0,) for shape in form.inputs[-2:])
        is_gradient = site.phase == "backward" and _outline((rows, columns)) in self._outlines
        return 2 if {rows, columns} <= self._sizes | self._rows and not is_gradient else 0

    def _input_degree(self, form: Form, shape: Shape, source: int) -> int:
        """A slice or an expansion of something fixed is a batch if it has the shape of one."""
        made = self._forms.get(source)
        if source == _BUFFER:
            return int(len(shape) > 1 and shape[0] in self._sizes - {1})
        if made is None or made.device != form.device:
            return int(not self._is_weight(source) and self._could_be_batch(form, shape))
        if self._degrees.get(source) or made.shape is None or math.prod(made.shape) == math.prod(shape):
            return self._degrees.get(source, 0)
        return int(source not in self._weights and self._has_batch(shape))

    def _starts_a_batch(self, form: Form, site: Site) -> bool:
        """It was made from nothing, or gathered from samples before the model ran."""
        is_made = not form.inputs or (site.phase == "other" and not any(map(self._is_weight, form.sources)))
        return is_made and site.phase != "optimizer" and self._could_be_batch(form, form.shape or ())

    def _could_be_batch(self, form: Form, shape: Shape) -> bool:
        """Weights pass through copies while they are loaded, and a dimension of theirs can equal the batch size."""
        is_loading = self.site(form).phase == "other" and form.form_id not in self._fed
        return self._has_batch(shape) and not (is_loading and _outline(shape) in self._outlines)

    def _has_batch(self, shape: Shape) -> bool:
        first = set(shape[: 2 if len(shape) > 2 else 1])
        return bool(first & self._sizes) or (len(shape) > 1 and shape[0] in self._rows)


def _inputs(form: Form) -> list[tuple[Shape, int]]:
    return list(zip(form.inputs, form.sources, strict=True))


def _is_state(block: Block) -> bool:
    return block.category in _STATE or (block.category == "gradient" and block.owner is not None)
