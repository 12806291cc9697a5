"""Policy gradients: sampled learners beside the exact gradient."""

import contextlib
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import torch
from matplotlib.axes import Axes
from pydantic import Field

from dopatorch.agents.capabilities import FollowsMetric
from dopatorch.analysis.exact import Unbounded, evaluate_policy
from dopatorch.analysis.figures import COLOURS, GREY, Plate, panels, plate
from dopatorch.analysis.figures.selection import legend_label, omission, shown_points
from dopatorch.analysis.gradients import Geometry, flow, geometry_at, geometry_of
from dopatorch.analysis.measures import Measure
from dopatorch.analysis.statistics import block_means, mean_where
from dopatorch.analysis.survey import Survey, surveyed
from dopatorch.core import Fraction, NonNegative, populate
from dopatorch.envs.gradient_tasks import Corridor, TwoState
from dopatorch.nn.metrics import Fisher, Identity
from dopatorch.training.results import Results

Uncertain = Annotated[Fraction, Field(gt=0, lt=1)]


def _of_policies(results: Results, measure: Callable[[Survey, np.ndarray], np.ndarray]) -> np.ndarray:
    """A number for each learner's final policy. NaN where the policy cannot be listed."""

    def ask(survey: Survey) -> np.ndarray:
        policies = survey.policies()
        return np.full(survey.count, np.nan) if policies is None else measure(survey, policies)

    return surveyed(results, ask)


def chance_of_action(results: Results, state: int, action: int) -> np.ndarray:
    """π(a|s) of each learner's final policy."""
    return _of_policies(results, lambda _, policies: policies[:, state, action])


def all_in(results: Results, task: type) -> bool:
    """Whether every learner's task is of this class."""
    return all(isinstance(population.env, task) for population in results.populations())


def exact_value(results: Results) -> dict[str, Measure]:
    """J of each learner's final policy, by dynamic programming with the agent's γ."""
    values = _of_policies(results, lambda survey, policies: survey.from_start(survey.evaluate(policies)))
    return {"exact_value": Measure(values, "exact value of the final policy")}


def escape(results: Results) -> dict[str, Measure]:
    """Whether a learner on the two-state task mostly leaves i, and stays in j 99 times in 100."""
    if not all_in(results, TwoState):
        return {}
    stays_in_i = chance_of_action(results, 0, 1)
    stays_in_j = chance_of_action(results, 1, 1)
    escaped = np.where(np.isnan(stays_in_i), np.nan, (stays_in_i < 0.5) & (stays_in_j > 0.99))
    return {"escaped": Measure(escaped, "left the plateau", "count")}


def gradient_estimates(results: Results) -> np.ndarray:
    """What each frozen actor was asked to add to its last output, per episode and summed over features."""
    values = np.full(results.size, np.nan)
    for cohort in results.populations():
        if (proposed := getattr(getattr(cohort.agent, "actor", None), "proposed", None)) is not None:
            values[cohort.learner.cpu().numpy()] = proposed[:, :, -1].double().sum((1, 2)).cpu().numpy()
            # What an unfinished episode has added cannot be told from the rest.
            values[cohort.learner[cohort.steps_taken() > cohort.lifetime].cpu().numpy()] = np.nan
    return np.where(results.overflowed, np.nan, values / np.maximum(results.completed, 1))


def estimates(results: Results) -> dict[str, Measure]:
    """A rule's estimate of the gradient.

    `variance` is a learner's squared distance from the mean estimate, scaled so that its mean over seeds is
    the variance of the estimate from one episode.
    """
    samples = results.by_point(gradient_estimates(results))
    known = np.isfinite(samples).sum(1, keepdims=True)
    bessel = known / np.where(known > 1, known - 1, np.nan)
    deviations = samples - mean_where(samples)[:, None]
    squares = bessel * deviations**2 * results.by_point(results.completed)
    return {
        "estimate": Measure(samples.ravel(), "mean estimate"),
        "variance": Measure(squares.ravel(), "variance per episode"),
    }


def corridor(results: Results) -> Plate | None:
    """Where the learners end up on the exact curve J(p)."""
    populations = results.populations()
    if not all_in(results, Corridor) or any(each.env.model.percepts is None for each in populations):
        return None
    shown = shown_points(results)
    odds = np.linspace(0.03, 0.97, 95)
    values = [evaluate_policy(populations[0].env.model, np.tile([1 - p, p], (4, 1)), 1.0)[0] for p in odds]
    figure, (above, below) = panels(1, 2, size=(5.5, 2.0), sharex=True)
    above.plot(odds, values, color="black")
    above.set(ylabel="Exact return J")
    for point, finals in zip(shown, results.by_point(chance_of_action(results, 0, 1))[shown]):
        below.hist(
            finals[np.isfinite(finals)], 50, range=(0, 1), histtype="step", label=legend_label(results, point)
        )
    below.set(xlabel="Probability p of going right", ylabel="Learners", xlim=(0, 1))
    for axes in (above, below):
        axes.axvline(2 - np.sqrt(2), color=GREY, linestyle=":")
    return plate(
        figure,
        "Above, the exact return of going right with the probability p. Always going one way never reaches "
        "the goal; the best p is 2 − √2 (dotted). Below, each learner's final p.",
        omission(results, shown),
    )


