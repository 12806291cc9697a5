"""Simulates `dopatorch.datasets.cohort()`: forgetful rats in a reversal task, half of which learn slowly."""

import numpy as np
import pandas as pd
from scipy.special import expit

from dopatorch.animals.fitting.choices import Choices
from dopatorch.animals.fitting.simulated import likely_payoffs, simulate
from dopatorch.datasets import COHORT
from dopatorch.experiments.animals.models import models

RATS = 24
TRIALS = 200

random = np.random.default_rng(0)
(model,) = models("forgetting", {}, {})
lesioned = np.arange(RATS) % 2
alpha = expit(random.normal(np.where(lesioned, -1.1, 0), 0.5))
beta = np.exp(random.normal(1.2, 0.3, RATS))
forgetting = expit(random.normal(-1, 0.5, RATS))

rat, trial = np.divmod(np.arange(RATS * TRIALS), TRIALS)
group = np.where(lesioned[rat], "lesion", "sham")
trials = pd.DataFrame({"subject": rat + 1, "group": group, "session": 1, "choice": 0, "reward": trial % 2})
trials["reward_probability_L"] = np.where(trial // 25 % 2, 0.2, 0.8)
trials["reward_probability_R"] = 1 - trials.reward_probability_L
design = Choices(trials, ["L", "R"])
trials = simulate(model, design, np.column_stack([alpha, beta, forgetting]), likely_payoffs(design)).trials
trials["choice"] = trials.choice.map(dict(enumerate(design.arms)))
trials.drop(columns="session").to_csv(COHORT, index=False, float_format="%g")
