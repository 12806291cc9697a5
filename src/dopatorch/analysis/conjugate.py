"""A coagent's conjugate MDP: its own task, in which all the other coagents are part of the environment.

The functions take one learner's agent, such as `results.learner(k).agent`, and its task's `model`.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dopatorch.analysis.gradients import legal_actions, seen_states
from dopatorch.core import select
from dopatorch.envs.mdp import Model
from dopatorch.errors import SettingError

MOST_ENTRIES = 20_000_000  # of a conjugate MDP's arrays
AT_ONCE = 1_000_000  # entries, for several learners together


class TooManyPatterns(SettingError):
    """The hidden units can emit more patterns than can be listed."""


class Conjugate(NamedTuple):
    """One coagent's own task, and its policy in that task."""

    model: Model
    """State s·inputs + x is the task's state s, with the pattern x in the layer before the coagent.

    In the first layer inputs = 1. In pattern x, unit k emits bit k of x.
    """
    policy: np.ndarray
    """The coagent's own, (states, outputs)."""


def _patterns(units: int) -> np.ndarray:
    """Every pattern of this many bits, (patterns, units)."""
    return np.arange(2**units)[:, None] >> np.arange(units) & 1


def _bit_odds(firing: np.ndarray) -> np.ndarray:
    """From Pr(bit = 1), (…, units), to the probability of each unit's bit in each pattern."""
    return np.where(_patterns(firing.shape[-1]), firing[..., None, :], 1 - firing[..., None, :])


def _limit(entries: int) -> None:
    if entries > MOST_ENTRIES:
        raise TooManyPatterns(
            f"listing the hidden patterns takes {entries:,} numbers, and the limit is {MOST_ENTRIES:,}; "
            "use fewer units"
        )


def _answers(part: Any, inputs: Tensor, question: Callable[[Any, Tensor], Tensor]) -> Tensor:
    """What each learner of a part makes of its own inputs (learners, count, …)."""
    learners, count = inputs.shape[:2]
    copies = select(part, torch.arange(learners).repeat_interleave(count)).double()
    return question(copies, inputs.flatten(0, 1)).unflatten(0, (learners, count))


def _codes(layer: Any) -> Tensor:
    """What the next layer is shown of each pattern of this one, (learners, patterns, features)."""
    patterns = torch.as_tensor(_patterns(layer.units), dtype=torch.float64)
    return layer(patterns).expand(len(layer.bits), -1, -1)


def _entries(agent: Any, model: Model) -> int:
    """The size of the largest array that one learner needs."""
    sizes = [len(model.start), *(2**layer.units for layer in agent.layers)]
    links = (before * 2**layer.units * layer.units for before, layer in zip(sizes, agent.layers))
    return max(*links, sizes[-1] * model.used.size)


def _firing(agent: Any, model: Model) -> list[np.ndarray]:
    """Pr(bit = 1) in each layer, as (learners, inputs, units)."""
    _limit(_entries(agent, model))
    first, *others = agent.layers
    states = seen_states(model).expand(len(agent.gamma), -1)
    senses = nn.ModuleList([agent.features, first])
    firing = [_answers(senses, states, lambda both, x: both[1].probabilities(both[0].expected(x)))]
    for before, layer in zip(agent.layers, others):
        firing.append(_answers(layer, _codes(before), lambda part, x: part.probabilities(x)))
    return [each.numpy() for each in firing]


def firing_probabilities(agent: Any, model: Model) -> list[np.ndarray]:
    """Pr(bit = 1) in each layer, as (inputs, units): by state in the first, and then by pattern."""
    return [each[0] for each in _firing(agent, model)]


def _choices(agent: Any, model: Model) -> np.ndarray:
    """Pr(a | s, the last layer's pattern), (learners, states, patterns, actions)."""
    legal = legal_actions(model)

    def in_each_state(both: Any, codes: Tensor) -> Tensor:
        actor, policy = both
        preferences = actor(codes)
        return torch.stack([policy.probabilities(preferences, x.expand(len(codes), -1)) for x in legal], 1)

    choices = _answers(nn.ModuleList([agent.actor, agent.policy]), _codes(agent.layers[-1]), in_each_state)
    return choices.transpose(1, 2).numpy()


