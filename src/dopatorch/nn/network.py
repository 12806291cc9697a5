"""Neural networks: an ordinary torch module, of which each learner has its own copy."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from dopatorch.core import Count, Gradient, Part, Stream, state, weights
from dopatorch.core.generators import Generators
from dopatorch.core.mapping import vmapped
from dopatorch.core.origin import is_all_shipped
from dopatorch.core.population import precision
from dopatorch.errors import BadValue, SettingError
from dopatorch.nn.features import Encoding, Features, dense
from dopatorch.nn.modules import (
    Source,
    duplicate,
    is_lazy,
    is_of_first_release,
    learnt_of,
    made,
    redrawn,
    require_plain_parameters,
    tensors_of,
)
from dopatorch.nn.noise import key_for
from dopatorch.nn.recording import examine, require_random_only_in_tensors, tape_of
from dopatorch.nn.tape import Played, Tape, play, pull_back
from dopatorch.nn.values import Approximator, OptimiserSetting

Fixed = dict[str, Any]
"""What a network reads besides its weights: buffers, frozen parameters and the state of its noise."""
Pieces = dict[int, Tensor]
"""Parts of a flat gradient, by where they start."""
COUNTER = ".counter"
TORSO = ".torso"


class Network(Approximator):
    """A module written for one learner, from (batch, inputs) to (batch, outputs).

    Its buffers and frozen parameters are not learnt. `weight` holds the others end to end, each matrix
    along its longer side; `export` gives them back in their own shapes.

    Args:
        module: a finished module, whose weights every learner starts from. Or a class or a function, which
            is called under each learner's seed. Its required arguments get the number of inputs, then that
            of outputs.
        optimiser: `sgd`, `adam` or an `Optimiser`. It takes the agent's learning rate.
        pretrained: if false, each learner redraws a finished module's layers with their
            `reset_parameters()`. If true, all start from the same call of a class or a function.
        eval_mode: call the module's `eval()`, which turns dropout off. Otherwise it keeps its own mode.
    """

    torso: "Network | None"
    """The trainable features that come before this module, if there are any."""

    def __init__(
        self,
        module: Source,
        optimiser: OptimiserSetting = "sgd",
        pretrained: bool | None = None,
        eval_mode: bool = False,
    ) -> None:
        super().__init__(optimiser)
        if isinstance(module, Part):
            raise BadValue("module", f"={type(module).__name__} is not valid: it must be a plain module")
        self.eval_mode = eval_mode or is_of_first_release(module)
        module = getattr(module, "made_by", module)  # a config can make it again, for each learner
        finished = isinstance(module, nn.Module)
        if isinstance(module, nn.Module) and is_lazy(module):
            raise SettingError(
                f"{type(module).__name__} is lazy, and has no weights yet; pass a function that makes it"
            )
        self.source = (module,)  # a tuple hides a module's tensors from the population
        self.pretrained = finished if pretrained is None else pretrained
        self.uncopied: tuple = (module,)
        self.random = Stream()

    def _draw(self, seed: int) -> nn.Module:
        """The result may be the user's own module, or hold some of it."""
        source = self.source[0]
        with Generators(seed).in_use(), precision(torch.float32):  # float64 runs start alike
            torch.default_generator.manual_seed(seed)
            if isinstance(source, nn.Module):
                return source if self.pretrained else redrawn(source)
            module = made(source, self.sizes)
            if is_lazy(module):
                self._first_call(module)
            return module

    def _first_call(self, module: nn.Module) -> None:
        module(torch.zeros(2, self.sizes[0]))

    def build(self, features: Features, outputs: int) -> None:
        """With 0 `outputs`, the module decides how many there are."""
        self.torso = features.torso
        width = self.torso.outputs if self.torso else features.size
        self.sizes = [width, outputs] if outputs else [width]
        drawn = self._draw(0)
        original = self.source[0] if isinstance(self.source[0], nn.Module) else drawn
        require_plain_parameters(original)
        module = duplicate(drawn).to("cpu", torch.get_default_dtype())
        if self.eval_mode:
            module.eval()
        if not self.pretrained and drawn is original and not is_all_shipped(module):
            require_random_only_in_tensors(self._draw(0), self._draw(1))
        self.skeleton = (module,)
        self.origins = tuple(learnt_of(original).values())  # two networks that share one are tied
        self.uncopied += (module, self.origins)
        self.inputs = features.size
        self.noisy = self._examined(module).noisy
        self.shapes = {name: x.shape for name, x in learnt_of(module).items()}
        self.fixed = [name for name in tensors_of(module) if name not in self.shapes]
        for k, name in enumerate(self.fixed):
            setattr(self, f"fixed_{k}", state(tensors_of(module)[name], finite=False))
        self.starts: list[int] = []
        join(self)

    def _examined(self, module: nn.Module) -> Tape:
        """Find out how many outputs there are."""
        example = torch.zeros(1, self.sizes[0])
        self.outputs = _count_outputs(duplicate(module), *self.sizes)
        if type(self) is not MLP:
            examine(module, self._run, example)
        return tape_of(module, self._run, example)

    def _run(self, module: nn.Module, inputs: Tensor) -> Tensor:
        return module(inputs).reshape(len(inputs), self.outputs)

    def fixed_tensors(self) -> Fixed:
        """Returns what `function` needs besides the weights. Each tensor is (learners, …)."""
        fixed: Fixed = {name: getattr(self, f"fixed_{k}") for k, name in enumerate(self.fixed)}
        fixed[COUNTER] = self.random.counter
        return fixed | {TORSO: self.torso.fixed_tensors()} if self.torso else fixed

    def initialise(self) -> None:
        if self.pretrained:
            return
        for learner, seed in enumerate(self.random.counter.tolist()):
            drawn = tensors_of(self._draw(seed))
            for name, x in self._views(self.weight[learner]).items():
                x.copy_(drawn[name].detach())
            for k, name in enumerate(self.fixed):
                getattr(self, f"fixed_{k}")[learner] = drawn[name].detach()

    def _views(self, weight: Tensor) -> dict[str, Tensor]:
        """One learner's parameters in their own shapes."""
        ends = [start + shape.numel() for start, shape in zip(self.starts, self.shapes.values())]
        cuts = sorted({0, *self.starts, *ends, len(weight)})
        # Autograd takes one split back with one concatenation, and each slice with a whole vector of zeros.
        pieces = dict(zip(cuts, weight.split([b - a for a, b in zip(cuts, cuts[1:])] or [0])))
        places = zip(self.shapes.items(), self.starts)
        return {name: _shaped(pieces[start], shape) for (name, shape), start in places}

    def _given(self, tape: Tape, weight: Tensor, fixed: Fixed, inputs: Tensor) -> list[Tensor]:
        key = key_for(fixed[COUNTER], inputs) if self.noisy else fixed[COUNTER]
        given = [inputs, key, *self._views(weight).values(), *(fixed[name] for name in self.fixed)]
        return [x.contiguous() for x in given] if tape.minds_strides else given

    def function(self, weight: Tensor, fixed: Fixed, inputs: Tensor) -> Tensor:
        """Returns one learner's (batch, outputs) for (batch, inputs). `vmap` and `grad` take it."""
        if self.torso:
            inputs = self.torso.function(weight, fixed[TORSO], inputs)
        differentiable = torch.is_grad_enabled()
        tape = tape_of(self.skeleton[0], self._run, inputs, of_inputs=differentiable)
        given = self._given(tape, weight, fixed, inputs)
        if differentiable:
            return Played.apply(lambda: tape, *given)[0]
        return play(tape.forward, dict(enumerate(given)))[tape.output]

    def linearise(
        self, weight: Tensor, fixed: Fixed, inputs: Tensor, of_inputs: bool = False
    ) -> tuple[Tensor, Callable[[Tensor], tuple[Pieces, Tensor | None]]]:
        """Returns one learner's outputs, and a function from ∂/∂outputs to ∂/∂weight and ∂/∂inputs."""
        if self.torso:
            inputs, through_torso = self.torso.linearise(weight, fixed[TORSO], inputs, of_inputs)
            of_inputs = True
        tape = tape_of(self.skeleton[0], self._run, inputs, of_inputs)
        slots = play(tape.forward, dict(enumerate(self._given(tape, weight, fixed, inputs))))

        def back(direction: Tensor) -> tuple[Pieces, Tensor | None]:
            gradients = pull_back(tape, slots, direction)
            earlier = gradients.pop(0) if of_inputs else None
            pieces: Pieces = {}
            if self.torso and earlier is not None:
                pieces, earlier = through_torso(earlier)
            for start, x in zip(self.starts, map(flat, gradients)):
                pieces[start] = pieces[start] + x if start in pieces else x
            return pieces, earlier

        return slots[tape.output], back

    def _fixed_alone(self) -> Fixed:
        return tree_map(lambda x: x[0], self.fixed_tensors())

    def outputs_alone(self, weight: Tensor, inputs: Tensor) -> Tensor:
        """Returns `function`, for a population of one, as a tensor of its own."""
        return self.function(weight, self._fixed_alone(), inputs).clone()

    def gradients_alone(
        self, weight: Tensor, inputs: Tensor, direction: Tensor, of_inputs: bool
    ) -> tuple[Tensor, Tensor | None]:
        """Returns ∂(direction · `outputs_alone`)/∂weight, and ∂/∂inputs if it is asked for."""
        _, back = self.linearise(weight, self._fixed_alone(), inputs, of_inputs)
        pieces, earlier = back(direction)
        return whole_gradient(pieces, weight), earlier

    @torch.no_grad()
    def batch_gradient(self, inputs: Tensor, direction: Tensor) -> Gradient:
        """Returns ∂(direction · outputs)/∂weight summed over a batch; both are (learners, batch, outputs)."""

        def gradient(weight: Tensor, fixed: Fixed, x: Tensor, along: Tensor) -> Tensor:
            _, back = self.linearise(weight, fixed, x)
            return whole_gradient(back(along)[0], weight)

        return Gradient.dense(vmapped(gradient, self.weight, self.fixed_tensors(), inputs, direction))

    def batch(self, inputs: Tensor, weight: Tensor | None = None) -> Tensor:
        """Returns (learners, batch, outputs) for (learners, batch, inputs), by its own weights or others."""
        weight = self.weight if weight is None else weight
        return vmapped(self.function, weight, self.fixed_tensors(), inputs)

    def forward(self, code: Encoding) -> Tensor:
        return self.batch(dense(code, self.inputs)[:, None])[:, 0]

    def gradient(self, code: Encoding, direction: Tensor) -> Gradient:
        return self.batch_gradient(dense(code, self.inputs)[:, None], direction[:, None])

    def export(self, learner: int = 0) -> nn.Module:
        """Returns one learner's network as an ordinary module."""
        module = duplicate(self.skeleton[0])
        fixed = self.fixed_tensors()
        values = self._views(self.weight[learner]) | {name: fixed[name][learner] for name in self.fixed}
        for name, tensor in tensors_of(module).items():
            tensor.detach().copy_(values[name])
        return module


