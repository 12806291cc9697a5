"""The stay probabilities of a two-step task's subjects, beside those of the fitted models."""

from collections.abc import Mapping

import pandas as pd

from dopatorch.analysis.figures import Plate, plate, wrapped
from dopatorch.animals.fitting.choices import Choices
from dopatorch.animals.fitting.codes import MISSED
from dopatorch.animals.fitting.recovery import Check
from dopatorch.studies.two_step import KINDS, draw_stays, stays


def stays_by_trial(choices: Choices, threshold: float) -> pd.DataFrame:
    """`stays` for each trial, indexed by subject. A missed trial breaks the pairs on either side of it."""
    rows = choices.trials.assign(rewarded=choices.trials.reward.shift(-1) > threshold)
    trials = rows[rows.step == 0]
    trials = trials.assign(
        choice=trials.choice.where(trials.choice != MISSED), common=trials.common.fillna(False).astype(bool)
    )
    return stays(trials, choices.runs[trials.index]).set_axis(trials.subject)


def two_step_stays(real: Choices, checks: Mapping[str, Check]) -> Plate:
    """The probability of repeating a first choice, for the subjects and for each model's simulations."""
    threshold = real.answered.reward[real.answered.ends].mean()
    panels = {"Subjects": real} | {name: check.refit.choices for name, check in checks.items()}
    figure, every = wrapped(len(panels), 4, (2.6, 2.7), sharey=True)
    numbers = []
    for axes, (name, choices) in zip(every, panels.items()):
        stayed = stays_by_trial(choices, threshold)
        pooled = stayed.mean()
        subject = choices.subjects.get_indexer(stayed.index) % len(real.subjects)
        draw_stays(axes, pooled.to_numpy(), stayed.groupby(subject).mean().to_numpy())
        axes.set_title(name)
        numbers.append(f"{name}: {', '.join(f'{x:.3f}' for x in pooled)}.")
    return plate(
        figure,
        "How often the first choice is repeated on the next trial, pooled over subjects. Lines are 95% "
        "intervals of the mean over subjects. Model-free learning follows the reward alone, and planning "
        "reverses its effect after a rare transition.",
        "Each model's agents choose freely, with the subjects' fitted parameters." if checks else "",
        f"The bars are {', '.join(KINDS)}.",
        *numbers,
    )
