"""A multirun trains its jobs as one population, and each is what it would have been alone."""

import json
import os
import signal
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
import torch
import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.errors import ConfigCompositionException
from hydra.types import RunMode
from omegaconf import OmegaConf

import dopatorch
from dopatorch.experiments.batch import Batch
from dopatorch.experiments.config_files import search_path
from dopatorch.experiments.job import Job
from dopatorch.experiments.loader import Loader
from dopatorch.experiments.multirun import job_folders
from dopatorch.training import checkpoint
from dopatorch.training.grid import axes
from dopatorch.training.joint import Joint
from dopatorch.training.run import Run

SMALL = ("experiment=cliff", "seeds=3", "episodes=6")
slow = pytest.mark.slow
OWN = """
from dopatorch.agents import Sarsa
from dopatorch.core import hyper

LAST = [0.0]


class Bonus(Sarsa):
    def __init__(self, features=None, policy=None, bonus=0.0):
        super().__init__(features, policy)
        self.bonus = hyper(bonus)

    def next_value(self, transition, there):
        return super().next_value(transition, there) + self.bonus


class Leaky(Sarsa):
    def __init__(self, features=None, policy=None, bonus=0.0):
        super().__init__(features, policy)
        LAST[0] = bonus

    def next_value(self, transition, there):
        return super().next_value(transition, there) + LAST[0]


class Reading(Bonus):
    def next_value(self, transition, there):
        return Sarsa.next_value(self, transition, there) + self.settings["bonus"]
"""


@pytest.fixture(autouse=True)
def no_merged_report(monkeypatch):
    """Its figures would take most of these tests' time."""
    monkeypatch.setattr("dopatorch.experiments.terminal.redraw", lambda *_: None)


@pytest.fixture
def joints(monkeypatch):
    """The number of jobs in each population that was trained."""
    sizes = []
    make = Joint.__init__

    def counting(self, members):
        make(self, members)
        sizes.append(len(members))

    monkeypatch.setattr(Joint, "__init__", counting)
    return sizes


def assert_same_jobs(one, other):
    folders = job_folders(Path(one))
    assert folders
    assert folders.keys() == job_folders(Path(other)).keys()
    for name in folders:
        pair = [Path(each, name) for each in (one, other)]
        for table in ("episodes", "learners", "trace"):
            frames = [pd.read_parquet(each / f"{table}.parquet") for each in pair]
            pd.testing.assert_frame_equal(*frames, check_exact=True)
        first, second = (checkpoint.latest(each / "checkpoints")["cohorts"] for each in pair)
        for ours, theirs in zip(first, second, strict=True):
            torch.testing.assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True)
        first, second = (json.loads((each / "summary.json").read_text()) for each in pair)
        assert (first["results"], first["steps"]) == (second["results"], second["steps"])


def sweep_both_ways(command, *arguments):
    for launcher in ("together", "basic"):
        status, _, errors = command(
            "-m", *arguments, f"hydra/launcher={launcher}", f"hydra.sweep.dir={launcher}"
        )
        assert status == 0, errors
    assert_same_jobs("together", "basic")


@pytest.mark.parametrize(
    ("arguments", "sizes"),
    [
        ((*SMALL, "seed=0,7", "agent.alpha=0.1,0.5", "+grid.policy.epsilon=[0.1,0.3]"), [4]),
        pytest.param((*SMALL, "agent.alpha=0.1,0.5", "agent=sarsa,double_q"), [2, 2], marks=slow),
        pytest.param((*SMALL, "agent.gamma=0.9,1", "+grid.agent.lam=[0,0.9]"), None, marks=slow),
        pytest.param(
            ("experiment=cliff", "seeds=2,3", "episodes=4,5", "max_steps=9,50"), [2] * 4, marks=slow
        ),
        pytest.param(("seeds=2", "episodes=3", "agent.alpha=0.3,0.7", "seed=1,2"), [4], marks=slow),
        pytest.param(("experiment=sarsa_vs_q", "seeds=2", "episodes=5", "seed=0,5"), [2], marks=slow),
        pytest.param(
            ("experiment=cliff", "seeds=2", "episodes=4", "evaluation.every=2", "seed=0,2"), [], marks=slow
        ),
        pytest.param((*SMALL, "max_steps=9", "engine=eager", "agent.alpha=0.1,0.5"), [], marks=slow),
    ],
)
def test_each_job_has_the_bits_that_it_would_have_alone(arguments, sizes, command, joints):
    sweep_both_ways(command, *arguments)
    assert sizes is None or joints == sizes


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        pytest.param("Bonus", [2], marks=slow),
        pytest.param("Leaky", [], marks=slow),
        pytest.param("Reading", [], marks=slow),
    ],
)
def test_a_users_agent_is_merged_only_if_its_jobs_differ_in_tensors(
    kind, sizes, command, joints, monkeypatch
):
    Path(f"own_{kind}.py").write_text(OWN)
    monkeypatch.syspath_prepend(os.getcwd())
    sweep_both_ways(command, *SMALL, f"agent._target_=own_{kind}.{kind}", "agent.bonus=0.0,-3.0")
    assert joints == sizes
    first, second = (job.table("steps") for job in dopatorch.load("together").jobs.values())
    assert (first != second).any()


