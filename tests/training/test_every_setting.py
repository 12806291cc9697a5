"""Every setting of every shipped part, perturbed, changes the run or is refused by name."""

import functools
import inspect
import typing
import zlib

import numpy as np
import pandas as pd
import pytest
import torch

import dopatorch
from dopatorch import agents, envs, learning, nn
from dopatorch.core import Part
from dopatorch.errors import SettingError

BASES = {"Agent", "PolicyAgent", "ActionValueAgent", "Pavlovian", "Env", "FiniteMDP"}
BASES |= {"Features", "Policy", "Approximator", "Metric", "ChoosesAhead", "Encoder", "Optimiser"}
FROM_USERS_CODE = {"Gymnasium", "Network", "NetworkFeatures", "Recurrent", "Recorded"}
PARTS = {
    name: cls
    for package in (agents, nn, envs)
    for name, cls in vars(package).items()
    if inspect.isclass(cls) and issubclass(cls, Part) and name not in BASES | FROM_USERS_CODE
}
PARTS |= {cls.__name__: cls for cls in (learning.VisitCounts, learning.WeightDecay, learning.LimitedStep)}

MAZE = envs.Maze(text=["S.", ".G"], goal_reward=2.0)
ROOM = envs.Arena(size=(30, 30), start=(8, 8), goals=[envs.Goal(centre=(20, 20), radius=9)])
AT_HAND = envs.Goal(centre=(14, 14), radius=7)
WALLED = ROOM.replace(walls=[[(0, 14), (14, 14)]])
TRIALS = envs.Conditioning("A+ / AB+ ...", steps=6, cue_at=1, interval=2, probability=0.6, size=4.0)
PULSES = envs.ReflexLoop(warning=2, delay=2, onset=2, duration=2, length=12)
SQUARE = [[[0.5, 0.5], [0.0, 1.0]], [[1.0, 0.0], [0.5, 0.5]]]

