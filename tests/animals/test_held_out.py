import choice_reference as reference
import numpy as np
import pandas as pd
import pytest

import dopatorch
from dopatorch.animals.fitting.choices import read_choices
from dopatorch.animals.fitting.held_out import earlier
from dopatorch.errors import SettingError


def subjects(lengths):
    random = np.random.default_rng(0)
    rows = [
        (k, trial // 50, *row)
        for k, length in enumerate(lengths)
        for trial, row in enumerate(reference.bandit_subject(0.3, 3, length, random))
    ]
    return pd.DataFrame(rows, columns=["subject", "session", "choice", "reward"])


def test_late_choices_are_scored_with_the_estimates_from_the_early_ones():
    trials = subjects([120, 80])
    fits = dopatorch.fit(trials, held_out=0.25, verbose=False)
    early = pd.concat([trials[:90], trials[120:180]])
    trained = dopatorch.fit(early, verbose=False).table
    assert fits.table.held_out_trials.tolist() == [30, 20]
    for k, late in enumerate([30, 20]):
        parameters = dict(trained.loc[k, ["alpha", "beta"]])
        sessions = reference.sessions_of(trials[trials.subject == k])
        costs = [cost for each in sessions for cost, _, _ in reference.trial_by_trial(each, parameters)]
        assert fits.table.held_out_nll[k] == pytest.approx(sum(costs[-late:]))
    assert fits.comparison()["held-out NLL"][0] == round(fits.table.held_out_nll.sum(), 1)


def test_the_end_is_that_in_time_and_missed_trials_do_not_count():
    trials = subjects([12]).assign(cue=["a", "b"] * 6).astype({"choice": object})
    trials.loc[[0, 11], "choice"] = None
    early = earlier(read_choices(trials, {"stimulus": "cue"}), 0.3)
    assert sorted(early.answered.line) == list(range(3, 10))


@pytest.mark.parametrize("share", [0.01, 0.99])
def test_a_share_that_leaves_nothing_on_one_side_is_refused(share):
    with pytest.raises(
        SettingError, match="leaves subject 1 no choice to fit, or none to predict: it has 20"
    ):
        dopatorch.fit(subjects([100, 20]), held_out=share, verbose=False)
