"""Read the op, the phase and the Python stack from a snapshot's frames, which may mix C++ and Python."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from memtrace_analysis.importers import values
from memtrace_analysis.importers.limits import MAX_STACK_DEPTH
from memtrace_analysis.importers.sites import Site, Sites

_OPERATOR = re.compile(r"at::_ops::(\w+)::call\b")
# The C++ name joins an operator and its overload with "_". Overloads are capitalised, or one of these.
_OVERLOAD = re.compile(
    r"(?<=.)_(?:[A-Z]\w*|(?:dim|int|self|dtype|start|low|correction|n_scalar|x_scalar|periodic)(?:_\w+)?|out|vec"
    r"|memory_format|generator|grad_input|dims|other|padding|stable|tensor_lr|src|value|(?<=^to_)device)$"
)
_BACKWARD_NODE = re.compile(r"torch::autograd::(?:generated::)?(\w*Backward\w*|AccumulateGrad|CopySlices)::apply\(")
# The phase or category that a frame is a sign of, by "file:function" for Python and by symbol for C++.
_SIGNS = {
    "backward": r"torch::autograd::Engine::"
    r"|torch/autograd/(__init__|graph)\.py:(backward|grad|_engine_run_backward)$",
    "zero_grad": r"torch/(optim/optimizer|nn/modules/module)\.py:zero_grad$",
    "optimizer": r"torch/optim/(?!lr_scheduler|swa_utils)\w+\.py:(wrapper|_use_grad|step)$",
    "forward": r"torch/nn/modules/module\.py:_call_impl$",
    "optimizer_state": r"torch/optim/\w+\.py:_init_group$",
    "gradient": r"torch::autograd::AccumulateGrad::",
    "workspace": r"at::cuda::(getNew\w*Workspace|getCurrentCUDABlasHandle|setWorkspaceForHandle)",
    "communication": r"c10d::Reducer::initialize_buckets",
}
_SIGN = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _SIGNS.items()))
_PHASES = ("backward", "zero_grad", "optimizer", "forward")  # the first that applies
_CATEGORIES = ("workspace", "communication", "optimizer_state", "gradient")


class _Frame(NamedTuple):
    python: tuple[str, int, str] | None = None
    op: str | None = None
    backward_node: str | None = None
    sign: str | None = None  # a key of _SIGNS


class Stack(NamedTuple):
    site: Site  # its phase can be zero_grad, which matters for a free
    category: str | None


def operator_name(symbol: str) -> str:
    return "aten::" + _OVERLOAD.sub("", symbol)


class Stacks:
    """Entries share frames and lists of frames, so the caches go by identity; the snapshot keeps them alive."""

    def __init__(self, sites: Sites) -> None:
        self.sites = sites
        self._frames: dict[int, _Frame] = {}
        self._by_list: dict[int, Stack] = {}
        self._by_members: dict[tuple[int, ...], Stack] = {}

    def read(self, frames: Any) -> Stack:
        if not isinstance(frames, list):
            frames = ()
        stack = self._by_list.get(id(frames))
        if stack is None:
            members = tuple(map(id, frames))
            stack = self._by_members.get(members) or self._by_members.setdefault(members, self._summarise(frames))
            self._by_list[id(frames)] = stack
        return stack

    def _summarise(self, raw_frames: Any) -> Stack:
        known = self._frames
        frames = [known.get(id(raw)) or known.setdefault(id(raw), _read_frame(raw)) for raw in raw_frames]
        python = tuple(frame.python for frame in frames if frame.python)[:MAX_STACK_DEPTH]
        signs = {frame.sign for frame in frames}
        phase = next((phase for phase in _PHASES if phase in signs), "other" if python else None)
        if phase == "optimizer" and "forward" in signs:
            phase = "forward"  # a closure that the optimizer calls, as Lightning and LBFGS do
        op = next((frame.op for frame in reversed(frames) if frame.op), None)
        node = next((frame.backward_node for frame in frames if frame.backward_node), None)
        site = Site(tuple(self.sites.frame_id(*frame) for frame in python), op, phase, backward_node=node)
        return Stack(site, next((category for category in _CATEGORIES if category in signs), None))


def _read_frame(raw: Any) -> _Frame:
    frame = values.mapping(raw)
    file, name = values.path(frame.get("filename")), values.text(frame.get("name"))
    line = values.optional_count(frame.get("line")) or 0
    if file.endswith((".py", ".ipynb")) or file.startswith("<"):
        sign = _SIGN.search(file.replace("\\", "/") + ":" + name)
        return _Frame(python=(file, line, name), sign=sign.lastgroup if sign else None)
    if line and re.fullmatch(r"[^.?]+", re.split(r"[/\\]", file)[-1]) and re.fullmatch(r"<?\w+>?", name):
        return _Frame(python=(file, line, name))  # a script with no extension
    if re.fullmatch(r"(?:aten|c10d)::\w+", name):  # as `memtrace export` writes an op
        return _Frame(op=name)
    if operator := _OPERATOR.match(name):
        return _Frame(op=operator_name(operator[1]))
    node, sign = _BACKWARD_NODE.match(name), _SIGN.match(name)
    return _Frame(backward_node=node[1] if node else None, sign=sign.lastgroup if sign else None)
