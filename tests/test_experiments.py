"""What must hold for every shipped config."""

import inspect
import json

import pandas as pd
import pytest
import yaml

from dopatorch.experiments import CONF, GROUPS
from dopatorch.experiments.assemble import locate
from dopatorch.experiments.compose import composer
from dopatorch.experiments.resolve import tuned_config

EXPERIMENTS = sorted(path.stem for path in CONF.glob("experiment/*.yaml"))
OPTIONS = [(group, path.stem) for group in GROUPS for path in sorted(CONF.glob(f"{group}/*.yaml"))]


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_an_experiment_runs_and_draws(name, command, tmp_path):
    config, _ = tuned_config(composer("config"), [f"experiment={name}"])
    episodes = min(3, config["episodes"]) if isinstance(config["episodes"], int) else 3
    status, _, errors = command(f"experiment={name}", "seeds=2", f"episodes={episodes}", "hydra.run.dir=run")
    assert status == 0, errors
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["engine"] == "fused"
    assert pd.read_parquet(tmp_path / "run/episodes.parquet").steps.sum() == summary["steps"]
    assert "<img" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize(("group", "option"), OPTIONS)
def test_an_option_names_a_class_and_only_its_settings(group, option):
    config = yaml.safe_load((CONF / group / f"{option}.yaml").read_bytes())
    parameters = inspect.signature(locate(config["_target_"]).__init__).parameters
    assert config.keys() - {"_target_", "defaults"} <= parameters.keys()
