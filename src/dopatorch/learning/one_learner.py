"""Runs a method that is written for one learner, in ordinary PyTorch, on a whole population."""

import copy
import functools
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.func import vmap

from dopatorch.core import Part
from dopatorch.core.part import learner_tensors
from dopatorch.errors import SettingError
from dopatorch.nn.network import Network

Tensors = dict[str, Tensor]


class OneLearner:
    """Shows an agent as one learner sees itself.

    There, a hyperparameter is a number, and a network maps (batch, inputs) to (batch, outputs). Any other
    part is a population of one, so that a policy takes a batch in the place of the learners.
    """

    def __init__(self, agent: Part) -> None:
        self.agent = agent
        self.tensors = learner_tensors(agent)
        self.names = {id(tensor): name for name, tensor in self.tensors.items()}
        networks = {name: x for name, x in agent.named_modules() if isinstance(x, Network)}
        self.paths = {id(network): name for name, network in networks.items()}
        self.fixed = {name: network.fixed_tensors() for name, network in networks.items()}

    def map(self, function: Callable[[Callable[[Tensors], Any], Tensors, Any], Any], batch: Any) -> Any:
        """Returns `function(view, tensors, batch)` for each learner, stacked. `view(tensors)` is its agent.

        `batch` is a named tuple of tensors (learners, …), any of which may be None.
        """
        present = {name: x for name, x in batch._asdict().items() if x is not None}

        def for_one(tensors: Tensors, fixed: dict[str, Tensors], own: Tensors) -> Any:
            view = functools.partial(self._view, self.agent, fixed=fixed)
            return function(view, tensors, batch._replace(**own))

        return vmap(for_one)(self.tensors, self.fixed, present)

    def call(self, method: str, batch: Any) -> Any:
        """Returns what each learner's method of this name makes of its own share of `batch`."""
        return self.map(lambda view, tensors, own: checked_call(view(tensors), method, own), batch)

    def _view(self, module: nn.Module, tensors: Tensors, fixed: dict[str, Tensors]) -> Any:
        if isinstance(module, Network):
            own = tensors[self.names[id(module.weight)]]
            return functools.partial(_outputs, module, own, fixed[self.paths[id(module)]])

        def own_share(tensor: Tensor | None) -> Tensor | None:
            if id(tensor) not in self.names:
                return tensor
            share = tensors[self.names[id(tensor)]]
            return share if module is self.agent else share[None]

        view = copy.copy(module)
        vars(view)["_parameters"] = {}
        vars(view)["_buffers"] = {k: own_share(x) for k, x in (module._parameters | module._buffers).items()}
        vars(view)["_modules"] = {k: x and self._view(x, tensors, fixed) for k, x in module._modules.items()}
        return view


def _outputs(network: Network, own: Tensor, fixed: Tensors, inputs: Tensor, weight: Any = None) -> Tensor:
    return network.function(own if weight is None else weight, fixed, inputs)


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
