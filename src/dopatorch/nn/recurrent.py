"""Recurrent networks as encoders: a module that takes and returns its state."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.func import vmap
from torch.utils._pytree import tree_leaves, tree_map

from dopatorch.core import Count, Discrete, Latch, Space, Transition, state
from dopatorch.core.generators import Generators
from dopatorch.core.mapping import vmapped
from dopatorch.core.tensors import one_hot, pick_row
from dopatorch.errors import SettingError
from dopatorch.nn.features import Encoder, Features
from dopatorch.nn.modules import Source, duplicate
from dopatorch.nn.network import COUNTER, Fixed, Network, Pieces, flat, renew_noise
from dopatorch.nn.network_features import ModuleFeatures
from dopatorch.nn.recording import examine, tape_of
from dopatorch.nn.tape import Slots, Tape, play, pull_back


class Moment(NamedTuple):
    """All that one step of a recurrent network depends on, besides its weights."""

    row: Tensor
    """The inputs, the state before them, and a 1 unless that state is to be reset; (learners, width)."""
    counter: Tensor
    """Of the stream that its noise comes from, (learners,)."""


def _step(module: nn.Module, inputs: Tensor, before: Any) -> tuple[Tensor, Any]:
    """The output and the new state. torch's cells return only their state."""
    result = module(inputs, before)
    if isinstance(module, nn.LSTMCell):
        return result[0], result
    return (result, result) if isinstance(result, Tensor) else result


def _first_state(module: nn.Module) -> Any:
    return module.initial_state() if hasattr(module, "initial_state") else None  # type: ignore[operator]


def _flattened(tensors: Any) -> Tensor:
    return torch.cat([x.reshape(1, -1) for x in tree_leaves(tensors)], 1)


class Cell(Network):
    """One step of a recurrent module, from a `Moment`'s row to the output and the new state, end to end."""

    def _first_call(self, module: nn.Module) -> None:
        _step(module, torch.zeros(1, self.sizes[0]), _first_state(module))

    def _examined(self, module: nn.Module) -> Tape:
        if any(isinstance(layer, nn.RNNBase) and layer.bidirectional for layer in module.modules()):
            raise SettingError("an agent sees one step at a time, so it cannot use bidirectional=True")
        output, after = _tried(duplicate(module), self.sizes[0])
        self.like_state = (tree_map(torch.zeros_like, after),)
        self.state_size = _flattened(after).numel()
        self.outputs = output.numel() + self.state_size
        self.inputs = self.sizes[0] + self.state_size + 1
        example = torch.zeros(1, self.inputs)
        examine(module, self._run, example)
        return tape_of(module, self._run, example)

    def _run(self, module: nn.Module, inputs: Tensor) -> Tensor:
        x, before, continues = inputs.split([self.sizes[0], self.state_size, 1], 1)
        first = _first_state(module)
        before = torch.where(continues > 0, before, 0 if first is None else _flattened(first))
        pieces = iter(before[0].split([x.numel() for x in tree_leaves(self.like_state)]))
        shaped = tree_map(lambda like: next(pieces).view(like.shape), self.like_state[0])
        return _flattened(_step(module, x, shaped))

    def at_moment(self, moment: Moment) -> tuple[Tensor, ...]:
        """Returns the output and the new state by the present weights, each (learners, …)."""
        fixed = self.fixed_tensors() | {COUNTER: moment.counter}
        result = vmapped(self.function, self.weight, fixed, moment.row[:, None])
        return result[:, 0].split([self.outputs - self.state_size, self.state_size], 1)


class Activations:
    """What a cell's backward pass needs from some moments, whose tensors are (learners, steps, …).

    A moment holds the state before it, so all are computed side by side, in products of matrices.
    """

    def __init__(self, cell: Cell, moments: Moment) -> None:
        self.starts = cell.starts
        self.tape = tape_of(
            cell.skeleton[0], cell._run, moments.row.new_zeros(1, cell.inputs), of_inputs=True
        )

        def forward(weight: Tensor, fixed: Fixed, moment: Moment) -> Slots:
            given = cell._given(self.tape, weight, fixed | {COUNTER: moment.counter}, moment.row[None])
            slots = play(self.tape.forward, dict(enumerate(given)))
            return {k: slots[k] for k in (*range(len(given)), *self.tape.saved)}

        slots = vmap(vmap(forward, (None, None, 0)))(cell.weight, cell.fixed_tensors(), moments)
        self.varying = {k: x for k, x in slots.items() if x.stride(1)}
        self.steady = {k: x[:, 0] for k, x in slots.items() if not x.stride(1)}  # such as the weights

    def _back(self, direction: Tensor, steady: Slots, varying: Slots) -> list[Tensor]:
        return pull_back(self.tape, steady | varying, direction[None])

    def of_row(self, step: Tensor, direction: Tensor) -> Tensor:
        """Returns ∂/∂row at one step, (learners,), given ∂/∂(output, state) there."""
        varying = {k: pick_row(x, step) for k, x in self.varying.items()}
        return vmapped(lambda *given: self._back(*given)[0][0], direction, self.steady, varying)

    def of_weights(self, directions: Tensor) -> Pieces:
        """Returns ∂/∂weight summed over the steps, given ∂/∂(output, state) at each."""

        def summed(*given: Any) -> Pieces:
            _, *gradients = vmap(self._back, (0, None, 0))(*given)
            return {start: flat(x.sum(0)) for start, x in zip(self.starts, gradients)}

        return vmap(summed)(directions, self.steady, self.varying)


