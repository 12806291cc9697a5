"""The basal-ganglia circuit, and optogenetics."""

import numpy as np
import pytest
import torch
from support import assert_fused_equals_eager

import dopatorch
from dopatorch.agents import ActorCritic
from dopatorch.agents.basal_ganglia import BasalGanglia
from dopatorch.agents.pavlovian import NeuronalTD
from dopatorch.envs.conditioning import Conditioning
from dopatorch.envs.maze import Maze
from dopatorch.errors import SettingError
from dopatorch.nn.circuit import Cortex, DopamineCells, Pathway
from dopatorch.nn.instruments import Laser
from dopatorch.nn.representations import Microstimuli, SerialCompound

EXACT = {"engine": "fused", "dtype": "float64", "threads": 1}
CORRIDOR = Maze(text="S..G", step_reward=0, goal_reward=1)


def experiment(name, *overrides):
    return dopatorch.experiment(name, "engine=fused", "threads=1", *overrides)


@pytest.fixture(scope="module")
def lesions():
    return experiment("basal_ganglia")


@pytest.mark.parametrize(
    ("condition", "at_cue"),
    [
        ("Intact", 0.6676),
        ("Late inhibition and eligibility", 0.817),
        ("Strong excitation", 2.653),
        ("Strong inhibition", 0.099),
        ("Weak inhibition", (0.98 / 0.9) ** 20),
    ],
)
def test_the_discount_is_the_ratio_of_the_gains(lesions, condition, at_cue):
    row = lesions.learners.set_index("condition").loc[condition]
    assert (row.delta_cue, row.delta_reward) == pytest.approx((at_cue, 0), abs=0.005)


def test_mistiming_breaks_the_critic(lesions):
    def weights(results, condition):
        number = results.points.condition.tolist().index(condition)
        return results.learner(number).agent.striosomes.weight.flatten()

    assert weights(lesions, "Late inhibition").abs().max() == pytest.approx(784, abs=1)
    assert weights(experiment("basal_ganglia", "episodes=100"), "Inhibition first").abs().max() > 1e6
    matched = weights(lesions, "Late inhibition and eligibility")[:20]
    assert (matched[::2] > 0.8).all()
    assert not matched[1::2].any()


def test_intact_it_is_neuronal_td():
    env, features = Conditioning("30 A+, 10 AB-"), Microstimuli(5)
    circuit, td = (
        dopatorch.train(agent, env, record={"seeds": 1}, **EXACT).trace[["value", "delta", "response"]]
        for agent in (BasalGanglia(features), NeuronalTD(features))
    )
    np.testing.assert_allclose(circuit, td, 0, 1e-12)


def test_intact_it_is_the_actor_critic():
    circuit, reference = (
        dopatorch.train(agent, Maze(), episodes=20, record={"seeds": 1}, **EXACT).trace[
            ["action", "value", "delta"]
        ]
        for agent in (BasalGanglia(), ActorCritic(gamma=0.98))
    )
    np.testing.assert_allclose(circuit, reference, 0, 1e-9)


@pytest.mark.parametrize(("d_r", "d_e", "d_i", "d_x"), [(2, 2, 3, 3), (1, 0, 2, 2), (0, 3, 1, 1)])
def test_delays_equal_a_plain_loop_past_the_goal(d_r, d_e, d_i, d_x):
    agent = BasalGanglia(
        cortex=Cortex(d_x),
        hypothalamus=Pathway(0.7, d_r),
        subthalamic=Pathway(0.9, d_e),
        direct=Pathway(1.1, d_i),
    )
    results = dopatorch.train(agent, CORRIDOR, episodes=5, record={"seeds": 1}, **EXACT)
    w = np.zeros(4)
    for _, steps in results.trace.groupby("episode"):
        x = {t: np.eye(4)[s] for t, s in enumerate(steps.state)}
        r, silent = dict(enumerate(steps.reward, 1)), np.zeros(4)
        for t in range(1, len(steps) + 10):
            late = 0.9 * w @ x.get(t - d_e, silent) - 1.1 * w @ x.get(t - d_i, silent)
            w += 0.1 * (0.7 * r.get(t - d_r, 0) + late) * x.get(t - d_x, silent)
    assert w.any()
    np.testing.assert_allclose(results.learner(0).agent.striosomes.weight.flatten(), w, 0, 1e-12)


