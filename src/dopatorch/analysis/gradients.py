"""Exact policy gradients and Fisher matrices on finite MDPs. `gamma=None` means the average reward."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy
import torch
from torch import Tensor

from dopatorch.agents import Situation
from dopatorch.agents.capabilities import HasHiddenLayers
from dopatorch.agents.policy_gradient import weight_score
from dopatorch.analysis.exact import (
    Unbounded,
    action_values,
    evaluate_policy,
    expected_rewards,
    occupancy,
    stationary,
)
from dopatorch.core import select
from dopatorch.envs.mdp import Model
from dopatorch.errors import SettingError
from dopatorch.nn.metrics import MOST_HELD
from dopatorch.rules.natural import fisher_matrix, natural_gradient

PolicyFunction = Callable[[Tensor], Tensor]
"""From the weights θ, (n,), to the probabilities π, (states, actions), in torch's operators."""


class Geometry(NamedTuple):
    """The objective J around one policy."""

    objective: float
    policy: np.ndarray
    """π, (states, actions)"""
    occupancy: np.ndarray
    """d, (states,): Σ_t γᵗ·Pr(s_t = s), or the stationary distribution."""
    gradient: np.ndarray
    """∇J = Σ d·π·ψ·Q, (n,)"""
    fisher: np.ndarray
    """F = Σ d·π·ψ·ψᵀ, (n, n)"""

    def natural(self, damping: float = 0.0) -> np.ndarray:
        """(F + damping·I)⁻¹·∇J. Where F is singular, this is close to the shortest solution."""
        batch = (torch.as_tensor(x, dtype=torch.float64)[None] for x in (self.fisher, self.gradient, damping))
        return natural_gradient(*batch)[0].numpy()


def _differential_values(model: Model, policy: np.ndarray, shares: np.ndarray) -> tuple[float, np.ndarray]:
    """The reward per step J, and V from V = r − J + P·V."""
    if model.terminal.any():
        raise SettingError("the average reward is for a task with no terminal state; give a gamma")
    rewards = expected_rewards(model, policy)
    system = np.eye(len(policy)) - model.chain(policy).toarray() + shares
    return shares @ rewards, np.linalg.lstsq(system, rewards - shares @ rewards, rcond=None)[0]


def geometry(model: Model, policy: np.ndarray, scores: np.ndarray, gamma: float | None) -> Geometry:
    """The geometry at a policy π, (states, actions), whose scores ψ = ∇log π are (states, actions, n)."""
    if gamma is None:
        visits = stationary(model, policy)
        objective, values = _differential_values(model, policy, visits)
    else:
        visits = occupancy(model, policy, gamma)
        values = evaluate_policy(model, policy, gamma)
        objective = model.start[model.start > 0] @ values[model.start > 0]
    if not np.isfinite(visits).all():
        raise Unbounded("under this policy an episode may never end, so with gamma=1 there is no gradient")
    weights = visits[:, None] * policy * model.used
    taken = weights > 0
    advantages = (action_values(model, values, 1 if gamma is None else gamma) - values[:, None])[taken]
    fisher = fisher_matrix(*(torch.as_tensor(x[taken])[None] for x in (scores, weights)))[0].numpy()
    return Geometry(float(objective), policy, visits, (weights[taken] * advantages) @ scores[taken], fisher)


def geometry_at(model: Model, policy: PolicyFunction, theta: Any, gamma: float | None) -> Geometry:
    """The geometry of any differentiable policy, at the weights θ."""
    theta = torch.as_tensor(theta, dtype=torch.float64)
    odds = policy(theta).detach()
    scores = torch.autograd.functional.jacobian(policy, theta) / odds[..., None]
    return geometry(model, odds.numpy(), scores.numpy(), gamma)


def geometry_of(agent: Any, model: Model, gamma: float | None) -> Geometry:
    """The geometry of one learner's agent, such as `results.learner(k).agent`.

    θ is the actor's weights, flattened. Noisy features count as their expected values.
    """
    if not hasattr(agent, "actor"):
        raise SettingError(
            f"an exact gradient needs an agent with an actor, and {type(agent).__name__} has none"
        )
    if isinstance(agent, HasHiddenLayers):
        raise SettingError("a coagent's exact gradient is that of its conjugate MDP; see analysis.conjugate")
    size = agent.actor.weight[0].numel()
    if size > MOST_HELD:
        raise SettingError(f"an exact Fisher matrix takes up to {MOST_HELD:,} weights, and not {size:,}")
    agent = select(agent, [0] * len(model.start)).double()
    code = agent.features.expected(seen_states(model))
    here = Situation(code, None if model.legal is None else legal_actions(model))
    scores = [
        weight_score(agent.policy, agent.actor, here, action).add_to(torch.zeros_like(agent.actor.weight))
        for action in torch.arange(model.used.shape[1])[:, None].expand(-1, len(model.start))
    ]
    policy = agent.policy.probabilities(agent.actor(code), here.legal)
    return geometry(model, policy.numpy(), torch.stack(scores, 1).flatten(2).numpy(), gamma)


def seen_states(model: Model) -> Tensor:
    """What the agent observes in each state."""
    return torch.as_tensor(np.arange(len(model.start)) if model.percepts is None else model.percepts)


def legal_actions(model: Model) -> Tensor:
    """The mask that the agent is given in each state, (states, actions). A terminal state allows all."""
    return torch.as_tensor(model.used | model.terminal[:, None])


def flow(
    at: Callable[[np.ndarray], Geometry],
    theta: Any,
    times: np.ndarray,
    direction: Callable[[Geometry], np.ndarray],
) -> list[Geometry]:
    """Ascent with vanishing steps, dθ/dt = direction(at(θ)), from θ at time 0. A `Geometry` for each time."""
    path = scipy.integrate.solve_ivp(
        lambda _, x: direction(at(x)), (0, times[-1]), theta, t_eval=times, rtol=1e-6, atol=1e-8
    )
    if not path.success:
        raise Unbounded(f"the ascent cannot be followed to the time {times[-1]:g}: {path.message}")
    return [at(x) for x in path.y.T]