@torch.no_grad()
def _tried(module: nn.Module, size: int) -> tuple[Tensor, Any]:
    """The output and the state after a first step. It changes the module's weights."""
    name = type(module).__name__
    with Generators(0).in_use():
        inputs = torch.rand(1, size)
        for x in module.parameters():  # a learnt first state may well start at 0
            x.add_(torch.rand_like(x) / 10)
    try:
        with Generators(0).in_use():
            output, after = _step(module, inputs.clone(), _first_state(module))
        with Generators(0).in_use():
            from_zero, _ = _step(module, inputs, tree_map(torch.zeros_like, after))
    except (RuntimeError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise SettingError(
            f"{name} must take (1, {size}) inputs and its state, which is None at first unless it has a "
            f"method initial_state(), and return its output and its new state: {str(error).splitlines()[0]}"
        ) from None
    if not all(x.is_floating_point() for x in tree_leaves(after)):
        raise SettingError(f"{name} must keep its state in floating-point tensors")
    if _first_state(module) is None and not torch.allclose(output, from_zero):
        raise SettingError(f"{name} does not start from zeros; return its first state from initial_state()")
    return output, after


class Recurrent(ModuleFeatures, Encoder):
    """The outputs of a module with a memory as features. They learn by backpropagation through time.

    Args:
        module: `forward(inputs, state)` gets (1, inputs), and returns the output and the new state, which is
            a tensor or a tuple of them. torch's recurrent layers and cells serve as they are. The first state
            is zeros, or what a method `initial_state()` returns. A class or a function gets the number of
            inputs, and is called under each learner's seed.
        inputs: what the module takes, by default the observations themselves.
        feedback: it also takes the last action and the last reward.
        carry: the state carries on from one episode to the next.
        frozen: the module learns nothing, and so is a reservoir for any agent.
    """

    network: Cell
    trainers = "a2c, ppo or recurrent_td"

    def __init__(
        self,
        module: Source,
        inputs: Features | None = None,
        feedback: bool = False,
        carry: bool = False,
        frozen: bool = False,
    ) -> None:
        super().__init__(Cell(module), inputs, frozen)
        self.feedback = feedback
        self.carry = carry

    def expect(self, actions: Space) -> None:
        super().expect(actions)
        if self.feedback:
            width = actions.size if isinstance(actions, Discrete) else actions.dimensions
            self.last = state(torch.zeros(width + 1))

    def build(self, space: Space) -> None:
        self.inputs.build(space)
        if self.feedback and not hasattr(self, "last"):
            raise SettingError("feedback=true needs an agent that acts")
        taken = Features()
        taken.size = self.inputs.size + (self.last.shape[1] if self.feedback else 0)
        self.network.build(taken, 0)
        self.size = self.network.outputs - self.network.state_size
        self.state_columns = slice(taken.size, -1)
        """Where a `Moment`'s row has the state."""
        self.moment = Latch[Moment](Moment(torch.zeros(1, self.network.inputs), torch.tensor([0])))
        self.ahead = state(torch.zeros(self.network.state_size + 1))

    @property
    def latest(self) -> Moment:
        """The step that made the latest code. The next one overwrites it."""
        return self.moment.get()

    def begin_episode(self) -> None:
        super().begin_episode()
        if self.carry:  # an episode's last observation leads to no action, and is no part of the sequence
            self.ahead.copy_(self.latest.row[:, self.state_columns.start :])
            return
        self.ahead.zero_()
        if self.feedback:
            self.last.zero_()

    def observe(self, transition: Transition) -> None:
        super().observe(transition)
        if self.feedback:
            action = transition.action
            self.last[:, :-1] = action if action.dim() == 2 else one_hot(action, self.last.shape[1] - 1)
            self.last[:, -1] = transition.reward

    def forward(self, state: Tensor) -> Tensor:
        seen = self.inputs.dense(self.inputs(state))
        row = torch.cat([seen, self.last, self.ahead] if self.feedback else [seen, self.ahead], 1)
        renew_noise(self.network)
        self.moment.set(Moment(row, self.network.random.counter))
        return self.present()

    def present(self) -> Tensor:
        """Returns the latest code as the present weights make it, and lets the state go on from there."""
        code, after = self.network.at_moment(self.latest)
        self.ahead[:, :-1] = after
        self.ahead[:, -1] = 1
        return code


class GRU(Recurrent):
    """torch's gated recurrent units as features, drawn for each learner.

    Args:
        hidden: the number of units.
        inputs: what they take, by default the observations themselves.
        feedback: they also take the last action and the last reward.
        carry: their state carries on from one episode to the next.
        frozen: they learn nothing, and so are a reservoir for any agent.
    """

    layer: type[nn.GRUCell] | type[nn.LSTMCell] = nn.GRUCell

    def __init__(
        self,
        hidden: Count = 32,
        inputs: Features | None = None,
        feedback: bool = False,
        carry: bool = False,
        frozen: bool = False,
    ) -> None:
        layer = self.layer
        super().__init__(lambda size: layer(size, hidden), inputs, feedback, carry, frozen)


class LSTM(GRU):
    """torch's long short-term memory as features, with the settings of `GRU`."""

    layer = nn.LSTMCell
