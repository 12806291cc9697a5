"""How short a path a task allows, which is the yardstick for the paths that learners take."""

import math
from typing import NamedTuple

import numpy as np
import scipy
import torch

from dopatorch.envs import Arena, Env
from dopatorch.envs.layout import Goal
from dopatorch.envs.mdp import FiniteMDP, Model


class Routes(NamedTuple):
    """The shortest routes through one learner's task."""

    steps: np.ndarray
    """(episodes,): the steps to the best goal, averaged over the starts. NaN if they cannot be known."""
    reward: float = -math.inf
    """The least return of an episode that ends in the best goal."""


def _distances(env: Arena, goal: Goal, episode: int) -> np.ndarray:
    """From each start to the nearest spot of a goal, around the walls."""
    geometry = env.geometry
    spots = torch.from_numpy(goal.spots() + goal.at(episode)).to(env.starts)
    spots = spots[geometry.contains(spots)]
    if not geometry.walled:
        return torch.cdist(env.starts, spots).amin(1).numpy()
    columns = spots.T[None]
    return geometry.distance(env.starts[..., None], columns, geometry.sights(columns)).amin(1).numpy()


def _in_arena(env: Arena, episodes: int) -> Routes:
    steps = np.full(episodes, np.nan)
    if env.goals is None:
        return Routes(steps)
    rewards = env.goals.rewards[0].tolist()
    best = [goal for goal, reward in zip(env.goals.settings["goals"], rewards) if reward == max(rewards)]
    stride = float(env.shortest + env.longest) / 2
    for first in env.goals.stages.tolist():
        distances = np.min([_distances(env, goal, first) for goal in best], 0)
        steps[first:] = np.ceil(distances / stride).clip(min=1).mean()
    return Routes(steps) if len(best) == len(rewards) else Routes(steps, max(rewards))


def _in_model(model: Model) -> float:
    """The fewest steps to a terminal state, averaged over the starts."""
    if not model.terminal.any():
        return math.nan
    backwards = scipy.sparse.csr_matrix(model.chain(model.used).T)
    ends = np.flatnonzero(model.terminal)
    steps = scipy.sparse.csgraph.dijkstra(backwards, indices=ends, unweighted=True, min_only=True)
    starts = model.start > 0
    return float(steps[starts] @ model.start[starts])


def shortest_routes(env: Env, episodes: int) -> Routes:
    """The routes of one learner's arena or finite task. In a finite task, any end is a goal."""
    if isinstance(env, Arena):
        return _in_arena(env, episodes)
    steps = np.full(episodes, np.nan)
    if isinstance(env, FiniteMDP) and env.change_steps is None:
        changes = [] if env.change_episodes is None else env.change_episodes[0].tolist()
        for first, model in zip([0, *changes], env.models):
            steps[first:] = _in_model(model)
    return Routes(steps)