def plot_estimates(results: Results) -> Plate | None:
    """The spread of each rule's estimate of the gradient."""
    samples = results.by_point(gradient_estimates(results))
    episodes = results.settings.episodes
    if not (shown := [point for point in shown_points(results) if np.isfinite(samples[point]).any()]):
        return None
    figure, axes = panels(1, len(shown), size=(5.5, 1.5), sharex=True)
    for panel, point, colour in zip(axes, shown, COLOURS):
        own = samples[point][np.isfinite(samples[point])]
        panel.hist(own, 60, color=colour, histtype="stepfilled")
        spread = f", variance per episode {episodes * own.var(ddof=1):.3g}" if len(own) > 1 else ""
        title = f"{legend_label(results, point)}: mean {own.mean():.3g}{spread}"
        panel.set(title=title.removeprefix(": "), ylabel="Learners")
    axes[-1].set_xlabel(f"Estimate of dJ/dθ from {episodes} episodes")
    return plate(
        figure,
        "The policy is held fixed, and each learner averages the changes that its rule asks for. θ is a "
        "preference that all states share. Unbiased rules have the same mean, and the narrower one needs "
        "fewer episodes. δ is unbiased only if the critic is exact.",
        omission(results, shown),
    )


def _staying(theta: torch.Tensor) -> torch.Tensor:
    """The two-state task's policy, (states, actions), from the log odds of staying in each state."""
    return torch.stack([-theta, theta], 1).sigmoid()


def plateau(
    results: Results, stay: tuple[Uncertain, Uncertain] = (0.8, 0.1), damping: NonNegative = 1e-3
) -> Plate | None:
    """Exact ascent of the average reward, from the probabilities `stay` of staying in i and in j."""
    if not all_in(results, TwoState):
        return None
    model = TwoState().model
    times = np.geomspace(0.01, 1e7, 181)
    start = np.log(np.divide(stay, np.subtract(1, stay)))
    figure, (reward, share) = panels(2, size=(3.7, 3.0))
    directions = {
        "Natural gradient": lambda here: here.natural(damping),
        "Ordinary gradient": lambda here: here.gradient,
    }
    for label, direction in directions.items():
        with contextlib.suppress(Unbounded):
            path = flow(lambda theta: geometry_at(model, _staying, theta, None), start, times, direction)
            reward.semilogx(times, [each.objective for each in path], label=label)
            share.loglog(times, [each.occupancy[1] for each in path])
    reward.set(xlabel="Time (step size × steps)", ylabel="Reward per step")
    share.set(xlabel="Time (step size × steps)", ylabel="Share of the steps spent in j")
    return plate(
        figure,
        f"Exact gradient ascent, with no sampling, from Pr(stay) = {stay[0]:g} in i and {stay[1]:g} in j. "
        "The ordinary gradient weights each state by how often it is visited, so it all but stops learning "
        "about a state that it has left. The natural gradient divides that weight out.",
    )


def _exact_path(results: Results, point: int) -> list[Geometry]:
    """What a natural-policy-gradient learner would do with endless batches and vanishing steps."""
    learner: Any = populate(results.untrained(point), [results.settings.seed]).double()
    agent = learner.agent
    duration = agent.ascent_time(results.settings.episodes) if isinstance(agent, FollowsMetric) else 0
    if duration == 0 or learner.env.continuing or not isinstance(agent.metric, Fisher | Identity):
        return []
    gamma = float(agent.gamma)

    def at(theta: np.ndarray) -> Geometry:
        agent.actor.weight.copy_(torch.as_tensor(theta).view_as(agent.actor.weight))
        return geometry_of(agent, learner.env.model, gamma)

    def direction(here: Geometry) -> np.ndarray:
        return (
            here.natural(float(agent.metric.damping)) if isinstance(agent.metric, Fisher) else here.gradient
        )

    with contextlib.suppress(Unbounded):
        times = duration * np.linspace(0, 1, 50) ** 3
        return flow(at, agent.actor.weight.flatten().numpy().copy(), times, direction)
    return []


def _draw_choices(axes: Axes, results: Results, point: int, **style: Any) -> None:
    """The shares of staying in i and in j, among the choices of all seeds."""
    counts = np.array([np.nansum(results.table(name, point), 0) for name in TwoState.COUNTS])
    switches_i, stays_i, switches_j, stays_j = block_means(counts, 30)[1]
    with np.errstate(invalid="ignore"):
        axes.plot(stays_i / (stays_i + switches_i), stays_j / (stays_j + switches_j), **style)


def paths(results: Results) -> Plate | None:
    """The way that the policy takes on the two-state task."""
    if not all_in(results, TwoState):
        return None
    figure, (axes,) = panels(size=(5.2, 4.6))
    shown = shown_points(results)
    exact = ""
    for point, colour, marker in zip(shown, COLOURS, "ox+s^vD*"):
        style = {"color": colour, "marker": marker, "linestyle": "", "markersize": 4, "fillstyle": "none"}
        _draw_choices(axes, results, point, label=legend_label(results, point), **style)
        if path := _exact_path(results, point):
            axes.plot(*np.array([each.policy[:, 1] for each in path]).T, color=colour, linewidth=0.8)
            exact = (
                "Lines follow the exact gradient. The natural gradient's depends only on the policies that "
                "the weights can express, and the ordinary one's on how they express them."
            )
    limits = (-0.03, 1.03)
    axes.set(xlabel="Pr(stay in i)", ylabel="Pr(stay in j)", xlim=limits, ylim=limits)
    return plate(
        figure,
        "The policy as it learns; the best is at the top left. Marks are the shares of the choices of all "
        "seeds, at even intervals.",
        exact,
        omission(results, shown),
    )