def network_policies(agents: Any, model: Model) -> np.ndarray:
    """`network_policy` for a population, (learners, states, actions)."""
    size = _entries(agents, model) + len(model.start) * sum(x[0].numel() for x in agents.parameters())
    policies = []
    for places in torch.arange(len(agents.gamma)).split(max(1, AT_ONCE // size)):
        some = select(agents, places)
        reach = functools.reduce(np.matmul, (_bit_odds(each).prod(3) for each in _firing(some, model)))
        policies.append(np.einsum("lsx,lsxa->lsa", reach, _choices(some, model)))
    return np.concatenate(policies)


def network_policy(agent: Any, model: Model) -> np.ndarray:
    """π(a|s) of a whole network, over all that its hidden units may emit."""
    return network_policies(agent, model)[0]


def conjugate_mdp(agent: Any, model: Model, layer: int, unit: int = 0) -> Conjugate:
    """The conjugate MDP of one hidden unit, whose actions are its bits.

    With `layer` = the number of layers, it is the actor's.
    Its value at the start, under the coagent's own policy, is that of the whole network.
    """
    firing = firing_probabilities(agent, model)
    choices = _choices(agent, model)[0]
    units = [*(each.shape[1] for each in firing), 1]
    if not (0 <= layer < len(units) and 0 <= unit < units[layer]):
        raise SettingError(
            f"there is no unit {unit} in layer {layer}; with the actor, the layers have {units}"
        )
    states, actions = model.used.shape
    links = [_bit_odds(each).prod(2) for each in firing]
    inputs = [np.ones((states, 1)), *itertools.accumulate(links, np.matmul)][layer]  # Pr(x | s)
    count = inputs.shape[1]
    if layer == len(firing):
        policy = choices
        effects = np.broadcast_to(np.eye(actions), (states, count, actions, actions))
    else:
        for link in reversed(links[layer + 1 :]):
            choices = link @ choices
        shape = (states, 1, -1) if layer == 0 else (1, count, -1)
        others = np.delete(_bit_odds(firing[layer]), unit, 2).prod(2).reshape(shape)
        emits = _patterns(units[layer])[:, unit] == np.arange(2)[:, None]
        effects = (others[:, :, None] * emits) @ choices[:, None]  # Pr(a | s, x, u)
        own = np.broadcast_to(firing[layer][:, unit].reshape(shape), (states, count, 1))
        policy = np.concatenate([1 - own, own], 2)
    legal = model.legal.repeat(count, 0) if model.legal is not None and layer == len(firing) else None
    return Conjugate(_absorbed(model, inputs, effects, legal), policy.reshape(states * count, -1))


def _absorbed(model: Model, inputs: np.ndarray, effects: np.ndarray, legal: np.ndarray | None) -> Model:
    """P(s′, x′ | s, x, u) = Pr(x′ | s′)·Σ_a Pr(a | s, x, u)·P(s′ | s, a), with an outcome for each term."""
    states, count, outputs, _ = effects.shape
    _limit(effects.size * model.successors.shape[2] * count)
    onward = model.probabilities[..., None] * inputs[model.successors]
    probabilities = effects[..., None, None] * onward[:, None, None]

    def listed(array: np.ndarray) -> np.ndarray:
        return np.broadcast_to(array, probabilities.shape).reshape(states * count, outputs, -1)

    return Model(
        listed((model.successors[..., None] * count + np.arange(count))[:, None, None]),
        listed(probabilities),
        listed(model.rewards[:, None, None, :, :, None]),
        terminal=model.terminal.repeat(count),
        start=(model.start[:, None] * inputs).ravel(),
        legal=legal,
    )
