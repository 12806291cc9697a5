"""Every setting of `tracks` and `fit` changes what they write."""

import itertools

import numpy as np
import pandas as pd
import pytest
from omegaconf import OmegaConf

from dopatorch.experiments.animals import findings, fits, study
from dopatorch.experiments.compose import _keys, composer

SAME_BY_DESIGN = {"data", "engine", "threads", "columns", "replay", "groups", "bounds", "priors"}
TRACKS = [
    *("columns.time=clock", "columns.x=nose_x", "columns.y=nose_y", "columns.subject=null"),
    *("columns.group=null", "columns.day=null", "columns.trial=null", "columns.reward=null"),
    *("columns.confidence=null", "bodypart=nose", "confidence=0.1", "max_speed=15", "namesakes=different"),
    *("unit=0.9", "time_unit=0.11", "pool=[0,0,70]", "platform=[20,0,4]", "time_limit=3", "stay=0"),
    *("step_time=0.3", "resting=15", "seed=1", "seeds=3"),
    *("wall=30", "zones={near:[0,0,20]}", "probes=[4]", "groups.file=groups.csv", "groups.names={a:c}"),
    *("groups.subject=rat", "groups.column=sex", "groups.where={cohort:1}"),
    *("replay.rate=1", "replay.horizon=1", "replay.trace=0", "replay.cells=9", "replay.sigma=9"),
]
FIT = [
    *("columns.subject=null", "columns.choice=other", "columns.reward=other", "columns.session=null"),
    *("columns.stimulus=other", "columns.group=null", "columns.trial=null", "columns.schedule=null"),
    *("columns.state=other", "columns.step=other", "columns.options=other", "positions=[0,1]"),
    *("arms=[1,0]", "missed=null", "rewards=[0,2]", "bounds.beta=[1,2]", "priors.alpha=[beta,9,9]"),
    *("restarts=1", "simulations=4", "seed=1", "model=forgetting", "held_out=0.3"),
    *("hierarchical=true", "intervals=0.8", "frequency_prior=0.5", "confusion=false", "draws=50"),
]


@pytest.mark.parametrize(("name", "changes"), [("tracks", TRACKS), ("fit", FIT)])
def test_every_setting_is_perturbed(name, changes):
    config = OmegaConf.to_container(composer(name)([]))
    settings = {key for key in _keys(config) if not key.startswith(("hydra", "model."))}
    assert len(settings) > len(changes)
    assert settings - SAME_BY_DESIGN <= {change.partition("=")[0] for change in changes}


def assert_each_matters(command, directory, usual, changes, extra):
    def outcome(number, *change):
        extra.clear()
        status, _, errors = command(*usual, *change, f"hydra.run.dir=run{number}")
        assert status in (0, 2), errors
        files = sorted((directory / f"run{number}").glob("*.parquet"))
        return status, [pd.read_parquet(file).to_json(double_precision=15) for file in files], list(extra)

    before = outcome("")
    assert before[0] == 0
    assert outcome("again") == before
    assert [change for k, change in enumerate(changes) if outcome(k, change) == before] == []


@pytest.mark.slow
def test_each_setting_of_tracks_changes_the_result(command, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    pieces = []
    for group, trial in itertools.product("ab", (1, 2)):
        x = np.cumsum(random.uniform(0.5, 3, 50)) - 40
        y = random.normal(0, 0.5, 50)
        samples = {"time": np.arange(50), "clock": 2 * np.arange(50), "reward": random.integers(2, size=50)}
        pose = {"body_x": x, "body_y": y, "body_score": random.uniform(0.4, 1, 50), "nose_x": x + 1}
        labels = {"rat": 1, "group": group, "day": 1 + (group == "b"), "trial": trial}
        pieces.append(pd.DataFrame(labels | samples | pose | {"nose_y": y + 1}))
    pd.concat(pieces).to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "groups.csv").write_text("rat,group\n1,c\n")
    generated = []

    def keep_the_models_side(summary, sections):
        generated.append(sections[0].tables[0][1].to_json())

    monkeypatch.setattr(findings, "write_page", keep_the_models_side)
    monkeypatch.setattr(study, "draw", lambda *_: {})
    usual = ["tracks", "data=a.csv", "unit=cm", "time_unit=0.1", "namesakes=same", "platform=[0,0,6]"]
    assert_each_matters(command, tmp_path, [*usual, "seeds=2", "replay.cells=20"], TRACKS, generated)


@pytest.mark.slow
def test_each_setting_of_fit_changes_the_result(command, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    trials = pd.DataFrame(
        {key: random.integers(2, size=80) for key in ("subject", "session", "reward", "other")}
    )
    trials = trials.assign(choice=random.choice(3, 80, p=[0.7, 0.2, 0.1]), trial=random.permutation(80))
    trials = trials.assign(group="a", reward_probability_0=0.8, reward_probability_1=0.2)
    trials.to_csv(tmp_path / "a.csv", index=False)
    simulated = []

    def keep_the_simulations(result, directory):
        simulated.extend(check.refit.choices.trials.to_json() for check in result._checks.values())
        return []

    monkeypatch.setattr(findings, "write_page", lambda *_: None)
    monkeypatch.setattr(fits.Fits, "_sections", keep_the_simulations)
    usual = ["fit", "data=a.csv", "missed=2", "simulations=2", "threads=1"]
    assert_each_matters(command, tmp_path, usual, FIT, simulated)


@pytest.mark.parametrize("idle", ["priors.alpha=[beta,2,2]", "restarts=3"])
def test_settings_of_the_search_need_something_to_search(command, idle):
    status, _, errors = command("fit", "data=sample", "bounds.alpha=[0.5,0.5]", "bounds.beta=[1,1]", idle)
    assert status == 2
    assert "has no effect" in errors
