"""A linear predictor's weights over time."""

import itertools
from typing import Any

import numpy as np

from dopatorch.agents.capabilities import FollowsFixedPolicy
from dopatorch.analysis import exact
from dopatorch.analysis.figures import COLOURS, Plate, panels, plate, spread
from dopatorch.analysis.figures.selection import omission, shown_points
from dopatorch.analysis.survey import Survey
from dopatorch.core import select
from dopatorch.nn import Linear
from dopatorch.training.results import Results

MOST_SWEEPS = 100_000


def _applies(learner: Any) -> bool:
    agent = learner.agent
    return (
        Survey.applies(learner)
        and learner.env.continuing
        and isinstance(learner.agent, FollowsFixedPolicy)
        and isinstance(agent.value, Linear)
        and agent.features.size <= len(COLOURS)
    )


def _expected(untrained: Any, steps: int) -> np.ndarray | None:
    """The weights after each step of TD(0) without its noise, if that is what the agent samples."""
    agent = untrained.agent
    model = untrained.env.model
    plain = agent.is_plain_td() and not (agent.value.normalise or agent.policy.remembers)
    steady = agent.policy.schedule.kind == "constant"
    if not (plain and steady) or steps > MOST_SWEEPS or len(untrained.env.models) > 1:
        return None
    survey = Survey(untrained)
    features = survey.ask(lambda _, seen: agent.features.dense(seen.code))[0]
    behaviour = survey.ask(lambda place, seen: agent.behaviour(place, seen.legal))[0]
    target = survey.ask(lambda place, seen: agent.evaluated_policy(place, seen.legal))[0]
    rates = float(agent.alpha) * exact.stationary(model, behaviour)
    first = agent.value.table.flatten().numpy()
    sweeps = exact.td_sweeps(model, target, survey.gamma, features, first, rates)
    return np.stack(list(itertools.islice(sweeps, steps)))


def _drawable(weights: np.ndarray) -> np.ndarray:
    """The weights, with NaN for those that are too large for an axis."""
    return np.where(np.abs(weights) < 1e30, weights, np.nan)


def course(results: Results, see: str = "") -> Plate | None:
    """One learner's weights against the step, for linear TD with few weights on a continuing finite task."""
    seeds = results.settings.seeds
    shown = [point for point in shown_points(results, 3) if _applies(results.learner(point * seeds))]
    if not shown:
        return None
    figure, axes = panels(len(shown), size=(4.0, 3.4))
    episodes = spread(0, results.settings.episodes, 50)
    for panel, point in zip(axes, shown):
        tables: list[list[float]] = []
        for stage in results.retrace(point, episodes.tolist()):
            (learner,) = stage.populations()
            steps = episodes * int(learner.max_steps)
            if not tables:
                with results.environment(), np.errstate(all="ignore"):
                    expected = _expected(select(learner, [0]).cpu(), steps[-1])
            tables.append(learner.agent.value.table.flatten().tolist())
        for k, weight in enumerate(np.transpose(tables)):
            panel.plot(steps, _drawable(weight), color=COLOURS[k], label=f"w{k + 1}")
            if expected is not None:
                panel.plot(_drawable(expected[:, k]), ":", color=COLOURS[k])
        panel.set(xlabel="Step", ylabel="Weight", title=results.label(point))
    method = f"The weights of seed {results.settings.seed}. Any dotted lines are the noiseless update."
    return plate(figure, see, method, omission(results, shown))