def networks_in(root: nn.Module) -> list[Network]:
    """Returns every network within a module that has been built."""
    return [part for part in root.modules() if isinstance(part, Network) and hasattr(part, "weight")]


def renew_noise(root: nn.Module, where: Tensor | None = None) -> None:
    """Let the networks within a module draw new noise. Until then, the same input gets the same."""
    for network in networks_in(root):
        if network.noisy:
            network.random.counter += 1 if where is None else where


def join(*networks: Network) -> None:
    """Give networks one `weight` between them, in which a parameter that they share occurs once.

    Call it in an agent's `build`, after theirs, and before making a `Learnt` of any.
    """
    members = [*networks, *(network.torso for network in networks if network.torso)]
    starts: dict[Tensor, int] = {}
    pieces = [torch.zeros(0)]
    for network in members:
        for origin, x in zip(network.origins, learnt_of(network.skeleton[0]).values()):
            if origin not in starts:
                starts[origin] = sum(map(len, pieces))
                pieces.append(flat(x.detach()))
    weight = weights(torch.cat(pieces))
    for network in members:
        network.starts = [starts[origin] for origin in network.origins]
        network.weight = weight
        network.optimiser.build(weight)


def _is_tall(shape: torch.Size) -> bool:
    """Such a matrix is stored transposed, so that vector instructions run along its longer side."""
    return len(shape) == 2 and shape[0] > shape[1]