@pytest.mark.parametrize(
    "arguments",
    [
        ("agent.alpha=0.1,0.5", "seed=${hydra:job.num}", "policy.epsilon=${agent.alpha}"),
        pytest.param(
            ("agent=sarsa,reinforce", "episodes=3,4", "hydra.sweep.subdir=${hydra.job.override_dirname}"),
            marks=slow,
        ),
        pytest.param(("agent.gamma=0.5,1", "hydra.sweep.subdir=${agent.gamma}/${hydra.job.id}"), marks=slow),
        pytest.param(("tuned.agent.action_value.alpha=0.2,0.3", "agent=sarsa,double_q"), marks=slow),
        pytest.param(
            ("policy=gibbs,epsilon_greedy", "hydra.sweep.subdir=${hydra:runtime.choices.policy}"), marks=slow
        ),
        pytest.param(
            ("+grid.agent.alpha=[0.1,0.2],[0.3]", "agent.gamma=${oc.select:none,0.5},1"), marks=slow
        ),
        pytest.param(("seed=1,2", "hydra.sweeper.max_batch_size=1"), marks=slow),
    ],
)
def test_configs_and_directories_are_those_of_hydras_own_launcher(arguments, command, monkeypatch):
    monkeypatch.setattr(Batch, "run", lambda self: self.outcomes.update(dict.fromkeys(self.orders, 0.0)))
    monkeypatch.setattr("dopatorch.experiments.launch._run", lambda order: 0.0)
    found = []
    for launcher in ("together", "basic"):
        own = (f"hydra/launcher={launcher}", f"hydra.sweep.dir={launcher}")
        status, _, errors = command("-m", "experiment=cliff", *arguments, *own)
        assert status == 0, errors
        found.append(
            {name: (x / "config.yaml").read_text() for name, x in job_folders(Path(launcher)).items()}
        )
    assert len(found[0]) > 1
    assert found[0] == found[1]


def test_a_reference_on_the_command_line_sees_the_tuned_value_and_the_grids(command, monkeypatch):
    orders = []
    monkeypatch.setattr("dopatorch.experiments.launch._run", orders.append)
    for extra in ("seed=0", "+grid.agent.alpha=[0.2,0.3]"):
        command("experiment=cliff", "policy.epsilon=${agent.alpha}", extra)
    found = [[x.agent["policy"]["epsilon"] for x in order.blueprint.variants] for order in orders]
    assert found == [[0.5], [0.2, 0.3]]


def test_a_command_composes_once_and_the_next_reads_the_files_again(command, monkeypatch):
    orders = []
    monkeypatch.setattr("dopatorch.experiments.launch._run", orders.append)
    Path("my/experiment").mkdir(parents=True)
    usual = ConfigLoaderImpl._load_configuration_impl
    for seeds in (3, 4):
        Path("my/experiment/mine.yaml").write_text(f"# @package _global_\nseeds: {seeds}\n")
        with mock.patch.object(ConfigLoaderImpl, usual.__name__, autospec=True, side_effect=usual) as merging:
            command("--config-dir", "my", "experiment=mine")
        assert merging.call_count == 1
    assert [order.blueprint.settings["seeds"] for order in orders] == [3, 4]


def test_a_multirun_may_leave_a_required_option_to_its_jobs(tmp_path):
    (tmp_path / "mine.yaml").write_text("defaults:\n  - agent: ???\n")
    loader = Loader(search_path([str(tmp_path)]))
    assert "agent" not in loader.compose("mine", ["agent=sarsa,td"], RunMode.MULTIRUN)
    with pytest.raises(ConfigCompositionException, match="must specify 'agent'"):
        loader.compose("mine", [])


def test_the_loader_composes_what_hydras_does():
    path = search_path([])
    loader = Loader(path)
    commands = [
        ["experiment=cliff", "agent.alpha=0.2", "~record.seeds", "+grid.agent.gamma={linear:[0,1],n:3}"],
        ["experiment=cliff", "agent={gamma:0.5}", "seed=${seeds}", "figures=[]", "hydra.job.name=x"],
        ["agent.alpha=0.3", "experiment=cliff", "agent.alpha=0.4", "++tuned=null"],
        ["experiment=cliff", "hydra.run.dir=there", "hydra.verbose=true", "hydra.mode=RUN"],
        ["experiment=cliff"],
        ["experiment=conditioning", "++grid.env.design=[A]", "agent=td", "+grid.agent.lam=[0,1]"],
    ]
    for overrides in commands:
        ours, theirs = (
            OmegaConf.to_container(each.load_configuration("config", overrides, RunMode.RUN))
            for each in (loader, ConfigLoaderImpl(path))
        )
        assert axes(ours.pop("grid")) == axes(theirs.pop("grid"))
        assert ours == theirs


