"""Neural networks: an ordinary torch module, of which each learner has its own copy."""

import copy
import inspect
from collections.abc import Callable, Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from dopatorch.core import Count, Gradient, Part, Space, Stream, Transition, state, weights
from dopatorch.core.description import python_attributes
from dopatorch.core.generators import Generators
from dopatorch.core.origin import is_all_shipped
from dopatorch.core.population import precision
from dopatorch.errors import BadValue, SettingError
from dopatorch.nn.features import Encoding, Features, dense
from dopatorch.nn.raw import Raw
from dopatorch.nn.values import Approximator, OptimiserSetting

Source = nn.Module | Callable[..., nn.Module]


class Network(Approximator):
    """A module written for one learner, from (batch, inputs) to (batch, outputs).

    It runs in evaluation mode. Its buffers and frozen parameters are not learnt. `weight` holds the others
    end to end, each matrix along its longer side; `export` gives them back in their own shapes.

    Args:
        module: a class or a function, which is called under each learner's seed. Its required arguments get
            the number of inputs, then that of outputs. Or a finished module, whose layers each learner
            redraws with their `reset_parameters()`.
        optimiser: `sgd`, `adam` or an `Optimiser`. It takes the agent's learning rate.
        pretrained: every learner starts from the same weights, those that the module has.
    """

    def __init__(self, module: Source, optimiser: OptimiserSetting = "sgd", pretrained: bool = False) -> None:
        super().__init__(optimiser)
        if isinstance(module, Part):
            raise BadValue("module", f"={type(module).__name__} is not valid: it must be a plain module")
        module = getattr(module, "made_by", module)  # a config can make it again, for each learner
        # A tuple hides a module's tensors from the population. Their values tell two grid points apart.
        self.source = module, module.state_dict() if isinstance(module, nn.Module) else None
        self.pretrained = pretrained
        self.random = Stream()

    def _draw(self, seed: int) -> nn.Module:
        source = self.source[0]
        with Generators(seed).in_use(), precision(torch.float32):  # float64 runs start alike
            torch.default_generator.manual_seed(seed)
            if isinstance(source, nn.Module):
                return copy.deepcopy(source).cpu() if self.pretrained else _redrawn(source)
            return _made(source, self.sizes)

    def build(self, features: Features, outputs: int) -> None:
        """With 0 `outputs`, the module decides how many there are."""
        self.inputs = features.size
        self.sizes = [features.size, outputs] if outputs else [features.size]
        module = self._draw(0).to(torch.get_default_dtype()).eval()
        if not self.pretrained and not is_all_shipped(module):
            _require_random_only_in_tensors(self._draw(0), self._draw(1))
        self.outputs = _count_outputs(module, self.inputs, outputs)
        self.shapes = {name: x.shape for name, x in module.named_parameters() if x.requires_grad}
        self.fixed = [name for name in _tensors(module) if name not in self.shapes]
        self.weight = weights(self._flat(module))
        for k, name in enumerate(self.fixed):
            setattr(self, f"fixed_{k}", state(_tensors(module)[name], finite=False))
        self.skeleton = (module,)
        self.optimiser.build(self.weight)

    def _flat(self, module: nn.Module) -> Tensor:
        learnt = [_long_rows(module.get_parameter(name).detach()).flatten() for name in self.shapes]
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
        return {name: _shaped(piece, shape) for (name, shape), piece in zip(self.shapes.items(), pieces)}

    def _one(self, weight: Tensor, fixed: dict[str, Tensor], inputs: Tensor) -> Tensor:
        # The clone is for a module that changes its input in place.
        outputs = functional_call(self.skeleton[0], self._named(weight) | fixed, inputs.clone())
        return outputs.reshape(len(inputs), self.outputs)

    def batch(self, inputs: Tensor, weight: Tensor | None = None) -> Tensor:
        """Returns (learners, batch, outputs) for (learners, batch, inputs), by its own weights or others."""
        return vmap(self._one)(self.weight if weight is None else weight, self._fixed(), inputs)

    def batch_gradient(self, inputs: Tensor, direction: Tensor) -> Gradient:
        """Returns ∂(direction · outputs)/∂weight summed over a batch; both are (learners, batch, outputs)."""

        def projected(weight: Tensor, fixed: dict[str, Tensor], x: Tensor, along: Tensor) -> Tensor:
            return (self._one(weight, fixed, x) * along).sum()

        return Gradient.dense(vmap(grad(projected))(self.weight, self._fixed(), inputs, direction))

    def forward(self, code: Encoding) -> Tensor:
        return self.batch(dense(code, self.inputs)[:, None])[:, 0]

    def gradient(self, code: Encoding, direction: Tensor) -> Gradient:
        return self.batch_gradient(dense(code, self.inputs)[:, None], direction[:, None])

    def export(self, learner: int = 0) -> nn.Module:
        """Returns one learner's network as an ordinary module."""
        module = copy.deepcopy(self.skeleton[0])
        values = self._named(self.weight[learner]) | {name: x[learner] for name, x in self._fixed().items()}
        for name, tensor in _tensors(module).items():
            tensor.detach().copy_(values[name])
        return module


def _is_tall(shape: torch.Size) -> bool:
    """Such a matrix is stored transposed, so that vector instructions run along its longer side."""
    return len(shape) == 2 and shape[0] > shape[1]


def _long_rows(x: Tensor) -> Tensor:
    return x.T if _is_tall(x.shape) else x


def _shaped(flat: Tensor, shape: torch.Size) -> Tensor:
    return flat.view(shape[::-1]).T.contiguous() if _is_tall(shape) else flat.view(shape)


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())


