"""How often a first choice in the two-step task is repeated, by what followed it."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dopatorch.analysis.figures import COLOURS, Plate, plate, wrapped
from dopatorch.analysis.figures.selection import averaging, legend_label, omission, shown_points
from dopatorch.analysis.measures import Measure
from dopatorch.analysis.statistics import mean_interval
from dopatorch.training.results import Results

KINDS = ["rewarded common", "rewarded rare", "unrewarded common", "unrewarded rare"]


def stays(trials: pd.DataFrame, runs: pd.Series) -> pd.DataFrame:
    """A column for each of `KINDS`: 1 where the run's next trial repeats the choice, and 0 where it does not.

    `trials` has `choice`, `common` and `rewarded`. Cells of other kinds are NaN, and so are those that a
    choice of NaN follows.
    """
    following = trials.choice.groupby(runs).shift(-1)
    stayed = (following == trials.choice).astype(float).where(following.notna() & trials.choice.notna())
    kind = 2 * ~trials.rewarded + ~trials.common
    return pd.DataFrame({name: stayed.where(kind == k) for k, name in enumerate(KINDS)})


def draw_stays(axes: Axes, heights: np.ndarray, samples: np.ndarray) -> None:
    """A bar for each of `KINDS`, with the 95% interval of the mean of `samples`, (individuals, kinds)."""
    places = np.array([-0.2, 0.2, 0.8, 1.2])
    axes.bar(places[::2], heights[::2], 0.38, color=COLOURS[0], label="Common")
    axes.bar(places[1::2], heights[1::2], 0.38, color=COLOURS[1], label="Rare")
    _, low, high = mean_interval(samples)
    axes.vlines(places, low, high, color="black")
    axes.set_xticks([0, 1], ["Rewarded", "Unrewarded"])
    axes.set(ylim=(0, 1), ylabel="Probability of staying")
    axes.label_outer()


def _rates(results: Results) -> np.ndarray:
    """Each learner's probability of staying, (learners, kinds)."""
    episodes = results.episodes
    trials = episodes.assign(rewarded=episodes["return"] > 0, common=episodes.common.astype(bool))
    rates = stays(trials, episodes.learner).groupby(episodes.learner).mean()
    return rates.reindex(range(results.size)).to_numpy()


def staying(results: Results) -> dict[str, Measure]:
    """The effect of a reward on staying, and how much greater it is after a common transition than a rare."""
    if "common" not in results.columns:
        return {}
    rates = _rates(results)
    after_common, after_rare = (rates[:, :2] - rates[:, 2:]).T
    return {
        "reward_effect": Measure((after_common + after_rare) / 2, "effect of reward on staying"),
        "interaction": Measure(after_common - after_rare, "reward × transition"),
    }


def plot_staying(results: Results, see: str = "") -> Plate | None:
    """The probability of repeating the first choice, by the last trial's reward and transition."""
    if "common" not in results.columns:
        return None
    shown = shown_points(results)
    rates = results.by_point(np.where(results.overflowed[:, None], np.nan, _rates(results)))
    figure, every = wrapped(len(shown), 4, (2.3, 2.5), sharey=True)
    for axes, point in zip(every, shown):
        draw_stays(axes, mean_interval(rates[point]).mean, rates[point])
        axes.set_title(legend_label(results, point))
    return plate(
        figure,
        "How often the first choice is repeated, by the reward and the transition of the trial before.",
        see,
        averaging(results.settings.seeds),
        omission(results, shown),
    )
