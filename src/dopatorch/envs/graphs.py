"""Tasks that are given as the edges of a graph."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field

from dopatorch.checks import Idle, Scope
from dopatorch.core import Count, Fraction, Index, Observation, Real, state
from dopatorch.envs.arrays import checked_coordinates
from dopatorch.envs.maps import MOST_CELLS
from dopatorch.envs.mdp import FiniteMDP, Model, time_of_change
from dopatorch.errors import BadValue, SettingError

Node = Annotated[int, Field(ge=0, lt=MOST_CELLS)]  # not strict: a config's dotted keys are text
Edges = Annotated[Sequence[tuple[Node, Node | Mapping[Node, Fraction]]], Field(min_length=1)]
Starts = Node | Annotated[Sequence[Node], Field(min_length=1)]
Actions = dict[int, list[Mapping[int, float]]]
"""For each state that has edges, the odds of the next states under each of its actions."""

TREE = ((0, 1), (0, 2), (1, 3), (1, 4), (2, 4), (2, 5))
SWAPPED_TREE = ((0, 1), (0, 2), (1, 4), (1, 5), (2, 3), (2, 4))


def _actions(edges: Edges) -> Actions:
    actions: Actions = {}
    for origin, end in edges:
        actions.setdefault(origin, []).append(end if isinstance(end, Mapping) else {end: 1.0})
    return actions


def _shape(*graphs: Actions) -> tuple[int, int, int]:
    """The numbers of states, actions and outcomes that hold all these graphs."""
    choices = [each for graph in graphs for each in graph.values()]
    outcomes = [ends for each in choices for ends in each]
    last = max(node for nodes in (*graphs, *outcomes) for node in nodes)
    shape = last + 1, max(map(len, choices)), max(1, *map(len, outcomes))
    if np.prod(shape) > 4 * MOST_CELLS:
        raise SettingError(
            f"this graph is too large: the limit is {4 * MOST_CELLS:,} for states × actions × outcomes"
        )
    return shape


def _model(
    graph: Actions, rewards: Mapping[int, float], start: Starts, shape: tuple[int, int, int], **rest: Any
) -> Model:
    successors = np.zeros(shape, int)
    probabilities = np.zeros(shape)
    for origin, actions in graph.items():
        for action, ends in enumerate(actions):
            successors[origin, action, : len(ends)] = list(ends)
            probabilities[origin, action, : len(ends)] = list(ends.values())
    paid = np.zeros(shape[0])
    paid[list(rewards)] = list(rewards.values())
    starts = np.bincount(np.ravel(start), minlength=shape[0])
    terminal = ~np.isin(np.arange(shape[0]), list(graph))
    return Model(successors, probabilities, paid[successors], terminal, starts / starts.sum(), **rest)


def _legal(graph: Actions, shape: tuple[int, int, int]) -> np.ndarray:
    counts = np.array([len(graph.get(node, ())) or shape[1] for node in range(shape[0])])
    return np.arange(shape[1]) < counts[:, None]


class Graph(FiniteMDP):
    """States 0, 1, … joined by edges. A state's k-th edge is its action k, and a state with none is terminal.

    Args:
        edges: each is [from, to], or [from, {to: probability, …}] for an action whose outcome is uncertain.
        rewards: {state: what a step into it pays}. The others pay 0.
        start: a state, or several that are equally likely.
        coordinates: (states, dimensions), for features that need states to lie in space.
        change_at: the episode, counted from 0, from which `new_edges`, `new_rewards` and `new_start` each
            take the place of the old, if they are given.
        change_at_step: or the number of steps, over all episodes, after which they do.
        continuing: the task is not reset between episodes.
    """

    def __init__(
        self,
        edges: Edges = TREE,
        rewards: Mapping[Node, Real] | None = None,
        start: Starts = 0,
        coordinates: Any = None,
        change_at: Index | None = None,
        change_at_step: Count | None = None,
        new_edges: Edges | None = None,
        new_rewards: Mapping[Node, Real] | None = None,
        new_start: Starts | None = None,
        continuing: bool = False,
    ) -> None:
        news = {"new_edges": new_edges, "new_rewards": new_rewards, "new_start": new_start}
        when, unit = time_of_change(change_at, change_at_step, news, continuing)
        graphs = _actions(edges), _actions(new_edges or edges)
        shape = _shape(*graphs)
        entered = {node for graph in graphs for each in graph.values() for ends in each for node in ends}
        for name, paid in (("rewards", rewards), ("new_rewards", new_rewards)):
            if strays := set(paid or ()) - entered:
                raise BadValue(name, f" has state {min(strays)}, to which no edge leads")
        starts = start, start if new_start is None else new_start
        for name, nodes, graph in zip(("start", "new_start"), starts, graphs):
            if strays := set(np.ravel(nodes).tolist()) - graph.keys():
                raise BadValue(name, f" has state {min(strays)}, from which no edge leads")
        masks = [_legal(graph, shape) for graph in graphs]
        places = checked_coordinates(coordinates, shape[0])
        pays = rewards, rewards if new_rewards is None else new_rewards
        first, later = (
            _model(graph, paid or {}, nodes, shape, legal=None if np.all(masks) else mask, coordinates=places)
            for graph, paid, nodes, mask in zip(graphs, pays, starts, masks)
        )
        if continuing and any((each.terminal & each.reachable).any() for each in (first, later)):
            raise BadValue("continuing", "=true is for a graph in which an edge leads from every state")
        super().__init__(first, None if when is None else {when: later}, unit)
        self.continuing = continuing

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        if self.continuing:
            yield "new_start", "continuing=false"


class Revaluation(Graph):
    """Two choices in a row, and a change that is met only after the first (after Momennejad et al. 2017).

    0 leads to 1 or 2, 1 to 3 or 4, and 2 to 4 or 5. The ends 3, 4 and 5 pay 15, 0 and 30, so action 1 is the
    better in state 0. Every change makes it action 0. From then on, episodes start in 1 and 2 by turns.

    Args:
        change: with `reward`, 3 comes to pay 45. With `transition`, 1 and 2 swap their successors. `policy`
            is `reward` in a task in which 3 and 4 paid 0 and 15, so that the best action in 1 changes too.
        change_at: the episode of the change, counted from 0.
    """

    def __init__(
        self, change: Literal["reward", "transition", "policy"] = "reward", change_at: Index = 2000
    ) -> None:
        rewards = {3: 0.0, 4: 15.0, 5: 30.0} if change == "policy" else {3: 15.0, 4: 0.0, 5: 30.0}
        super().__init__(
            rewards=rewards,
            change_at=change_at,
            new_edges=SWAPPED_TREE if change == "transition" else None,
            new_rewards=None if change == "transition" else rewards | {3: 45.0},
            new_start=(1, 2),
        )
        self.episodes = max(self.episodes, 2 * change_at)
        self.turn = state(0)

    def reset(self) -> Observation:
        changed = super().reset().state > 0
        self.state.copy_(torch.where(changed, 1 + self.turn, 0))
        self.turn.copy_(torch.where(changed, 1 - self.turn, 0))
        return self.observe()