START = {  # where a default is missing, too slow, or out of a short run's reach
    "Arena": ROOM.settings,
    "WaterMaze": {"radius": 12.0, "platform": (4.0, 4.0), "time_limit": 1.5},
    "Maze": {"text": ["S.", "#G"]},
    "ImageMaze": {"text": ["S.", "#G"]},
    "ArrayMDP": {"transitions": SQUARE, "rewards": [[1, 0], [0, 2]]},
    "Conditioning": {"design": "A+ ...", "steps": 12, "cue_at": 1, "interval": 4},
    "Graph": {"edges": [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0)], "rewards": {2: 1.0}},
    "FourRooms": {"change_at": 1, "new_goal": (1, 0)},
    "GainNeed": {"planning": 3, "alpha": 0.5},
    "PrioritisedSweeping": {"planning": 2, "alpha": 0.5},
    "Revaluation": {"change_at": 2},
    "VariableDelay": {"onset": 0.9},
    "BanditSessions": {"pulls": 4},
    "Lattice": {"side": 2},
    "RandomWalk": {"states": 3},
    "Pairing": {"length": 12},
    "ReflexLoop": PULSES.settings,
    "Lookup": {"rows": [[1, 0], [0, 1], [1, 1], [0, 0]]},
    "Preset": {"first": [0.5]},
    "FixedMetric": {"rows": np.eye(16)},
    "Laser": {"at": "reward", "stimulation": 1.0},
    "PlaceCells": {"cells": 20},
    "MixedCells": {"place": nn.PlaceCells(8)},
    "Foraging": {"size": (30, 30), "start": (8, 8), "goals": [AT_HAND], "time_step": 0.2, "duration": 3.0},
    "Microstimuli": {"count": 4},
    "DQN": {"batch": 4, "refresh": 10, "alpha": 0.1},
    "A2C": {"steps": 4, "alpha": 0.1},
    "PPO": {"steps": 8, "minibatches": 2, "alpha": 0.1},
    "SGD": {"momentum": 0.5},
    "EpisodicNac": {"batch": 2},
    "NaturalPolicyGradient": {"batch": 2},
    "NeuralSarsa": {"duration": 12, "theta": 2.0, "length": 4, "offset": -2, "check_timing": False},
    "NeuronalTD": {"alpha": 0.6},
    "RescorlaWagner": {"alpha": 0.5},
    "AverageRewardNeuronalTD": {"alpha": 0.6},
    "SensoryFeedback": {"alpha": 0.6, "after": 0.8},
    **dict.fromkeys(["Sarsa", "ExpectedSarsa", "QLearning", "DoubleQ"], {"features": nn.Tiles(2, 1)}),
    "Novelty": {"learner": agents.QLearning()},
}
OTHER = {  # by `Class.setting` or by `setting`, where the annotation does not suggest a value
    "features": nn.OneHot(side=5.0),
    **dict.fromkeys(["NeuronalTD.features", "AverageRewardNeuronalTD.features"], nn.Presence()),
    "chances": [0.2, 0.3],
    "Conditioning.context": "box",
    "BeliefState.length": 1,
    "policy": nn.Gibbs(5.0),
    "schedule": nn.Schedule("linear", 0.9, 2),
    "recorder": nn.Recorder(0.0),
    "laser": nn.Laser("reward", stimulation=1.0),
    "cortex": nn.Cortex(2),
    "dopamine": nn.DopamineCells(0.0),
    "metric": nn.Identity(),
    "filter": nn.Cascade(),
    "ISO3.gate": nn.Cascade(),
    "learner": agents.Sarsa(),
    "places": nn.OneHot(side=5.0),
    "partner": agents.Agency(),
    **dict.fromkeys(["DQN.value", "A2C.value", "A2C.actor", "PPO.value", "PPO.actor"], nn.MLP([3])),
    **dict.fromkeys(["clip_norm", "clip_value"], 0.001),
    "PPO.steps": 6,
    "minibatches": 4,
    **dict.fromkeys(["value", "actor", "drive", "striosomes"], nn.Preset([0.7])),
    **dict.fromkeys(["hypothalamus", "subthalamic", "direct"], nn.Pathway(0.5, 1)),
    **dict.fromkeys(["odds", "target"], (1, 2, 3, 4)),
    "hidden": [3],
    "SrSarsa.features": nn.Tiles(2, 1),
    "RecurrentTD.features": nn.GRU(3),
    "RecurrentTD.value": nn.MLP([3]),
    "inputs": nn.OneHot(),
    **dict.fromkeys(["GRU.hidden", "LSTM.hidden"], 3),
    "taus": [0.3],
    "turns": [0.0, 1.0],
    "extra": [[8.0, 8.0]],
    "first": [0.3],
    "Laser.first": 2,
    "Laser.which": "B",
    "Lookup.rows": np.eye(4),
    "FixedMetric.rows": 2 * np.eye(16),
    "floor": 0.5,
    "EpisodicNac.alpha_theta": 0.001,  # at the usual rates, max_step sets the pace
    **dict.fromkeys(["EpisodicNac.schedule", "NacLSTD.schedule"], nn.Schedule("linear", 0.001, 2)),
    "inner": nn.Adam(),
    "longest": 0.001,
    "iterations": 1,
    "OneHot.side": 7.0,
    "bound": 0.01,
    "max_step": 0.001,
    "capacity": 2,
    "warmup": 5,
    "heading": 200.0,
    "mixing": 0.9,
    "veer": 0.7,
    "stall": 0.7,
    **dict.fromkeys(["Arena.size", "Foraging.size"], (29.0, 16.0)),
    "outline": envs.Circle(centre=(15, 15), radius=16),
    "walls": [[(0, 14), (14, 14)]],
    **dict.fromkeys(["Arena.start", "Foraging.start"], (8.0, 20.0)),
    **dict.fromkeys(["spacings", "orientations", "distances"], [5.0, 20.0, 40.0]),
    **dict.fromkeys(["rays", "headings"], 90),
    "GridCells.cells": 6,
    "MixedCells.place": nn.PlaceCells(16),
    "MixedCells.grid": nn.GridCells(),
    "MixedCells.boundary": nn.BoundaryCells(),
    "MixedCells.head": nn.HeadDirectionCells(),
    "goals": [envs.Goal(centre=(9, 20), radius=8)],
    "step_length": (2.0, 3.0),
    "WaterMaze.centre": (1.0, 0.0),
    "platform": (-4.0, 0.0),
    "WaterMaze.probes": [1],
    "moves": [envs.Move(episode=1, to=(-4.0, 0.0))],
    "MountainCar.start": (-0.3, -0.2),
    "probabilities": [0.1, 0.9],
    "means": [0.1, 0.9],
    "reverse_every": 2,
    "text": ["S#", ".G"],
    "new_text": ["S#", ".G"],
    "legend": {"G": {"reward": 5.0, "terminal": True}},
    "new_goal": (0, 1),
    "design": "AB+ ...",
    "transitions": SQUARE[::-1],
    "rewards": [[0, 3], [3, 0]],
    "terminal": [1],
    "ArrayMDP.start": 1,
    "legal": [[True, False], [False, True]],
    "coordinates": [[0.0], [3.0]],
    "Reach.limit": 1.0,
    **dict.fromkeys(["PrioritisedSweeping.threshold", "ModelBased.tolerance"], 0.9),
    **dict.fromkeys(["edges", "new_edges"], [(0, 2), (2, 0), (2, 1), (1, 0)]),
    **dict.fromkeys(["Graph.rewards", "new_rewards"], {1: 2.0}),
    **dict.fromkeys(["Graph.start", "new_start"], 1),
    "Graph.coordinates": [[0.0], [3.0], [4.0]],
}
UNCHANGED = {
    "NeuralSarsa.check_timing": "it only turns a refusal off",
    "PlaceCells.exhaustive": "it computes the same rates in another way",
    "Fisher.solver": "auto is one of the other two",
}