def test_in_a_maze_only_a_sound_critic_teaches_the_path():
    chosen = "+grid.condition=[Intact,'Late inhibition','Weak excitation']"
    steps = (
        experiment("basal_ganglia_maze", chosen, "seeds=20").learners.groupby("condition").final_steps.mean()
    )
    assert 16 <= steps["Intact"] < 18  # the shortest path has 16 steps
    assert steps.drop("Intact").min() > 100


def test_stimulation_alone_reinforces_an_action():
    results = experiment("self_stimulation")
    assert not results.table("return").any()
    burst, none, pause = results.by_point(results.table("presses")).mean(1)
    assert burst[:10].mean() == pytest.approx(0.25, abs=0.02)
    assert none[-10:].mean() == pytest.approx(0.25, abs=0.02)
    assert burst[-1] > 0.7
    assert pause[-1] < 0.15


def test_stimulation_at_reward_undoes_blocking():
    prediction = experiment("unblocking").learners.prediction.to_numpy().reshape(3, 2)
    np.testing.assert_allclose(prediction, [[0, 0.5], [0.5, 1], [0, 0]], atol=0.005)


@pytest.mark.parametrize(
    ("laser", "lit"),
    [
        ({"at": "cue"}, [(0, 1), (1, 1), (1, 2), (2, 1)]),
        ({"at": "cue", "which": "B"}, [(1, 2)]),
        ({"at": "reward"}, [(0, 3), (1, 3), (3, 3)]),
        ({"at": "reward", "which": "A", "first": 1}, [(1, 3)]),
        ({"at": "reward", "last": 1}, [(0, 3), (1, 3)]),
        ({"at": "omission"}, [(2, 3)]),
    ],
)
def test_the_laser_fires_at_its_events(laser, lit):
    agent = NeuronalTD(alpha=0, laser=Laser(stimulation=-7, silencing=1, **laser))
    env = Conditioning("A+; AB(at=2)+; A-; +", steps=5, cue_at=1, interval=2)
    trace = dopatorch.train(agent, env, record={"seeds": 1}, engine="eager").trace
    assert list(zip(trace.episode[trace.delta == -7], trace.step[trace.delta == -7])) == lit


@pytest.mark.parametrize(("at", "which", "state"), [("state", 2, 2), ("reward", None, 3)])
def test_the_laser_fires_in_a_maze(at, which, state):
    agent = BasalGanglia(laser=Laser(at, which, stimulation=-7, silencing=1), alpha=0, beta=0)
    trace = dopatorch.train(agent, CORRIDOR, episodes=2, record={"seeds": 1}, engine="eager").trace
    assert (trace.delta == -7).equals(trace.next_state == state)


@pytest.mark.parametrize(
    ("laser", "env", "message"),
    [
        ({"stimulation": 1}, CORRIDOR, "leaves the light off"),
        ({"at": "action", "which": 4}, CORRIDOR, "the task has 4 numbered actions"),
        ({"at": "cue"}, CORRIDOR, "needs cues and trials"),
        ({"at": "reward", "which": "b"}, Conditioning("AB+"), "the design's cues are A, B"),
    ],
)
def test_a_laser_that_could_never_fire_is_refused(laser, env, message):
    features = SerialCompound() if isinstance(env, Conditioning) else None
    with pytest.raises(SettingError, match=message):
        dopatorch.train(BasalGanglia(features, laser=Laser(**laser)), env)


def test_the_cells_have_a_floor():
    assert DopamineCells(-0.25)(torch.tensor([1.0, 0.0]), torch.tensor([0.5, 1.0])).tolist() == [0.5, -0.25]


def test_fused_equals_eager():
    late = BasalGanglia(direct=Pathway(1, 3), hypothalamus=Pathway(1, 1), laser=Laser("action", 1, 0.5))
    assert_fused_equals_eager(late, Maze(text="SG"))
    deferred = BasalGanglia(SerialCompound(), plasticity="episode", laser=Laser("reward", "A", 0.5))
    assert_fused_equals_eager(deferred, Conditioning("2 A+; A?; A+", steps=5, cue_at=1, interval=2))