def flat(x: Tensor) -> Tensor:
    """Returns a parameter, or its gradient, as it lies in `weight`."""
    return (x.T if _is_tall(x.shape) else x).flatten()


def _shaped(piece: Tensor, shape: torch.Size) -> Tensor:
    return piece.view(shape[::-1]).T if _is_tall(shape) else piece.view(shape)


def whole_gradient(pieces: Pieces, weight: Tensor) -> Tensor:
    """Returns a gradient for all of one learner's weights, which is 0 between the pieces."""
    row = []
    end = 0
    for start in sorted(pieces):
        if start > end:
            row.append(weight.new_zeros(start - end))
        row.append(pieces[start])
        end = start + len(pieces[start])
    return torch.cat([*row, weight.new_zeros(len(weight) - end)])


def _count_outputs(module: nn.Module, inputs: int, wanted: int = 0) -> int:
    needed = f"{type(module).__name__} must map (batch, {inputs}) to (batch, {wanted or 'features'}) here"
    if any(isinstance(layer, nn.RNNBase | nn.RNNCellBase) for layer in (module, *_chained(module))):
        raise SettingError(f"{needed}; for a memory, use features=Recurrent(module)")
    try:
        with Generators(0).in_use():
            result = module(torch.zeros(2, inputs))
    except TypeError as error:
        raise SettingError(
            f"{needed}: {error}; if it takes a state, use features=Recurrent(module)"
        ) from None
    except (RuntimeError, ValueError) as error:
        raise SettingError(f"{needed}: {str(error).splitlines()[0]}") from None
    if not isinstance(result, Tensor):
        raise SettingError(
            f"{needed}, but it gave a {type(result).__name__}; if that has its state, use "
            "features=Recurrent(module)"
        )
    count = result.numel() // 2
    if result.shape not in ((2,), (2, count)) or count != (wanted or count):
        raise SettingError(f"{needed}, but for a batch of 2 it gave {tuple(result.shape)}")
    return count


def _chained(module: nn.Module) -> list[nn.Module]:
    """The layers of a `Sequential`, which can hand none of them a state."""
    return list(module) if isinstance(module, nn.Sequential) else []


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
        own = self.weight.narrow(1, self.starts[0], len(bound))
        own.copy_(bound.to(own.device) * (2 * self.random.uniform(len(bound)).float() - 1))

    def initialises_anywhere(self) -> bool:
        return True