def host(name, part):
    """An agent and a task in which this part is at work."""
    if name == "Conditioning":
        return agents.NeuronalTD(), part
    if name in ("Pairing", "ReflexLoop"):
        return agents.ISO3(), part
    if name in ("GRU", "LSTM"):
        return agents.RecurrentTD(part), MAZE
    if name == "Hybrid":
        return part, envs.TwoStep()
    if name == "VariableDelay":
        return agents.TD(nn.Raw()), part
    if name == "Foraging":
        return agents.TD(), part
    if name == "RateMapper":
        return part, ROOM
    if name == "Reach":
        return agents.GradientActorCritic(policy=nn.Gaussian(2.0)), part
    if name in ("ArrayMDP", "Graph", "CartPole", "ImageMaze"):
        return agents.Sarsa(nn.Raw(), nn.Gibbs(), alpha=0.01), part
    if isinstance(part, envs.Env):
        return agents.Sarsa(policy=nn.Gibbs()), part
    if name.startswith("AverageReward"):
        return part, TRIALS.replace(iti=2.0) if "Neuronal" in name else MAZE.replace(continuing=True)
    if isinstance(part, agents.Pavlovian):
        return part, TRIALS
    if isinstance(part, agents.correlation.Correlator):
        return part, PULSES
    if isinstance(part, agents.planning.TabularPlanner):
        return part, MAZE.replace(veer=0.4)
    if isinstance(part, agents.Agent):
        return part, envs.LightBox() if name == "Agency" else MAZE
    if name in ("SerialCompound", "Presence", "Microstimuli", "BeliefState", "BlurredCompound"):
        return agents.NeuronalTD(part), TRIALS
    if isinstance(part, nn.Features):
        return agents.Sarsa(part, alpha=0.01), MAZE if name == "Lookup" else WALLED
    if name in ("Gaussian", "Logistic"):
        task = envs.Reach() if name == "Gaussian" else envs.Corridor()
        return agents.GradientActorCritic(policy=part), task
    if isinstance(part, nn.Policy):
        return agents.Sarsa(policy=part), MAZE
    if isinstance(part, nn.Approximator):
        return agents.Sarsa(nn.RadialBasis(2), value=part), MAZE
    if isinstance(part, nn.Metric):
        return agents.NaturalPolicyGradient(metric=part, batch=1), MAZE
    if isinstance(part, nn.filters.Filter):
        return agents.ISO(filter=part), PULSES
    if isinstance(part, nn.Optimiser):
        return agents.Sarsa(value=nn.MLP([3], optimiser=part)), MAZE
    if name == "Schedule":
        return agents.Sarsa(schedule=part), MAZE
    place = {"Cortex": "cortex", "DopamineCells": "dopamine", "Pathway": "direct"}.get(name, name.lower())
    return agents.BasalGanglia(nn.SerialCompound(), alpha=0.6, **{place: part}), TRIALS


