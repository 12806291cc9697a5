"""A recording beside the models, around each kind of event; and how much of it each explains."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from dopatorch.analysis.figures import COLOURS, GREY, Plate, band, panels, plate, wrapped
from dopatorch.animals.signals.read import RUN
from dopatorch.animals.signals.timeline import OUTCOMES

LAGS = np.linspace(-1, 4, 101)  # seconds
NEAR = 0.5  # seconds. A time that has no sample this near lies in a gap.
MOST_KINDS = 12
MOST_MODELS = 6


def around(samples: pd.DataFrame, column: str, marks: pd.DataFrame) -> pd.DataFrame:
    """A row for each kind of event and subject, with the mean at `LAGS`, less that of the second before."""
    found = []
    sessions = dict(list(samples.groupby(RUN)))
    for run, own in marks.groupby(RUN):
        time, trace = sessions[run][["time", column]].to_numpy().T
        wanted = own.time.to_numpy()[:, None] + LAGS
        next_time = time[np.searchsorted(time, wanted).clip(max=len(time) - 1)]
        courses = np.where(abs(next_time - wanted) <= NEAR, np.interp(wanted, time, trace), np.nan)
        found.append(pd.DataFrame(courses, pd.MultiIndex.from_frame(own[["kind", "subject"]])))
    table = pd.concat(found)
    return table.sub(table.loc[:, LAGS < 0].mean(axis=1), axis=0).groupby(["kind", "subject"]).mean()


def _place(kind: str) -> tuple[int, str]:
    """Cues come first, then their rewards, their omissions and other rewards."""
    return next((k for k, start in enumerate(OUTCOMES) if kind.startswith(start)), -1), kind


def events(signals: Mapping[str, pd.DataFrame], marks: pd.DataFrame, regressor: str) -> Plate:
    """The mean trace and each model's signal around each kind of event. The best model comes first."""
    counts = marks.kind.value_counts()
    kinds = sorted(counts.index[:MOST_KINDS], key=_place)
    first = next(iter(signals.values()))
    cues = sum(not kind.startswith(OUTCOMES) for kind in kinds)
    across = cues if 3 <= cues <= 4 else 4  # so that a cue's outcomes tend to lie below it
    figure, axes = wrapped(len(kinds), across, (2.7, 2.1), sharex=True, sharey=True)
    if "data" in first:
        data = around(first, "data", marks)
        for panel, kind in zip(axes, kinds):
            band(panel, LAGS, data.loc[kind].to_numpy(), color="black", label="Data")
    for (name, own), colour in zip(signals.items(), COLOURS[:MOST_MODELS]):
        if "data" in own:
            own = own.assign(fitted=own.fitted.where(own.data.notna()))
        means = around(own, "fitted" if "data" in own else regressor, marks).groupby("kind").mean()
        for panel, kind in zip(axes, kinds):
            panel.plot(LAGS, means.loc[kind], color=colour, label=name, linewidth=1)
    for panel, kind in zip(axes, kinds):
        panel.axvline(0, color=GREY, linestyle=":", linewidth=0.8, zorder=0)
        panel.set_title(f"{kind[:36]} ({counts[kind]:,})")
    for panel in axes[-across:]:
        panel.set_xlabel("Time from the event (s)")
        panel.tick_params(labelbottom=True)
    for panel in axes[::across]:
        panel.set_ylabel("Change in the trace" if "data" in first else f"Sensor's reading of {regressor}")
    return plate(
        figure,
        "The mean around each kind of event, less that of the second before it, with the number of events.",
        "Each subject counts once.",
        "The band is the data's 95% confidence interval over subjects." if "data" in first else "",
        f"These are the {MOST_KINDS} commonest kinds of {len(counts)}." if len(counts) > MOST_KINDS else "",
        f"The first {MOST_MODELS} models are shown." if len(signals) > MOST_MODELS else "",
    )


def ranking(table: pd.DataFrame, order: list[str]) -> Plate:
    """Each model's held-out variance explained, with a line for each subject."""
    shares = 100 * table.pivot(index="model", columns="subject", values="held_out").loc[order]
    figure, (axes,) = panels(size=(5.5, 1 + 0.45 * len(order)))
    colours = [COLOURS[k] if k < MOST_MODELS else GREY for k in range(len(order))]
    axes.barh(order, shares.mean(axis=1), height=0.6, color=colours, alpha=0.6)
    axes.plot(shares.to_numpy(), range(len(order)), "k.-", linewidth=0.4, markersize=3)
    axes.set(xlabel="Held-out variance explained (%)")
    axes.invert_yaxis()
    return plate(figure, "What each model explains of the trace where it was not fitted. Dots are subjects.")
