"""Follow a profile's nested ranges, to tell the op, stack, module and phase of a thread at any time."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import NamedTuple

from memtrace_analysis.importers import values
from memtrace_analysis.importers.limits import MAX_STACK_DEPTH
from memtrace_analysis.importers.profiler.collectives import collective_op
from memtrace_analysis.importers.profiler.events import TraceEvent, frame_in
from memtrace_analysis.importers.sites import Site, Sites

_OPERATOR = re.compile(r"\w+::\w+")
_BACKWARD = re.compile(r"autograd::engine::evaluate_function: (.+)|(\w+Backward\d*|torch::autograd::AccumulateGrad)")
_MODULE = "nn.Module: "
_BOOKKEEPING = ("ProfilerStep#", "Optimizer.", "nccl:", "gloo:", "enumerate(DataLoader)", "DistributedDataParallel.")


class _Scope(NamedTuple):
    """What the open ranges of one kind say, up to and including the one that ends at end_ns."""

    end_ns: int
    site: Site
    origin: Site | None = None  # the forward op of the backward node that is running
    depth: int = 0  # of modules


_NOTHING = _Scope(0, Site())


class Scopes:
    """Python calls, ops and annotations each nest, but not within one another: a `with` outlives its __enter__."""

    def __init__(self, sites: Sites) -> None:
        self._sites = sites
        self._open: defaultdict[tuple[int, str], list[_Scope]] = defaultdict(list)
        self._forward: dict[int, Site] = {}  # by autograd sequence number
        self._frames: dict[str, int | None] = {}

    def enter(self, event: TraceEvent) -> None:
        if event.category == "python_function":
            kind, derive = "python", self._python
        elif event.category == "user_annotation" or event.name.startswith(_BOOKKEEPING):
            kind, derive = "annotation", self._annotation
        else:
            kind, derive = "op", self._op
        # A range's parent must outlast it, and must not be an earlier range that ends just as this one starts.
        parent = self._innermost(event.thread, kind, max(event.end_ns, event.ts_ns + 1))
        self._open[event.thread, kind].append(derive(event, parent)._replace(end_ns=event.end_ns))
        number = values.optional_count(event.arguments.get("Sequence number"), 1 << 62)
        if kind == "op" and number is not None and (site := self.site(event)).phase != "backward":
            self._forward[number] = site  # ops share a number until one makes a node, so that is the last of them

    def site(self, event: TraceEvent) -> Site:
        """Where the event's thread was. The phase can be zero_grad."""
        python, op, annotation = (self._innermost(event.thread, k, event.ts_ns) for k in ("python", "op", "annotation"))
        own = python.site._replace(stack=python.site.stack or op.site.stack, region=annotation.site.region)
        if op.site.phase == "backward":
            phase: str | None = "backward"
        elif python.site.module:
            phase = "forward"
        else:
            phase = annotation.site.phase or op.site.phase or ("other" if python.site.stack else None)
        code = op.origin or own
        return op.site._replace(
            stack=code.stack, module=code.module, module_class=code.module_class, region=code.region, phase=phase
        )

    def _innermost(self, thread: int, kind: str, lasting_until_ns: int) -> _Scope:
        scopes = self._open[thread, kind]
        while scopes and scopes[-1].end_ns < lasting_until_ns:
            scopes.pop()
        return scopes[-1] if scopes else _NOTHING

    def _frame_id(self, name: str) -> int | None:
        if name not in self._frames:
            frame = frame_in(name)
            self._frames[name] = self._sites.frame_id(*frame) if frame else None
        return self._frames[name]

    def _python(self, event: TraceEvent, parent: _Scope) -> _Scope:
        site = parent.site
        if event.name.startswith(_MODULE):
            instance = event.name.removeprefix(_MODULE)
            module_class = instance.rpartition("_")[0] or instance
            path = (module_class, instance, values.text(f"{site.module}.{instance}"))[min(parent.depth, 2)]
            return parent._replace(site=site._replace(module=path, module_class=module_class), depth=parent.depth + 1)
        if (frame_id := self._frame_id(event.name)) is None:
            return parent
        return parent._replace(site=site._replace(stack=(frame_id, *site.stack[: MAX_STACK_DEPTH - 1])))

    def _annotation(self, event: TraceEvent, parent: _Scope) -> _Scope:
        site = parent.site
        if event.name.startswith("Optimizer.step#"):
            site = site._replace(phase="optimizer")
        elif event.name.startswith("Optimizer.zero_grad#"):
            site = site._replace(phase="zero_grad")
        elif event.name == "DistributedDataParallel.forward":
            site = site._replace(phase="forward")
        elif not event.name.startswith(_BOOKKEEPING):
            site = site._replace(region=values.text("/".join(filter(None, (site.region, event.name)))))
        return parent._replace(site=site)

    def _op(self, event: TraceEvent, parent: _Scope) -> _Scope:
        site = parent.site
        if (node := _BACKWARD.fullmatch(event.name)) and (node[1] or site.phase != "backward"):
            number = values.optional_count(event.arguments.get("Sequence number"), 1 << 62)
            name = (node[1] or node[2]).removeprefix("torch::autograd::")
            origin = None if number is None else self._forward.get(number)
            return _Scope(0, Site(phase="backward", backward_node=name), origin)
        if site.op is None and _OPERATOR.fullmatch(event.name):
            recorded = values.optional_count(event.arguments.get("Sequence number"), 1 << 62) is not None
            # Before Python calls were events of their own, each op listed its stack, innermost first.
            given = event.arguments.get("Call stack")
            listed = given.split(";", MAX_STACK_DEPTH)[:MAX_STACK_DEPTH] if isinstance(given, str) else []
            stack = tuple(filter(None, map(self._frame_id, listed)))
            site = site._replace(op=event.name, stack=stack, phase=site.phase or ("forward" if recorded else None))
        if collective := collective_op(event.name):
            site = site._replace(collective=collective)
        return parent._replace(site=site)
