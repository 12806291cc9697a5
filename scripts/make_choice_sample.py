"""Simulates the table behind `dopatorch fit data=sample`: six forgetful agents in a reversal task."""

import numpy as np
import pandas as pd

from dopatorch.animals.fitting.choices import MISSED, Choices
from dopatorch.animals.fitting.simulated import simulate
from dopatorch.datasets import CHOICES
from dopatorch.experiments.animals.models import models

ALPHA = [0.15, 0.25, 0.35, 0.45, 0.55, 0.7]
BETA = [6, 4, 5, 2, 3, 2.5]
FORGETTING = [0.1, 0.4, 0.2, 0.5, 0.3, 0.2]

random = np.random.default_rng(0)
(model,) = models("forgetting", {}, {})
keys = {"subject": [f"m{k}" for k in range(1, 7)], "session": [1, 2], "trial": range(200)}
trials = pd.MultiIndex.from_product(keys.values(), names=keys).to_frame(index=False)
trials = trials.assign(choice=np.where(random.random(len(trials)) < 0.03, MISSED, 0), reward=0.0)
trials["reward_probability_left"] = np.where(trials.pop("trial") // 50 % 2, 0.2, 0.8)
trials["reward_probability_right"] = 1 - trials.reward_probability_left
design = Choices(trials, ["left", "right"])
payoffs = (random.random(design.schedule.shape) < design.schedule).astype(float)
trials = simulate(model, design, np.column_stack([ALPHA, BETA, FORGETTING]), payoffs).trials
trials["choice"] = trials.choice.map(dict(enumerate(design.arms)))
trials.to_csv(CHOICES, index=False, float_format="%g")