def required_arguments(maker: Callable) -> list[str]:
    """Returns the names of the arguments that have no default."""
    arguments = inspect.signature(maker).parameters.values()
    return [x.name for x in arguments if x.default is x.empty and "VAR_" not in x.kind.name]


def _made(maker: Callable[..., nn.Module], sizes: list[int]) -> nn.Module:
    required = required_arguments(maker)
    if len(required) > len(sizes):
        raise SettingError(f"the network's argument '{required[len(sizes)]}' has no value")
    module = maker(**dict(zip(required, sizes)))
    if not isinstance(module, nn.Module):
        raise SettingError(f"the network's maker gave a {type(module).__name__}, not a torch module")
    for layer in module.modules():  # once trained and exported, it is no longer what its config makes
        vars(layer).pop("made_by", None)
    return module


def _redrawn(source: nn.Module) -> nn.Module:
    module = copy.deepcopy(source).cpu()
    for parameter in module.parameters():
        if (parameter != parameter.flatten()[:1]).any():  # a constant is a fine start for all
            parameter.detach().fill_(torch.nan)
    for layer in reversed(list(module.modules())):  # so that the outermost has the last word
        if hasattr(layer, "reset_parameters"):
            layer.reset_parameters()  # type: ignore[operator]
    for (name, new), old in zip(_tensors(module).items(), _tensors(source).values()):
        if not old.requires_grad:
            new.copy_(old)
        elif new.isnan().any():
            raise SettingError(
                f"no reset_parameters() redraws {type(module).__name__}.{name} for each learner; "
                "pass the class in place of the module, or Network(module, pretrained=True)"
            )
    return module


def _require_random_only_in_tensors(module: nn.Module, other: nn.Module) -> None:
    """All learners run through one module, and only its parameters and buffers are their own."""
    first = python_attributes(module)
    second = python_attributes(other)
    if differing := [name for name in first if first[name] != second.get(name)]:
        raise SettingError(
            f"{type(module).__name__}.{differing[0]} is drawn at random, but is neither a parameter nor a "
            "buffer, so all learners would share one draw; keep it with register_buffer()"
        )


def _count_outputs(module: nn.Module, inputs: int, wanted: int) -> int:
    needed = f"{type(module).__name__} must map (batch, {inputs}) to (batch, {wanted or 'features'}) here"
    try:
        result = module(torch.zeros(2, inputs))
    except RuntimeError as error:
        raise SettingError(f"{needed}: {str(error).splitlines()[0]}") from None
    shape = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
    count = result.numel() // 2 if isinstance(result, Tensor) else 0
    if shape not in ((2,), (2, count)) or count != (wanted or count):
        raise SettingError(f"{needed}, but for a batch of 2 it gave {shape}")
    return count


ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "sigmoid": nn.Sigmoid}


class MLP(Network):
    """A multilayer perceptron, initialised as torch does it.

    Args:
        hidden: the number of units in each hidden layer.
        activation: that of the hidden units.
        zero_output: the last layer starts at 0, so that the first values are 0 and the first policy is even.
        optimiser: `sgd`, `adam` or an `Optimiser`. It takes the agent's learning rate.
    """

    def __init__(
        self,
        hidden: Sequence[Count] = (32,),
        activation: Literal["tanh", "relu", "sigmoid"] = "tanh",
        zero_output: bool = False,
        optimiser: OptimiserSetting = "sgd",
    ) -> None:
        def make(inputs: int, outputs: int) -> nn.Module:
            sizes = [inputs, *hidden]
            layers = nn.Sequential()
            for before, after in zip(sizes, sizes[1:]):
                layers.extend([nn.Linear(before, after), ACTIVATIONS[activation]()])
            return layers.append(nn.Linear(sizes[-1], outputs))

        super().__init__(make, optimiser)
        self.zero_output = zero_output

    def initialise(self) -> None:
        """Uniform within ±1/√inputs, for all learners at once."""
        layers = [x for x in self.skeleton[0].modules() if isinstance(x, nn.Linear)]
        bounds = [0.0 if self.zero_output and x is layers[-1] else x.in_features**-0.5 for x in layers]
        counts = [x.weight.numel() + x.bias.numel() for x in layers]
        bound = torch.tensor(bounds, dtype=torch.float32).repeat_interleave(torch.tensor(counts))
        self.weight.copy_(bound * (2 * self.random.uniform(len(bound)).float() - 1))


class NetworkFeatures(Features):
    """The outputs of a module as features. It learns nothing: the value function on top of it does.

    Args:
        module: as for `Network`, except that a finished module is used as it is.
        inputs: what the module takes, by default the observations themselves.
    """

    graded = True
    signed = True

    def __init__(self, module: Source, inputs: Features | None = None) -> None:
        super().__init__()
        finished = isinstance(getattr(module, "made_by", module), nn.Module)
        self.inputs = inputs or Raw()
        self.network = Network(module, pretrained=finished)
        self.remembers = self.inputs.remembers

    def build(self, space: Space) -> None:
        self.inputs.build(space)
        self.network.build(self.inputs, 0)
        self.size = self.network.outputs

    def begin_episode(self) -> None:
        self.inputs.begin_episode()

    def observe(self, transition: Transition) -> None:
        self.inputs.observe(transition)

    def forward(self, state: Tensor) -> Tensor:
        return self.network(self.inputs(state))

    def expected(self, state: Tensor) -> Tensor:
        return self.network(self.inputs.expected(state))
