"""A setting that would have no effect is refused, and one that matters somewhere is not."""

import logging
from pathlib import Path

import pytest
import yaml

import dopatorch
from dopatorch import agents, envs, nn
from dopatorch.errors import SettingError
from dopatorch.experiments import CONF
from dopatorch.experiments.assemble import assemble
from dopatorch.experiments.blueprint import CONFIG
from dopatorch.experiments.compose import composer
from dopatorch.experiments.effects import check_run, check_sweep
from dopatorch.experiments.job import Job
from dopatorch.experiments.resolve import resolve


def judged(command, *directories):
    request = resolve(composer("config", directories), f"experiment={command} seeds=1".split())
    run = assemble(request)
    check_run(request, run)
    return run


def train(agent, env, **settings):
    return dopatorch.train(agent, env, **{"episodes": 2, "max_steps": 3, "engine": "eager"} | settings)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("cliff policy.schedule.end=0", "policy.schedule.end would have no effect: it needs schedule.kind="),
        (
            "cliff record.episodes=[60] episodes=60",
            "record.episodes .* an episode 60, and this run has 0 to 59",
        ),
        ("cliff record.episodes=[0,-61] episodes=60", "an episode -61"),
        ("cliff record.episodes=all record.seeds=0", "needs record.seeds or record.learners"),
        ("cliff +tuned.agent.qlearning.alpha=0.1", "'qlearning'; did you mean 'q_learning'"),
        ("cliff +tuned.agent.td.alpha=0.1", "tuned.agent.td.alpha would have no effect"),
        ("cliff +tuned.agent.q_learning.lam=0.1 agent.lam=0.2", "tuned.agent.q_learning.lam would have no"),
        ("cliff +tuned.agent.q_learning.lam=0.1 +grid.agent.lam=[0,1]", "tuned.agent.q_learning.lam would"),
        ("cliff +tuned.agent.q_learning.trace=replacing", "agent.trace would have no effect: it needs lam"),
        ("cliff +tuned.agent.alpha=0.1", "by group and option"),
        ("maze env.change_at=9 env.new_goal=[0,8] episodes=9", "env.change_at .* more than 9 episodes"),
        ("cliff policy.epsilon=0.2 +grid.policy.epsilon=[0,1]", "policy.epsilon is given both"),
        ("cliff policy.epsilon=0.2 +grid.agent.policy.epsilon=[0,1]", "policy.epsilon is given both"),
        ("novelty policy.epsilon=0.2 +grid.agent.learner.policy.epsilon=[0,1]", "is given both"),
        ("cliff +grid.features.bins=[2,3]", "features.bins would have no effect"),
        ("cliff agent=novelty features.bins=10", "features.bins would have no effect"),
        ("mountain_car policy.schedule.kind=linear", "a schedule.end other than epsilon=0"),
        ("reversal agent.gamma=0.5", "agent.gamma .* more than one step"),
        ("water_maze env.time_limit=30 max_steps=5", "env.time_limit .* max_steps=null"),
        ("corridor agent.baseline=false agent.value.initial=1", "agent.value.* baseline=true"),
        ("basal_ganglia policy.beta=2", "policy.beta .* more than one action"),
    ],
)
def test_the_command_refuses(command, message):
    with pytest.raises(SettingError, match=message):
        judged(command)


@pytest.mark.parametrize(
    "command",
    [
        "corridor agent.baseline=false",  # the experiment tunes alpha_v
        "changing_world episodes=3",
        "corridor +grid.agent.baseline=[false,true] agent.alpha_v=0.3",
        "cliff +grid.agent.lam=[0,0.5] agent.trace=replacing",
        "schultz +grid.agent.laser.at=[never,reward] agent.laser.stimulation=1",
        "hebbian agent.total_derivative=true",
        "cliff record.episodes=[59,-60] episodes=60",
    ],
)
def test_the_command_takes_what_matters_somewhere_or_was_not_asked_for(command):
    assert judged(command).size >= 1


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.stem for path in CONF.glob("experiment/*.yaml")))
def test_a_shipped_experiment_has_no_idle_setting(name):
    assert judged(name).size >= 1


def test_a_value_replaces_the_experiments_grid_under_either_spelling(tmp_path, caplog):
    write(tmp_path, {"grid": {"agent.policy.epsilon": [0.1, 0.2]}})
    with caplog.at_level(logging.WARNING):
        run = judged("mine policy.epsilon=0.25", str(tmp_path))
    assert [cohort.agent.policy.epsilon.tolist() for cohort in run.cohorts] == [[0.25]]
    assert "grid over it is dropped" in caplog.text


def write(folder, config):
    (folder / "experiment").mkdir()
    (folder / "experiment/mine.yaml").write_text("# @package _global_\n" + yaml.safe_dump(config))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"tuned": {"policy": {"epsilon_greedy": {"schedule": {"end": 0}}}}}, "policy.schedule.end"),
        ({"features": {"bins": 3}}, "features.bins"),
        ({"conditions": {"a": ["agent.trace=replacing"], "b": []}}, "agent.trace"),
        ({"record": {"episodes": [100]}}, "record.episodes"),
        ({"tuned": {"agent": {"q_learning": {"alpah": 1}}}}, "'alpah'; did you mean 'alpha'"),
    ],
)
def test_an_experiment_of_ones_own_is_judged_too(config, message, tmp_path):
    write(tmp_path, config)
    with pytest.raises(SettingError, match=message):
        judged("mine", str(tmp_path))


