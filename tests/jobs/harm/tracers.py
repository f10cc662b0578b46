"""Prints what each kind of tracer, mode and subclass sees of a model's first call and of an optimizer's step."""

import hashlib
import io
import warnings

import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

seen = []


def new_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 16), nn.LayerNorm(16), nn.Linear(16, 2))


def train(model):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    model(torch.ones(4, 8)).sum().backward()
    optimizer.step()


class Functions(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        seen.append(function.__name__)
        return function(*args, **kwargs or {})


class Operators(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        seen.append(str(function))
        return function(*args, **kwargs or {})


class Watchful(nn.Parameter):
    def __getattribute__(self, name):
        seen.append(name)
        return super().__getattribute__(name)


class Wrapper(torch.Tensor):
    """Even its sizes are asked of its Python."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        wrapper = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dispatch_sizes_strides_policy="sizes")
        wrapper.inner = inner
        return wrapper

    def __getattr__(self, name):
        seen.append(name)
        raise AttributeError(name)

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        seen.append(str(function))
        return function(*tree_map_only(Wrapper, lambda wrapper: wrapper.inner, args), **kwargs or {})


class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self._parameters["weight"] = Wrapper(torch.ones(8))

    def __getattribute__(self, name):
        seen.append(name)
        return super().__getattribute__(name)

    def forward(self, batch):
        return batch * self.weight


def modes():
    for mode in (Functions(), Operators()):
        model = new_model()
        with mode:
            train(model)


def subclasses():
    model = new_model()
    model[0].weight = Watchful(model[0].weight.data)
    train(model)
    Scale()(torch.ones(8))


def functorch():
    model = new_model()
    weights = {name: parameter.detach().expand(3, *parameter.shape) for name, parameter in model.named_parameters()}
    loss = torch.func.grad(lambda each: torch.func.functional_call(model, each, (torch.ones(4, 8),)).square().sum())
    seen.append(make_fx(torch.vmap(loss))(weights).code)


def torchscript():
    seen.append(torch.jit.trace(new_model(), torch.ones(4, 8)).inlined_graph.str())
    seen.append(torch.jit.script(new_model())(torch.ones(4, 8)).tolist())


def export():
    program = torch.export.export(new_model(), (torch.ones(4, 8),), dynamic_shapes=({0: torch.export.Dim("n")},))
    seen.extend([program.graph_module.code, program.range_constraints])


def onnx():
    file = io.BytesIO()
    torch.onnx.export(new_model(), (torch.ones(4, 8),), file, dynamo=False)
    seen.append(file.getvalue())


for onlooker in (modes, subclasses, functorch, torchscript, export, onnx):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        onlooker()
    print(onlooker.__name__, len(seen), len(caught), hashlib.sha256(repr(seen).encode()).hexdigest())
    seen.clear()
