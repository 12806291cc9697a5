"""The figures of a fit's report."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from dopatorch.analysis.figures import COLOURS, GREY, Plate, legend, panels, plate, wrapped
from dopatorch.analysis.statistics import block_means
from dopatorch.animals.fitting.choices import Choices
from dopatorch.animals.fitting.design import in_time
from dopatorch.animals.fitting.fit import Fit
from dopatorch.animals.fitting.recovery import Check

SHOWN_SUBJECTS = 4
BLOCKS = 25


def comparison(fits: Sequence[Fit]) -> Plate:
    """Each subject's gain in BIC over random choice, model by model."""
    figure, (axes,) = panels(size=(5.5, 1.4 + 0.4 * len(fits)))
    for k, fit in enumerate(fits):
        chance = 2 * fit.choices.chance
        gain = chance - fit.table.bic.to_numpy()
        spread = np.linspace(-0.25, 0.25, len(gain) + 2)[1:-1]
        axes.plot(gain, k + spread, "o", color=COLOURS[k % len(COLOURS)], alpha=0.5, markersize=4)
        axes.plot([gain.mean()] * 2, [k - 0.35, k + 0.35], color="black")
    axes.axvline(0, color=GREY, linestyle=":")
    axes.set_yticks(range(len(fits)), [fit.model.name for fit in fits])
    axes.set(xlabel="BIC of random choice − BIC of the model", ylim=(len(fits) - 0.5, -0.5))
    return Plate(
        figure,
        "How much better each model explains the choices than chance does, after paying for its parameters. "
        "A dot is a subject, in the same order in every row, and a bar their mean. Further right is better.",
    )


def staying(choices: Choices, threshold: float) -> np.ndarray:
    """How often each subject repeats a choice after a reward above `threshold`, and after one that is not."""
    trials = choices.answered
    following = trials.groupby([choices.runs[trials.index], choices.situations]).choice.shift(-1)
    is_free = True if choices.offered is None else choices.offered.sum(1) > 1
    stays = (following == trials.choice).astype(float).where(following.notna() & is_free)
    rates = stays.groupby([trials.subject, trials.reward > threshold]).mean().unstack()
    return rates.reindex(index=choices.subjects, columns=[True, False]).to_numpy(float)


def win_stay(real: Choices, checks: Mapping[str, Check]) -> Plate | None:
    """Observed against simulated rates of repeating a choice, or None without simulations or rewards."""
    if not checks or real.answered.reward.nunique() == 1:
        return None
    figure, both = panels(2, sharex=True, sharey=True)
    threshold = real.answered.reward.mean()
    observed = staying(real, threshold)
    for name, check in checks.items():
        rates = pd.DataFrame(staying(check.refit.choices, threshold))
        simulated = rates.groupby(rates.index % len(observed)).mean().to_numpy()
        for axes, x, y in zip(both, observed.T, simulated.T):
            axes.plot(x, y, "o", alpha=0.6, markersize=4, label=name)
    for axes, title in zip(both, ("above", "at or below")):
        axes.axline((0.5, 0.5), slope=1, color=GREY, linestyle=":")
        axes.set(title=f"After a reward {title} {threshold:.2g}", xlabel="Pr(stay), observed")
    both[0].set_ylabel("Pr(stay), simulated")
    legend(figure, both[0])
    return Plate(
        figure,
        "How often each subject repeats its choice after a reward above the mean and after any other, beside "
        "agents that choose freely with its parameters. Dots off the diagonal show what a model misses.",
    )


def _course(
    choices: Choices, rows: pd.DataFrame, arm: str, values: pd.Series
) -> tuple[np.ndarray, np.ndarray]:
    """Block means of `values` over one subject's `rows`, counting those with `arm` among several options."""
    if choices.is_two_step:  # at the second stage, an arm is another option
        rows = rows[rows.step == 0]
    offers = rows.filter(regex="^offered_")
    counts = np.ones(len(rows), bool) if offers.empty else offers[f"offered_{arm}"] & (offers.sum(axis=1) > 1)
    blocks = max(1, min(BLOCKS, len(rows) // 10))
    x, (sums, shares) = block_means(np.array([values[rows.index] * counts, counts], float), blocks)
    return x, sums / np.where(shares, shares, np.nan)


def _shown_arm(choices: Choices) -> int:
    """The last of the arms that are on offer most often, beside another."""
    if (offered := choices.offered) is None:
        return len(choices.arms) - 1
    times = offered[offered.sum(1) > 1].sum(0)
    return int(np.flatnonzero(times == times.max())[-1])


def time_course(fit: Fit, check: Check | None) -> Plate:
    """A few subjects' choices over trials, beside the model's predictions and simulations."""
    choices = fit.choices
    subjects = choices.subjects
    number = _shown_arm(choices)
    arm = choices.arms[number]
    regressors = fit.regressors().query("not missed")
    shown = min(len(subjects), SHOWN_SUBJECTS)
    figure, rows = panels(1, shown, size=(6.8, 1.3 + 0.7 / shown), sharey=True)
    for k, axes in enumerate(rows):
        own = regressors[regressors.subject == subjects[k]]
        axes.plot(*_course(choices, own, arm, own.choice == arm), "o-", color="black", ms=3, label="Observed")
        axes.plot(*_course(choices, own, arm, own[f"probability_{arm}"]), label="Predicted one trial ahead")
        if check:
            trials = check.refit.choices.answered
            copies = in_time(trials[trials.subject % len(subjects) == k]).groupby("subject")
            courses = [_course(choices, each, arm, each.choice == number) for _, each in copies]
            means = pd.DataFrame([y for _, y in courses], columns=courses[0][0])
            axes.plot(means.mean(), color=COLOURS[1], label="Simulated")
            band = means.quantile([0.1, 0.9]).to_numpy()
            axes.fill_between(means.columns, *band, color=COLOURS[1], alpha=0.2, lw=0)
        axes.set(title=f"Subject {str(subjects[k])[:40]}", ylabel=f"Pr(“{arm[:12]}”)", ylim=(-0.05, 1.05))
    rows[-1].set_xlabel("Steps" if choices.has_steps and not choices.is_two_step else "Trials with a choice")
    return plate(
        figure,
        f"How often {shown} of the {len(subjects)} subjects chose “{arm}”, in blocks of trials, beside "
        f"{fit.model.name}.",
        "" if choices.offered is None else "Only the choices in which it was one of several options count.",
        "The prediction knows the subject's own history.",
        "Simulated agents choose freely; where there are several, a band holds 80%." if check else "",
        "Look for swings that the model misses.",
    )


def recovery(check: Check | None) -> Plate | None:
    """Recovered against true parameters, or None without simulations or free parameters."""
    if check is None or not check.refit.model.free:
        return None
    names = list(check.refit.model.free)
    found = check.refit.estimates
    figure, every = wrapped(len(names), 3, (2.7, 2.5))
    for axes, name, x, y in zip(every, names, check.truth.T, found.T):
        axes.plot(x, y, "o", alpha=0.4, markersize=4)
        axes.axline((x.mean(), x.mean()), slope=1, color=GREY, linestyle=":")
        varied = np.ptp(x) > 0 and np.ptp(y) > 0
        axes.set(xlabel=f"True {name}", ylabel=f"Recovered {name}")
        axes.set_title(f"r = {np.corrcoef(x, y)[0, 1]:.2f}" if varied else "")
    return Plate(
        figure,
        f"Parameter recovery, {check.refit.model.name}: {len(found)} agents simulated from the estimates, "
        "each with a real subject's trials, and fitted again. The scatter about the diagonal shows how "
        "uncertain an estimate is.",
    )
