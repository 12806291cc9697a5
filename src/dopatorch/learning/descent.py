"""Gradient descent on a loss that an agent writes for one learner."""

import contextlib
from collections import ChainMap
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from dopatorch.core import Gradient, Part, Positive, Stream, hyper
from dopatorch.core.tensors import per_learner
from dopatorch.errors import SettingError
from dopatorch.learning.learnt import Learnt
from dopatorch.learning.one_learner import OneLearner, Tensors, checked_call
from dopatorch.learning.unrolled import Unrolled
from dopatorch.nn import Approximator, Network, Optimiser, Schedule
from dopatorch.nn.network import renew_noise


class Clipping(Part):
    """Limits a gradient, as `clip_grad_value_` and then `clip_grad_norm_` do in PyTorch.

    Args:
        norm: the greatest Euclidean length, over all that is trained.
        value: the greatest size of any entry.
    """

    def __init__(self, norm: Positive | None = None, value: Positive | None = None) -> None:
        super().__init__()
        self.norm = None if norm is None else hyper(norm)
        self.value = None if value is None else hyper(value)

    def forward(self, gradients: list[Tensor]) -> list[Tensor]:
        """Returns the pieces of a gradient, each (learners, …), within the limits."""
        if self.value is not None:
            limits = [per_learner(self.value, x) for x in gradients]
            gradients = [x.clamp(-limit, limit) for x, limit in zip(gradients, limits)]
        if self.norm is not None:
            squares = torch.stack([x.reshape(len(x), -1).square().sum(1) for x in gradients], 1)
            factor = (self.norm / (squares.sum(1).sqrt() + 1e-6)).clamp(max=1)
            gradients = [x * per_learner(factor, x) for x in gradients]
        return gradients


def trainable(agent: Part) -> list[Tensor | Approximator]:
    """Returns the agent's own networks and `weights()`, as far as it has made them."""
    return [*(x for x in agent.children() if isinstance(x, Network)), *agent.parameters(recurse=False)]


class Descent(Part):
    """What `loss.backward()`, clipping and `optimiser.step()` do in PyTorch, for each learner.

    Args:
        trained: networks that have been built, and tensors from `weights()`.
        rate: α, from `hyper()`.
        schedule: anneals α.
        optimiser: of which each of `trained` gets a copy. By default a network uses its own.
        clipping: by default none.
        unrolled: the steps of recurrent features, through which the gradient of `batch.features` goes on.
            Their network has been joined with one of `trained`.
    """

    def __init__(
        self,
        trained: Sequence[Tensor | Approximator],
        rate: Tensor,
        schedule: Schedule | None = None,
        optimiser: Optimiser | None = None,
        clipping: Clipping | None = None,
        unrolled: Unrolled | None = None,
    ) -> None:
        super().__init__()
        distinct = {id(x if isinstance(x, Tensor) else x.weight): x for x in trained}  # tied ones count once
        self.learnt: Any = nn.ModuleList(
            Learnt(each, rate, schedule, optimiser=optimiser and optimiser.replace())
            for each in distinct.values()
        )
        self.clipping = clipping or Clipping()
        self.unrolled = unrolled

    def forward(self, agent: Part, batch: Any, where: Tensor, steps: Tensor | None = None) -> None:
        """Take one step down `agent.loss(batch)`, for the learners of `where`, (learners,).

        `batch` is a named tuple of tensors (learners, batch, …). If it has only some of the unrolled steps,
        `steps` gives their numbers, (learners, batch).
        """
        with drawing_only(agent, where):
            gradients = self.gradients(agent, batch)
        self._follow(agent, gradients, where, steps)

    def _follow(self, agent: Part, gradients: list[Tensor], where: Tensor, steps: Tensor | None) -> None:
        if self.unrolled:
            *gradients, of_codes = gradients
            weight = self.unrolled.features.network.weight
            total = next(x for x, each in zip(gradients, self.learnt) if each.function.weight is weight)
            self.unrolled.backpropagate(self.unrolled.spread(of_codes, steps), total, where)
        for learnt, gradient in zip(self.learnt, self.clipping(gradients)):
            learnt.descend(Gradient.dense(gradient), where)
        renew_noise(agent, where)

    def gradients(self, agent: Part, batch: Any) -> list[Tensor]:
        """Returns ∂loss/∂weight for each of `learnt`, in the shape of its weight.

        With `unrolled`, ∂loss/∂`batch.features` follows them.
        """
        learner = OneLearner(agent)
        names = [learner.names[id(learnt.function.weight)] for learnt in self.learnt]

        def gradient(view: Any, tensors: Tensors, own: Any) -> list[Tensor]:
            def loss(weights: list[Tensor], others: Tensors) -> Tensor:
                steps = own._replace(features=weights[-1]) if self.unrolled else own
                held = ChainMap(dict(zip(names, weights)), others)  # type: ignore[arg-type]
                return _number(checked_call(view(held), "loss", steps))

            codes = [own.features] if self.unrolled else []
            return learner.grad(loss, [*(tensors[name] for name in names), *codes], tensors)

        return learner.map(gradient, batch)


def _number(loss: Any) -> Tensor:
    if not isinstance(loss, Tensor) or loss.numel() != 1:
        found = f"a tensor of shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
        raise SettingError(f"loss() must return one number as a tensor, such as a mean, and not {found}")
    return loss.reshape(())


@contextlib.contextmanager
def drawing_only(root: nn.Module, where: Tensor) -> Iterator[None]:
    """Within the block, the streams of `root` move on only for the learners of `where`."""
    counters = [(x.counter, x.counter.clone()) for x in root.modules() if isinstance(x, Stream)]
    yield
    for counter, before in counters:
        counter.copy_(torch.where(where, counter, before))