def parameters(name):
    return dict(list(inspect.signature(PARTS[name].__init__).parameters.items())[1:])


def kinds(annotation):
    """The values of a flag or a kind, and none for any other annotation."""
    if annotation is bool:
        return [False, True]
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    return [each for inner in typing.get_args(annotation) for each in kinds(inner)]


def perturbed(name, setting, value, folder):
    """Other values for a setting."""
    annotation = parameters(name)[setting].annotation
    if options := kinds(annotation):
        return [each for each in options if each != value]
    if setting in ("file", "new_file"):
        np.savez(folder / "mdp.npz", start=1)
        (folder / "map.txt").write_text("S#\n.G")
        return [folder / ("mdp.npz" if name == "ArrayMDP" else "map.txt")]
    for key in (f"{name}.{setting}", setting):
        if key in OTHER:
            return [OTHER[key]]
    if "[int," in str(annotation):
        return [2 if value is None else value + 1 if value < 3 else value - 1 if value < 13 else 2]
    return [0.6 * value if value else 0.5 if value == 0 else 3.0]


def outcome(name, settings):
    """All that a short run shows and learns, as a digest, or the error that refuses it."""
    try:
        agent, env = host(name, PARTS[name](**START.get(name, {}) | settings))
        limit = None if env.max_steps <= 30 else 10
        run = {"seeds": 8, "episodes": 4, "max_steps": limit, "record": {"seeds": "all"}, "engine": "eager"}
        if isinstance(env, envs.TwoStep):  # a few trials are too few for a small change to flip a choice
            run["episodes"] = 40
        results = dopatorch.train(agent, env, **run)
    except SettingError as error:
        return error
    weights = torch.cat([x.flatten().double() for x in results.learner(0).parameters()])
    return hash((pd.concat([results.episodes, results.trace]).to_csv(), weights.numpy().tobytes()))


@functools.cache
def unperturbed(name, flag):
    return outcome(name, dict(flag))


def cases():
    for name in PARTS:
        start = {key: x.default for key, x in parameters(name).items()} | START.get(name, {})
        flags = [((k, x),) for k in start for x in kinds(parameters(name)[k].annotation) if x != start[k]]
        for flag in [(), *flags]:
            for setting in start.keys() - dict(flag).keys():
                label = f"{name}.{setting}" + "".join(f"-{key}={value}" for key, value in flag)
                quick = zlib.crc32(label.encode()) % 25 == 0
                marks = [] if quick else [pytest.mark.slow]
                yield pytest.param(name, flag, setting, start[setting], id=label, marks=marks)


@pytest.mark.parametrize(("name", "flag", "setting", "value"), sorted(cases(), key=lambda case: case.id))
def test_a_setting_changes_the_run_or_is_refused(name, flag, setting, value, tmp_path):
    assert isinstance(unperturbed(name, ()), int)
    before = unperturbed(name, flag)
    for other in perturbed(name, setting, value, tmp_path):
        after = outcome(name, dict(flag) | {setting: other})
        if isinstance(after, SettingError):
            assert setting in str(after) or isinstance(before, SettingError)
        else:
            assert after != before or f"{name}.{setting}" in UNCHANGED
