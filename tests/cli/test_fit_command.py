import sys

import pandas as pd
import pytest

from dopatorch.cli.fit import SAMPLE

OWN_AGENT = """
import torch
from dopatorch.agents import Agent
from dopatorch.core import hyper


class Coin(Agent):
    def __init__(self, p=0.5):
        super().__init__()
        self.p = hyper(p)

    def begin_episode(self, observation):
        pass

    def probabilities(self):
        return torch.stack([1 - self.p, self.p], 1)

    def learn(self, transition):
        return {}
"""
OWN_MODEL = "coin: {agent: {_target_: own_coin.Coin}, parameters: {p: {setting: p, bounds: [0.01, 0.99]}}}"


def test_the_command_finds_the_model_that_made_the_sample(command, tmp_path):
    arguments = ["fit", "data=sample", "model=[q_learning,forgetting]", "simulations=6", "hydra.run.dir=out"]
    status, out, _ = command(*arguments, "engine=fused", "threads=1")
    assert status == 0
    assert "Arms: left (" in out
    assert "Rewards: 0 (" in out
    fits, trials = (pd.read_parquet(tmp_path / "out" / f"{name}.parquet") for name in ("fits", "trials"))
    assert list(fits)[:9] == [
        "subject",
        "model",
        "alpha",
        "beta",
        "forgetting",
        "nll",
        "aic",
        "bic",
        "trials",
    ]
    assert fits.groupby("model").bic.sum().idxmin() == "forgetting"
    assert len(trials) == 2 * len(pd.read_csv(SAMPLE))
    assert (tmp_path / "out" / "report.html").read_text("utf-8").count("<img") == 8
    status, _, err = command(*arguments)
    assert status == 2
    assert "name a new directory" in err


def test_a_users_own_model_and_text(command, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "own_coin.py").write_text(OWN_AGENT)
    (tmp_path / "conf" / "model").mkdir(parents=True)
    (tmp_path / "conf" / "model" / "coin.yaml").write_text(OWN_MODEL)
    rows = "".join(f"<b>$x^$</b>,{choice},1\n" for choice in "abbb")
    (tmp_path / "día (1), copy.csv").write_text("subject,choice,reward\n" + rows)
    arguments = ["data=día (1), copy.csv", "model=coin", "simulations=0", "hydra.run.dir=out"]
    assert command("fit", "--config-dir", "conf", *arguments)[0] == 0
    assert pd.read_parquet(tmp_path / "out" / "fits.parquet").p.item() == pytest.approx(0.75, abs=1e-3)
    assert "&lt;b&gt;$x^$&lt;/b&gt;" in (tmp_path / "out" / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("data=null", "name the trials"),
        ("data=absent.csv", "cannot read absent.csv"),
        ("model=q_lerning", "did you mean 'q_learning'"),
        ("restart=3", "did you mean 'restarts'"),
        ("+restart=3", "did you mean 'restarts'"),
        ("columns.stimulus=cue", "no column called 'cue'"),
        ("restarts=0", "restarts=0 is not valid"),
        ("bounds.betta=[0,5]", "did you mean 'beta'"),
        ("bounds.beta=[5,0]", "lower bound comes first"),
        ("bounds.beta=[-1,5]", "policy.beta=-1.0 is not valid"),
        ("priors.beta=[beta,2,2]", "does not cover the bounds"),
        ("priors.alpha=[beta,0.5,2]", "a=0.5 is not valid"),
        ("priors.alpha=[cauchy,0,1]", "'normal', 'beta' or 'gamma'"),
        ("model.q_learning.parameters.beta.setting=policy.bta", "did you mean 'policy.beta'"),
        ("model.q_learning.parameters.beta=3", "is not valid at beta"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing(command, tmp_path, argument, message):
    status, _, err = command("fit", "data=sample", argument, "hydra.run.dir=out")
    assert (status, err.count("\n")) == (2, 1)
    assert message in err
    assert not (tmp_path / "out").exists()


def test_a_subject_with_fewer_choices_than_parameters_is_pointed_out(command, tmp_path):
    rows = [f"long,{k % 2},{k % 3 % 2}" for k in range(30)] + ["brief,0,1", "brief,1,0"]
    (tmp_path / "few.csv").write_text("\n".join(["subject,choice,reward", *rows]))
    status, output, errors = command("fit", "data=few.csv", "model=q_learning", "simulations=0")
    assert not status, errors
    assert "no more free choices than q_learning has parameters: 1" in output + errors