def test_a_multirun_is_judged_as_a_whole():
    common = ["experiment=corridor", "seeds=1"]
    check_sweep(composer("config"), [*common, "agent.baseline=false,true", "agent.alpha_v=0.3"])
    for sweep in ("0.1,0.3", "interval(0.1,0.3)"):
        with pytest.raises(SettingError, match="agent.alpha_v would have no effect"):
            check_sweep(composer("config"), [*common, "agent.baseline=false", f"agent.alpha_v={sweep}"])


@pytest.mark.parametrize(
    ("agent", "env", "message"),
    [
        (agents.Sarsa(), envs.Bandit(probabilities=[0.2, 0.8], noise=9), "env.noise .* no probabilities"),
        (agents.Sarsa(nn.OneHot(bins=2)), envs.Cliff(), "features.bins .* continuous states"),
        (agents.Reinforce(baseline=False, alpha_v=0.9), envs.Corridor(), "agent.alpha_v .* baseline=true"),
        (agents.Reinforce(baseline=False, value=nn.MLP()), envs.Corridor(), "agent.value .* baseline=true"),
        (agents.Sarsa(policy=nn.EpsilonGreedy(1.0, nn.Schedule(end=0))), envs.Cliff(), "policy.schedule.end"),
        (agents.Sarsa(), envs.WaterMaze(moves=[{"episode": 2, "to": (0, 0)}]), "env.moves .* more than 2"),
        (agents.Sarsa(), envs.LightBox(partner=agents.Sarsa(trace="replacing")), "env.partner.trace"),
    ],
)
def test_python_refuses(agent, env, message):
    with pytest.raises(SettingError, match=message):
        train(agent, env)


def test_a_grid_runs_if_a_setting_matters_at_any_point():
    agent = agents.Reinforce(baseline=False, alpha_v=0.3)
    assert len(train(agent, envs.Corridor(), grid={"agent.baseline": [False, True]}).learners) == 2
    with pytest.raises(SettingError, match="agent.alpha_v"):
        train(agent.replace(alpha_v=0.05), envs.Corridor(), grid={"agent.alpha_v": [0.05, 0.3]})


def test_naming_episodes_to_record_records_the_first_seed():
    trace = train(agents.Sarsa(), envs.Cliff(), seeds=2, record={"episodes": "all"}).trace
    assert (set(trace.learner), set(trace.episode)) == ({0}, {0, 1})


def test_a_subclass_is_taken_only_at_its_own_word():
    class Noisy(envs.Bandit):
        def step(self, action):
            outcome = super().step(action)
            return outcome._replace(reward=outcome.reward + self.noise)

    class Outspoken(Noisy):
        def idle_settings(self, scope):
            yield "drift", "a longer run"

    assert train(agents.Sarsa(), Noisy(probabilities=[0.0], noise=9)).table("return").tolist() == [[9, 9]]
    with pytest.raises(SettingError, match="env.drift would have no effect: it needs a longer run"):
        train(agents.Sarsa(), Outspoken(drift=0.1))


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (
            "shortcut_maze total_steps=3000",
            "env.change_at_step has no effect: it needs a run of more than 3000",
        ),
        ("blocking_maze episodes=2 max_steps=100", "env.change_at_step has no effect"),
        ("changing_world episodes=100", "env.change_at has no effect"),
        ("shortcut_maze total_steps=3001", None),
        ("shortcut_maze total_steps=100 env.change_at_step=50", None),
        ("changing_world episodes=101", None),
    ],
)
def test_a_run_that_ends_before_the_experiment_changes_its_task_says_so(command, said, caplog):
    with caplog.at_level(logging.WARNING):
        judged(command)
    assert [said in message for message in caplog.messages] == ([True] if said else [])


def test_a_stored_run_with_an_idle_setting_opens_reports_and_resumes(command):
    overrides = ["experiment=cliff", "seeds=2", "episodes=2", "figures=[]", "features.bins=3"]
    stored = resolve(composer("config"), [*overrides, "record.episodes=[60]"])
    Path("run").mkdir()
    Path("run", CONFIG).write_text(stored.text())
    job = Job(stored, Path("run"))
    job.prepare()
    job.complete()
    assert command("report", "run")[0] == 0
    assert command("resume=run", "episodes=3")[0] == 0
    assert len(dopatorch.load("run").episodes) == 6


def test_the_command_says_so_and_leaves_nothing(command):
    status, _, errors = command("experiment=cliff", "policy.schedule.end=0", "hydra.run.dir=run")
    assert (status, Path("run", CONFIG).exists()) == (2, False)
    assert "policy.schedule.end would have no effect" in errors
    sweep = ["-m", "experiment=corridor", "seeds=1", "episodes=1", "figures=[]", "agent.alpha_v=0.3"]
    assert command(*sweep, "agent.baseline=false")[0] == 2
    assert command(*sweep, "agent.baseline=false,true")[0] == 0
