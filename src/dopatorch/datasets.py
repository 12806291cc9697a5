"""The simulated data that is shipped, for trying out `dopatorch.fit`, `tracks` and `signals`."""

from pathlib import Path

import pandas as pd

CHOICES = Path(__file__).parent / "animals" / "fitting" / "sample.csv"
"""The file that `choices()` reads."""
COHORT = Path(__file__).parent / "animals" / "fitting" / "cohort.csv"
"""The file that `cohort()` reads."""
TRACKS = Path(__file__).parent / "animals" / "tracking" / "sample.csv"
"""The file that `tracks()` reads."""
EVENTS = Path(__file__).parent / "animals" / "signals" / "sample.csv"
"""The file that `events()` reads."""


def choices() -> pd.DataFrame:
    """A row per trial of six forgetful Q-learners, in two sessions of 200 trials of a reversal task."""
    return pd.read_csv(CHOICES)


def cohort() -> pd.DataFrame:
    """A row per trial of 24 forgetful Q-learners in a reversal task, in the groups `sham` and `lesion`.

    They were drawn around α = 0.5 and 0.25 for those groups, and β = 3.3 and `forgetting` = 0.27 for both.
    """
    return pd.read_csv(COHORT)


def tracks() -> pd.DataFrame:
    """A row per position, at 5 Hz, of six model rats in twelve water-maze trials each.

    They swam with `pool=(0, 0, 60)`, `platform=(20, 20, 6)` and `time_limit=40`.
    """
    return pd.read_csv(TRACKS, skiprows=1)


def events() -> pd.DataFrame:
    """A row per cue or reward of three mice, in two sessions of 80 trials.

    A tone pays in 9 trials of 10 after 1.2 to 2.8 s, a light in half of them after 4 s, and a click never.
    """
    return pd.read_csv(EVENTS)
