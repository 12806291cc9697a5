"""Writes the sample of `dopatorch signals`: the times of cues and rewards in a conditioning design."""

import numpy as np
import pandas as pd

import dopatorch
from dopatorch.datasets import EVENTS

STEP = 0.2  # seconds
CUES = np.array(["tone", "light", "click"])
DESIGN = "90 [tone]+(at=60, jitter=4, sd=2.5, p=0.9), 50 [light]+(at=70, p=0.5), 20 [click]-"

task = dopatorch.envs.Conditioning(DESIGN, steps=71, cue_at=50, interval=10, iti=25.0, background=0.003)
steps = dopatorch.train(dopatorch.agents.RescorlaWagner(), task, seeds=3, record={"seeds": "all"}).trace
steps = steps.assign(mouse="M" + (steps.learner + 1).astype(str), session=steps.episode // 80 + 1)
steps["time (s)"] = STEP * steps.groupby(["mouse", "session"]).cumcount()
cues = steps[steps.step == 50]
events = pd.concat([cues.assign(event=CUES[cues.trial_type]), steps[steps.reward > 0].assign(event="reward")])
events["time (s)"] += np.random.default_rng(0).uniform(0, 0.004, len(events))  # a rig's clock is not exact
table = events.sort_index()[["mouse", "session", "time (s)", "event"]]
table.to_csv(EVENTS, index=False, float_format="%.3f", lineterminator="\n")
