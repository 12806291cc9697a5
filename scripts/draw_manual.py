"""Draws the pictures of docs/figures again: all but the slow `cartpole`, or those that are named."""

import contextlib
import re
import sys
import tempfile
from pathlib import Path

from PIL import Image

from dopatorch.cli.main import main

FOLDER = Path(__file__).parents[1] / "docs" / "figures"
TUTORIAL = "group_study"  # a page whose code draws its `figure`
TRACKS = "tracks data=sample pool=[0,0,60] platform=[20,20,6] time_limit=40"
SIGNALS = "signals data=sample trace=sample model=[serial_compound,microstimuli,belief_state,rescorla_wagner]"
CURVES = (
    *("basal_ganglia_maze", "cartpole", "cartpole_ppo", "coagents", "coarse_coding", "fast_but_divergent"),
    *("novelty", "rat_mlp", "sarsa_vs_q", "self_stimulation", "dyna_maze", "latent_learning"),
)
# By command, the figure of its report that each picture is
PICTURES = {f"experiment={name}": {name: "learning"} for name in CURVES} | {
    "experiment=agency seeds=2000": {"agency": "learning"},
    "experiment=basal_ganglia": {"basal_ganglia": "last_trial"},
    "experiment=conditioning": {"conditioning_probes": "probes"},
    "experiment=contingency": {"contingency": "degradation"},
    "experiment=detour": {"detour_paths": "paths"},
    "experiment=distributional": {"distributional": "expectiles"},
    "experiment=dopamine_shift": {"dopamine_shift": "over_trials"},
    "experiment=foraging": {"foraging": "rate_maps"},
    "experiment=feedback_ramp": {"feedback_ramp": "approach"},
    "experiment=gradient_variance": {"gradient_variance": "estimates"},
    "experiment=hebbian": {"hebbian": "stability"},
    "experiment=interval": {"conditioning_interval": "against"},
    "experiment=learnt_representation": {"learnt_representation": "hidden_units"},
    "experiment=maze": {"maze": "beside_optimal"},
    "experiment=meta_rl": {"meta_rl": "adaptation"},
    "experiment=nac_sensitivity": {"nac_sensitivity": "heat_maps"},
    "experiment=neural_sarsa": {"neural_sarsa": "navigation", "neural_sarsa_gate": "gates"},
    "experiment=parameterisation": {"parameterisation": "paths"},
    "experiment=plateau": {"plateau": "plateau"},
    "experiment=rat": {"rat_paths": "paths"},
    "experiment=rat_cells seeds=100": {"rat_cells": "learning"},
    "experiment=reflex": {"reflex": "loop"},
    "experiment=replay": {"replay": "replay_order"},
    "experiment=revaluation": {"revaluation": "revaluation"},
    "experiment=reward_probability": {"reward_ramp": "ramp"},
    "experiment=reward_size": {"reward_size": "against"},
    "experiment=schultz": {"schultz_panels": "three_panels", "schultz_rasters": "rasters"},
    "experiment=shortcut_maze": {"shortcut_maze": "cumulative_reward"},
    "experiment=stdp": {"stdp": "window"},
    "experiment=two_step": {"two_step": "staying"},
    "experiment=successor_fields": {"successor_fields": "successor_fields"},
    "experiment=unblocking": {"unblocking": "probes"},
    "experiment=value_rnn": {"value_rnn": "reward_errors"},
    "experiment=variable_delay": {"variable_delay": "delay_errors"},
    "experiment=water_maze": {"water_maze_paths": "paths"},
    "fit data=sample model=[q_learning,forgetting]": {"fit_choices": "choices", "fit_selection": "selection"},
    SIGNALS: {"signals_events": "events"},
    TRACKS: {"tracks_paths": "paths", "tracks_replay": "replay", "tracks_trials": "trials"},
}


def draw(command: str, pictures: dict[str, str]) -> None:
    with tempfile.TemporaryDirectory() as run:
        if status := main([*command.split(), f"hydra.run.dir={run}"]):
            sys.exit(status)
        for name, figure in pictures.items():
            keep(Path(run, "figures", f"{figure}.png"), name)


def draw_tutorial() -> None:
    page = (FOLDER.parent / f"{TUTORIAL}.md").read_text(encoding="utf-8")
    names: dict = {}
    with tempfile.TemporaryDirectory() as run, contextlib.chdir(run):
        exec("".join(re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)), names)
        names["figure"].savefig("figure.png", dpi=160)
        keep(Path("figure.png"), TUTORIAL)


def keep(picture: Path, name: str) -> None:
    image = Image.open(picture).convert("RGB")
    image = image.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1)  # which keeps greys grey
    image.save(FOLDER / f"{name}.png", optimize=True)


if __name__ == "__main__":
    known = {name for pictures in PICTURES.values() for name in pictures} | {TUTORIAL}
    wanted = set(sys.argv[1:]) or known - {"cartpole"}
    if unknown := wanted - known:
        sys.exit(f"there is no picture {', '.join(sorted(unknown))}")
    if TUTORIAL in wanted:
        draw_tutorial()
    for command, pictures in PICTURES.items():
        if wanted & pictures.keys():
            draw(command, pictures)
