"""Figures that set the animals beside the models."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dopatorch.analysis.figures import COLOURS, WIDE, Plate, legend, panels, spread
from dopatorch.analysis.figures.arenas import draw_goal, draw_path
from dopatorch.animals.tracking.group_figures import MODEL, draw_trials
from dopatorch.animals.tracking.measure import TURNS, Gait
from dopatorch.animals.tracking.track import Disc, Track, by_subject
from dopatorch.animals.tracking.units import common_unit
from dopatorch.envs import Arena
from dopatorch.envs.layout import Goal

SHOWN_SECONDS = 120
ANIMALS = COLOURS[0]


def _examples(tracks: Sequence[Track], most: int) -> list[int]:
    """Tracks from early to late of the subject that has most, or else of different subjects."""
    own = max(by_subject(tracks), key=len)
    own = own if len(own) > 1 else list(range(len(tracks)))
    return [own[k] for k in spread(0, len(own) - 1, most)]


def _title(track: Track) -> str:
    return track.name if len(track.name) <= 30 else "…" + track.name[-29:]


def paths(
    tracks: Sequence[Track],
    generated: Sequence[np.ndarray],
    arena: Arena,
    platform: Disc | None,
    step_time: float,
) -> Plate:
    """A few real paths, above paths that the rat model generated."""
    shown = [tracks[k] for k in _examples(tracks, min(4, len(generated)))]
    figure, axes = panels(len(shown), 2, size=(2.6, 2.6), sharex=True, sharey=True)
    for track, path, real, model in zip(shown, generated, axes, axes[len(shown) :]):
        early = track.time - track.time[0] <= SHOWN_SECONDS
        draw_path(real, arena, np.where(track.seen[:, None], track.position, np.nan)[early], color=ANIMALS)
        steps = round(min(track.duration, SHOWN_SECONDS) / step_time)
        draw_path(model, arena, path[: steps + 1], color=MODEL)
        real.set_title(_title(track))
        model.set_title("Generated")
        if platform:
            draw_goal(real, Goal(centre=platform[:2], radius=platform[2]), 0)
    unit = common_unit(tracks)
    for panel in axes:
        panel.set(xlabel=f"x ({unit})", ylabel=f"y ({unit})")
        panel.autoscale()  # real positions may lie outside the outline
        panel.label_outer()
    return Plate(
        figure,
        f"Above, real paths, for up to {SHOWN_SECONDS} s. Below, paths as long in time from the rat model, "
        "with the estimated steps and turns, no goal and no learning. Dots are starts. The model knows only "
        "eight directions, and is not drawn to walls.",
    )


def statistics(real: Gait, generated: Gait, step_time: float, unit: str) -> Plate:
    """The distributions of steps, turns and straight segments, real and generated."""
    figure, (steps, turns, segments) = panels(3, size=(3.2, 2.9))
    bins = {
        field: np.linspace(
            0, 1.05 * max(np.quantile(getattr(x, field), 0.995) for x in (real, generated)), 26
        )
        for field in ("steps", "segments")
    }
    if bins["segments"][1] < (step := real.steps.mean()):  # narrower bins would count whole steps, as a comb
        bins["segments"] = np.arange(-step / 2, bins["segments"][-1] + step, step).clip(0)
    for side, gait, label, colour in ((-1, real, "Animals", ANIMALS), (1, generated, "Rat model", MODEL)):
        turns.bar(np.add(TURNS, 9 * side), gait.turn_shares(), 18, color=colour, label=label)
        for panel, (field, edges) in zip((steps, segments), bins.items()):
            values = getattr(gait, field)
            panel.stairs(np.histogram(values, edges)[0] / len(values), edges, color=colour, linewidth=1.3)
    steps.set(xlabel=f"Step in {step_time:.3g} s ({unit})", ylabel="Share of steps")
    turns.set(xlabel="Turn to either side (°)", ylabel="Share of turns", xticks=TURNS)
    segments.set(xlabel=f"Straight segment ({unit})", ylabel="Share of segments")
    legend(figure, turns)
    return Plate(
        figure,
        "The model's steps and turns are estimated from the animals', and walls add turns of their own. "
        "Straight segments are not fitted, so they test whether one turn is independent of the last.",
    )


def learning(table: pd.DataFrame, model: pd.DataFrame, overrides: Sequence[str]) -> Plate:
    """The animals' latencies over trials, beside the model's, which has a column for each trial."""
    figure, (axes,) = panels(size=WIDE)
    draw_trials(axes, table, "latency", "Latency (s)", model)
    legend(figure, axes)
    own_pool = any("platform" in each for each in overrides)
    pool = "in their pool" if own_pool else "in its own standard pool (give pool= and platform= for theirs)"
    return Plate(
        figure,
        f"Mean latencies, with 95% intervals. The model swims at the animals' mean speed {pool}. "
        f"Its learning rates are not fitted. It is experiment=water_maze with {' '.join(overrides)}.",
    )


def signals(tracks: Sequence[Track], replayed: pd.DataFrame) -> Plate:
    """The replay's value and δ along a few tracks."""
    shown = _examples(tracks, 4)
    figure, axes = panels(len(shown), 2, size=(2.6 if len(shown) > 1 else 6, 2.1), sharex="col", sharey="row")
    for number, value, delta in zip(shown, axes, axes[len(shown) :]):
        own = replayed[replayed.track == number]
        value.plot(own.time, own.value.mask(own.escaped), color=ANIMALS)
        delta.plot(own.time, own.delta, color=COLOURS[1], linewidth=0.9)
        value.set(title=_title(tracks[number]), ylabel="Value V")
        delta.set(xlabel="Time (s)", ylabel="TD error δ")
    for panel in axes:
        panel.label_outer()
    return Plate(
        figure,
        "The value and the TD error of a learner that follows the animal's own paths. Where rewards recur "
        "at one place, value builds up on the approach, and δ at the reward shrinks.",
    )