def test_a_failure_at_any_stage_costs_the_other_jobs_nothing(command, monkeypatch):
    advance = Run.advance
    evaluate = Job.evaluate

    def failing_advance(run):
        if any((cohort.agent.gamma == 0.25).any() for cohort in run.cohorts) and run.reached:
            raise RuntimeError("in training")
        advance(run)

    def failing_evaluate(job):
        if job.directory.name == "4":
            raise RuntimeError("in a measure")
        return evaluate(job)

    monkeypatch.setattr(Run, "advance", failing_advance)
    monkeypatch.setattr(Job, "evaluate", failing_evaluate)
    status, _, errors = command(
        "-m", *SMALL, "agent.gamma=${none},0.5,7,0.25,0.75,1", "hydra.sweep.dir=sweep"
    )
    assert status == 2
    assert [k for k in range(6) if f"job {k}: error" in errors] == [0, 2, 3, 4]
    runs = dopatorch.load("sweep")
    assert list(runs.jobs) == ["1", "5"]
    monkeypatch.undo()
    alone = dopatorch.experiment("cliff", *SMALL[1:], "agent.gamma=1")
    assert (runs.jobs["5"].table("steps") == alone.table("steps")).all()


@slow
def test_an_option_that_does_not_exist_costs_the_other_jobs_nothing(command):
    status, _, errors = command("-m", *SMALL, "agent=sarse,sarsa", "hydra.sweep.dir=sweep")
    assert status == 2
    assert "job 0: error: unknown agent 'sarse'; did you mean 'sarsa'?" in errors
    assert list(dopatorch.load("sweep").jobs) == ["1"]


@pytest.mark.parametrize("way", ["whole", pytest.param("auto", marks=slow), pytest.param("each", marks=slow)])
def test_a_stopped_sweep_goes_on_to_the_same_bits(way, command, monkeypatch):
    sweep = ("-m", *SMALL, "agent=sarsa,q_learning", "agent.alpha=0.1,0.5")
    assert command(*sweep, "hydra.sweep.dir=straight")[0] == 0
    advance = Run.advance

    def stopping(run):
        advance(run, 7)
        if run.reached == 2:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(Run, "advance", stopping)
        status, _, errors = command(*sweep, "hydra.sweep.dir=stopped")
    assert status == 130
    assert "dopatorch resume=stopped" in errors
    assert checkpoint.latest(Path("stopped/1/checkpoints"))["reached"] == 2
    commands = {
        "whole": [["resume=stopped"]],
        "auto": [[*sweep, "resume=auto", "hydra.sweep.dir=stopped"]],
        "each": [[f"resume=stopped/{k}"] for k in range(4)],
    }
    for arguments in commands[way]:
        status, _, errors = command(*arguments)
        assert status == 0, errors
    assert_same_jobs("stopped", "straight")


@slow
def test_a_finished_sweep_can_be_extended(command, joints):
    sweep = ("-m", "experiment=cliff", "seeds=2", "agent.alpha=0.1,0.5")
    command(*sweep, "episodes=5", "hydra.sweep.dir=short")
    command(*sweep, "episodes=9", "hydra.sweep.dir=long")
    assert command("resume=short", "episodes=9")[0] == 0
    assert joints == [2, 2, 2]
    assert_same_jobs("short", "long")


@slow
def test_a_sweep_ends_with_one_report_and_a_job_draws_on_demand(command, monkeypatch, tmp_path):
    monkeypatch.undo()
    monkeypatch.chdir(tmp_path)
    status, said, _ = command("-m", *SMALL, "agent.alpha=0.1,0.5", "hydra.sweep.dir=sweep")
    assert (status, said.count("Report:")) == (0, 1)
    assert list(Path("sweep").rglob("*.html")) == [Path("sweep/report.html")]
    assert command("report", "sweep/1")[0] == 0
    assert Path("sweep/1/figures/learning.pdf").exists()


@slow
@pytest.mark.filterwarnings("ignore")
def test_optunas_batches_are_merged_and_score_as_they_would_alone(command, joints):
    options = [
        f"hydra.sweeper.{x}" for x in ("n_trials=6", "n_jobs=3", "direction=maximize", "sampler.seed=0")
    ]
    sweep_both_ways(command, *SMALL, "hydra/sweeper=optuna", "agent.alpha=interval(0.01,1)", *options)
    assert joints == [3, 3]
    assert len({Path(each, "optimization_results.yaml").read_text() for each in ("together", "basic")}) == 1


def test_resume_auto_knows_a_run_whose_config_has_another_order_and_leaves_defaults_out(command):
    Path("my").mkdir()
    arguments = ("-cd", "my", *SMALL, "figures=[]", "resume=auto", "hydra.run.dir=run")
    command(*arguments)
    path = Path("run/config.yaml")
    stored = yaml.safe_load(path.read_text())
    del stored["release"]
    agent = stored["variants"][0]["agent"]
    del agent["visit_power"]
    path.write_text(yaml.safe_dump(stored, sort_keys=True))
    Path("run/checkpoints/last.pt").unlink()
    status, _, errors = command(*arguments)
    assert status == 0, errors
    agent["alpha"] = 0.25
    path.write_text(yaml.safe_dump(stored))
    assert "other settings" in command(*arguments)[2]
