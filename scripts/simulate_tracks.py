"""Writes the sample of `dopatorch tracks`: the water-maze model's paths, as a camera would see them."""

import numpy as np
import pandas as pd

import dopatorch
from dopatorch.datasets import TRACKS

pool = ["env.radius=60", "env.platform=[20,20]", "env.platform_radius=6", "env.time_limit=40"]
settings = [*pool, "seeds=6", "episodes=12"]
steps = dopatorch.experiment("water_maze", *settings, "record.seeds=all", "record.episodes=all").trace
random, tracks = np.random.default_rng(0), []
for (rat, trial), own in steps.groupby(["learner", "episode"]):
    path = np.concatenate([own[["x", "y"]][:1], own[["next_x", "next_y"]]])[::-2][::-1]  # 5 Hz, to the end
    path += random.normal(0, 0.2, path.shape)
    path[random.random(len(path)) < 0.005] = np.nan
    labels = {"rat": "ABCDEF"[rat], "day": trial // 4 + 1, "trial": trial % 4 + 1}
    samples = {"time (s)": 0.2 * np.arange(len(path)), "x (cm)": path[:, 0], "y (cm)": path[:, 1]}
    tracks.append(pd.DataFrame(labels | samples))
table = pd.concat(tracks).to_csv(index=False, float_format="%.1f", na_rep="-", lineterminator="\n")
TRACKS.write_text("Simulated tracks from the water-maze actor-critic\n" + table, encoding="utf-8")
