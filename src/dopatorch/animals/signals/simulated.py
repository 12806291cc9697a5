"""What a fibre photometer would make of a signal."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from dopatorch.animals.signals.read import RUN
from dopatorch.animals.signals.sensor import Kernel

BLEACHING = 1200.0  # seconds, in which the baseline falls by a factor of e
WANDER = 20.0  # seconds, for which a slow disturbance lasts
TRANSIENTS = 0.2  # a second, which no event explains


def photometry(signals: pd.DataFrame, column: str, kernel: Kernel, noise: float, seed: int) -> pd.DataFrame:
    """A trace in which a signal of 1 is at first a ΔF/F of 1, with everything else in proportion to `noise`.

    The baseline bleaches from 5, and the response loses up to a fifth. White noise and a slow wander each
    have the standard deviation `noise`, and spontaneous transients have twice that as their mean height.
    """
    random = np.random.default_rng(seed)
    traces = []
    for _, own in signals.groupby(RUN, sort=False):
        count = len(own)
        interval = own.time.diff().median()
        left = np.exp(-(own.time - own.time.iloc[0]).to_numpy() / BLEACHING)
        keeps = np.exp(-interval / WANDER)
        wander = lfilter([np.sqrt(1 - keeps**2)], [1, -keeps], random.normal(size=count))
        bursts = random.exponential(2, count) * (random.random(count) < TRANSIENTS * interval)
        levels = zip(kernel.impulses(interval)[1], kernel.fading(np.array([interval]))[0])
        transients = sum(lfilter([height], [1, -fading], bursts) for height, fading in levels)
        response = (0.8 + 0.2 * left) * (own[column] + noise * transients)
        trace = 5 * left + response + noise * (wander + random.normal(size=count))
        traces.append(own[[*RUN, "time"]].assign(signal=trace))
    return pd.concat(traces, ignore_index=True)
