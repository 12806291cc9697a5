"""Runs a method that is written for one learner, in ordinary PyTorch, on a whole population."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import grad, vmap
from torch.utils._pytree import tree_map

from dopatorch.core import Part
from dopatorch.core.operators import is_intercepted
from dopatorch.core.part import learner_tensors
from dopatorch.errors import SettingError
from dopatorch.nn.network import Fixed, Network, networks_in
from dopatorch.nn.tape import SECOND_DERIVATIVE

Tensors = Mapping[str, Tensor]


class _Lazy(Mapping):
    """A mapping whose values are changed as they are first asked for. A loss asks for few."""

    def __init__(self, source: Mapping, change: Callable) -> None:
        self.source = source
        self.change = change
        self.changed: dict = {}

    def __getitem__(self, key: str) -> Any:
        if key not in self.changed:
            self.changed[key] = self.change(self.source[key])
        return self.changed[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.source)

    def __len__(self) -> int:
        return len(self.source)


class OneLearner:
    """Shows an agent as one learner sees itself.

    There, a hyperparameter is a number, and a network maps (batch, inputs) to (batch, outputs). Any other
    part is a population of one, so that a policy takes a batch in the place of the learners.

    A learner that runs by itself gets plain autograd, not `vmap` and `grad`, and so may use Python.
    """

    def __init__(self, agent: Part) -> None:
        self.agent = agent
        self.tensors = learner_tensors(agent)
        self.names = {id(tensor): name for name, tensor in self.tensors.items()}
        self.is_alone = len(next(iter(self.tensors.values()))) == 1 and not is_intercepted()

    def map(self, function: Callable[[Callable[[Tensors], Any], Tensors, Any], Any], batch: Any) -> Any:
        """Returns `function(view, tensors, batch)` for each learner, stacked. `view(tensors)` is its agent.

        `batch` is a named tuple of tensors (learners, …), any of which may be None.
        """
        present = {name: x for name, x in batch._asdict().items() if x is not None}
        if self.is_alone:
            view = functools.partial(self._view, self.agent, outputs=_outputs_alone)
            own = batch._replace(**{name: _first(x) for name, x in present.items()})
            return tree_map(lambda x: x[None], function(view, _Lazy(self.tensors, _first), own))
        networks = networks_in(self.agent)

        def for_one(tensors: Tensors, fixed: list[Fixed], own: Tensors) -> Any:
            def outputs(network: Network, weight: Tensor, inputs: Tensor) -> Tensor:
                return network.function(weight, fixed[networks.index(network)], inputs)

            view = functools.partial(self._view, self.agent, outputs=outputs)
            return function(view, tensors, batch._replace(**own))

        return vmap(for_one)(self.tensors, [x.fixed_tensors() for x in networks], present)

    def grad(
        self, loss: Callable[[list[Tensor], Tensors], Tensor], wanted: list[Tensor], others: Tensors
    ) -> Any:
        """Returns ∂`loss(wanted, others)`/∂ each of `wanted`. Call it within `map`."""

        def taken(wanted: list[Tensor], others: Tensors) -> tuple[Tensor, Sequence[Tensor]]:
            value = loss(wanted, others)
            if not value.requires_grad:
                return value, [torch.zeros_like(x) for x in wanted]
            found = torch.autograd.grad(value, wanted, create_graph=not self.is_alone, materialize_grads=True)
            return value.detach(), found

        if self.is_alone:
            with torch.enable_grad():
                return list(taken([x.detach().requires_grad_() for x in wanted], others)[1])
        # If `grad` itself went backwards, it would first import for a second.
        return list(grad(taken, has_aux=True)(wanted, others)[1])

    def call(self, method: str, batch: Any) -> Any:
        """Returns what each learner's method of this name makes of its own share of `batch`."""
        return self.map(lambda view, tensors, own: checked_call(view(tensors), method, own), batch)

    def _view(self, module: nn.Module, tensors: Tensors, outputs: Callable[..., Tensor]) -> Any:
        if isinstance(module, Network):
            own = tensors[self.names[id(module.weight)]]
            return lambda inputs, weight=None: outputs(module, own if weight is None else weight, inputs)

        def own_share(tensor: Tensor | None) -> Tensor | None:
            if id(tensor) not in self.names:
                return tensor
            share = tensors[self.names[id(tensor)]]
            return share if module is self.agent else share[None]

        view = object.__new__(type(module))
        vars(view).update(vars(module))
        vars(view)["_parameters"] = {}
        vars(view)["_buffers"] = {k: own_share(x) for k, x in (module._parameters | module._buffers).items()}
        vars(view)["_modules"] = _Lazy(module._modules, lambda x: x and self._view(x, tensors, outputs))
        return view


def _first(x: Tensor) -> Tensor:
    """Detached, so that a loss which writes to it leaves no graph in the learner's state."""
    return x[0].detach()


class _Applied(torch.autograd.Function):
    """A network as one node of autograd's graph. Both directions are methods, which can become kernels."""

    @staticmethod
    def forward(ctx: Any, network: Network, weight: Tensor, inputs: Tensor) -> Tensor:
        ctx.network = network
        ctx.save_for_backward(weight, inputs)
        return network.outputs_alone(weight, inputs)

    @staticmethod
    def backward(ctx: Any, direction: Tensor) -> tuple:
        if torch.is_grad_enabled():
            raise SettingError(SECOND_DERIVATIVE)
        weight, inputs = ctx.saved_tensors
        return None, *ctx.network.gradients_alone(weight, inputs, direction, ctx.needs_input_grad[2])


def _outputs_alone(network: Network, weight: Tensor, inputs: Tensor) -> Tensor:
    if is_intercepted():  # the loss has a transform of its own
        return network.outputs_alone(weight, inputs)
    return _Applied.apply(network, weight, inputs)


def checked_call(view: nn.Module, method: str, batch: Any) -> Any:
    """Returns `view.method(batch)`, unless that assigns to `self`, which would be lost with the view."""
    before = vars(view) | view._buffers
    result = getattr(view, method)(batch)
    for name, value in (vars(view) | view._buffers).items():
        if name not in before or value is not before[name]:
            raise SettingError(
                f"{method}() assigns to self.{name}, which would not be kept; do that in update(), "
                "or change a state() in place"
            )
    return result
