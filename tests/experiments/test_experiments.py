"""What must hold for every shipped config."""

import inspect
import json
from collections import Counter

import pandas as pd
import pytest
import yaml

from dopatorch.experiments import CONF, GROUPS
from dopatorch.experiments.assemble import locate
from dopatorch.experiments.compose import composer
from dopatorch.experiments.resolve import tuned_config

EXPERIMENTS = sorted(path.stem for path in CONF.glob("experiment/*.yaml"))
OPTIONS = [(group, path.stem) for group in GROUPS for path in sorted(CONF.glob(f"{group}/*.yaml"))]


def figure_names(config):
    """The names under which the listed figures are saved. One that comes again gets a number."""
    entries = [each if isinstance(each, str) else next(iter(each)) for each in config["figures"]]
    counts = Counter(entry.rpartition(".")[2] for entry in entries)
    return {name if k == 0 else f"{name}_{k + 1}" for name, count in counts.items() for k in range(count)}


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_an_experiment_runs_and_draws_every_figure_that_it_lists(name, command, tmp_path):
    config = tuned_config(composer("config"), [f"experiment={name}"]).config
    episodes = min(3, config["episodes"]) if isinstance(config["episodes"], int) else 3
    overrides = [f"episodes={episodes}"]
    if "divergence" in figure_names(config):  # it needs a rat that diverged; by these limits nearly all do
        limits = "criterion:1e6,window:1,last:1,divergent:1"
        overrides = ["episodes=8", f"measures=[{{navigation.convergence:{{{limits}}}}}]"]
    status, _, errors = command(f"experiment={name}", "seeds=2", *overrides, "hydra.run.dir=run")
    assert status == 0, errors
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["engine"] == "fused"
    assert pd.read_parquet(tmp_path / "run/episodes.parquet").steps.sum() == summary["steps"]
    assert "<img" in (tmp_path / "run/report.html").read_text()
    assert figure_names(config) <= {path.stem for path in tmp_path.glob("run/figures/*.png")}


@pytest.mark.parametrize(("group", "option"), OPTIONS)
def test_an_option_names_a_class_and_only_its_settings(group, option):
    config = yaml.safe_load((CONF / group / f"{option}.yaml").read_bytes())
    parameters = inspect.signature(locate(config["_target_"]).__init__).parameters
    assert config.keys() - {"_target_", "defaults"} <= parameters.keys()
