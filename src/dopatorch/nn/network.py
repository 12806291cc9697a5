"""Neural networks: an ordinary torch module, of which each learner has its own copy."""

import copy
from collections.abc import Callable, Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from dopatorch.core import Count, Part, Stream, state, weights
from dopatorch.core.population import precision
from dopatorch.errors import BadValue, SettingError
from dopatorch.nn.features import Code, Features, Sparse, blocks
from dopatorch.nn.values import Approximator
from dopatorch.rules.gradient import Gradient

Maker = Callable[[int, int], nn.Module]
"""Makes a module from its numbers of inputs and outputs. A class can be one."""


class Network(Approximator):
    """A module written for one learner, from (batch, inputs) to (batch, outputs).

    It runs in evaluation mode. Its buffers and frozen parameters are not learnt.

    Args:
        module: a class or a function, which is called as `module(inputs, outputs)` under each learner's
            seed. Or a finished module, whose layers each learner redraws with their `reset_parameters()`.
        pretrained: every learner starts from the weights that a finished module has.
    """

    def __init__(self, module: nn.Module | Maker, pretrained: bool = False) -> None:
        super().__init__()
        if isinstance(module, Part):
            raise BadValue(
                "module", f"={type(module).__name__} is not valid: it must be a plain torch module"
            )
        # A tuple hides a module's tensors from the population. Their values tell two grid points apart.
        self.source = module, module.state_dict() if isinstance(module, nn.Module) else None
        self.pretrained, self.random = pretrained, Stream()

    def _draw(self, seed: int) -> nn.Module:
        source = self.source[0]
        with torch.random.fork_rng(devices=[]), precision(torch.float32):  # float64 runs start alike
            torch.default_generator.manual_seed(seed)
            if not isinstance(source, nn.Module):
                return source(self.inputs, self.outputs)
            module = copy.deepcopy(source).cpu()
            for layer in [] if self.pretrained else reversed(list(module.modules())):  # the outermost wins
                getattr(layer, "reset_parameters", lambda: None)()
            return module

    def build(self, features: Features, outputs: int) -> None:
        self.inputs, self.outputs = features.size, outputs
        module = self._draw(0).to(torch.get_default_dtype()).eval()
        self._check(module)
        self.shapes = {name: x.shape for name, x in module.named_parameters() if x.requires_grad}
        self.fixed = [name for name in _tensors(module) if name not in self.shapes]
        self.weight = weights(self._flat(module))
        for k, name in enumerate(self.fixed):
            setattr(self, f"fixed_{k}", state(_tensors(module)[name], finite=False))
        self.skeleton = (module,)

    def _check(self, module: nn.Module) -> None:
        needed = f"{type(module).__name__} must map (batch, {self.inputs}) to (batch, {self.outputs}) here"
        try:
            result = module(torch.zeros(2, self.inputs))
        except RuntimeError as error:
            raise SettingError(f"{needed}: {str(error).splitlines()[0]}") from None
        shape = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
        if shape != (2, self.outputs) and (shape, self.outputs) != ((2,), 1):
            raise SettingError(f"{needed}, but for a batch of 2 it gave {shape}")

    def _flat(self, module: nn.Module) -> Tensor:
        learnt = [module.get_parameter(name).detach().flatten() for name in self.shapes]
        return torch.cat([torch.zeros(0), *learnt])

    def _fixed(self) -> dict[str, Tensor]:
        return {name: getattr(self, f"fixed_{k}") for k, name in enumerate(self.fixed)}

    def initialise(self) -> None:
        for learner, seed in enumerate(self.random.counter.tolist()):
            module = self._draw(0 if self.pretrained else seed)
            self.weight[learner] = self._flat(module)
            for name, values in self._fixed().items():
                values[learner] = _tensors(module)[name].detach()

    def _named(self, weight: Tensor) -> dict[str, Tensor]:
        pieces = weight.split([shape.numel() for shape in self.shapes.values()]) if self.shapes else ()
        return {name: piece.view(shape) for (name, shape), piece in zip(self.shapes.items(), pieces)}

    def _one(self, weight: Tensor, fixed: dict[str, Tensor], inputs: Tensor) -> Tensor:
        outputs = functional_call(self.skeleton[0], self._named(weight) | fixed, inputs)
        return outputs.reshape(len(inputs), self.outputs)

    def batch(self, inputs: Tensor, weight: Tensor | None = None) -> Tensor:
        """(learners, batch, inputs) to (learners, batch, outputs), with its own weights or with others."""
        return vmap(self._one)(self.weight if weight is None else weight, self._fixed(), inputs)

    def batch_gradient(self, inputs: Tensor, direction: Tensor) -> Gradient:
        """∂(direction · outputs)/∂weight summed over a batch, for a direction (learners, batch, outputs)."""

        def projected(weight: Tensor, fixed: dict[str, Tensor], x: Tensor, along: Tensor) -> Tensor:
            return (self._one(weight, fixed, x) * along).sum()

        return Gradient.dense(vmap(grad(projected))(self.weight, self._fixed(), inputs, direction))

    def _batch_of_one(self, code: Code) -> Tensor:
        if isinstance(code, Sparse):
            code = blocks(code).add_to(code.values.new_zeros(len(code.values), self.inputs))
        return code[:, None].clone()  # a module may change its input in place

    def forward(self, code: Code) -> Tensor:
        return self.batch(self._batch_of_one(code))[:, 0]

    def gradient(self, code: Code, direction: Tensor) -> Gradient:
        return self.batch_gradient(self._batch_of_one(code), direction[:, None])

    def export(self, learner: int = 0) -> nn.Module:
        """One learner's network as an ordinary module."""
        module = copy.deepcopy(self.skeleton[0])
        values = self._named(self.weight[learner]) | {name: x[learner] for name, x in self._fixed().items()}
        for name, tensor in _tensors(module).items():
            tensor.detach().copy_(values[name])
        return module


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())


ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "sigmoid": nn.Sigmoid}


class MLP(Network):
    """A multilayer perceptron, initialised as torch does it.

    Args:
        hidden: the number of units in each hidden layer.
        zero_output: the last layer starts at 0, so that the first values are 0 and the first policy is even.
    """

    def __init__(
        self,
        hidden: Sequence[Count] = (32,),
        activation: Literal["tanh", "relu", "sigmoid"] = "tanh",
        zero_output: bool = False,
    ) -> None:
        def make(inputs: int, outputs: int) -> nn.Module:
            sizes, layers = [inputs, *hidden], nn.Sequential()
            for before, after in zip(sizes, sizes[1:]):
                layers.extend([nn.Linear(before, after), ACTIVATIONS[activation]()])
            layers.append(nn.Linear(sizes[-1], outputs))
            for parameter in layers[-1].parameters() if zero_output else ():
                nn.init.zeros_(parameter)
            return layers

        super().__init__(make)
