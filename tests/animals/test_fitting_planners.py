"""Successor and planning agents as models of recorded choices."""

import numpy as np
import pandas as pd
import pytest
import torch

import dopatorch
from dopatorch.agents import DynaQ, GainNeed, ModelBased, PrioritisedSweeping, SrSarsa
from dopatorch.core import populate
from dopatorch.envs import Graph
from dopatorch.nn import Gibbs
from dopatorch.training.simulation import Simulation


@pytest.mark.parametrize("kind", [SrSarsa, DynaQ, PrioritisedSweeping, ModelBased, GainNeed])
def test_log_probability_is_the_softmax_of_what_has_been_learnt(kind):
    agent = kind(policy=Gibbs(2.0), gamma=0.5, alpha=1.0)
    learner = populate(Simulation(agent, Graph([(0, 1), (0, 2)], {1: 1.0, 2: 1.0})), [0])
    with torch.no_grad():
        learner.begin_episode()
        chosen = learner.step()["action"]
        learner.end_episode()
        learner.begin_episode()
    # SrSarsa learns a tenth of the reward, and ModelBased gives an untried action γ·V.
    value = {SrSarsa: 0.1, ModelBased: 0.5}.get(kind, 1.0)
    assert learner.agent.log_probability(chosen).item() == pytest.approx(-np.log1p(np.exp(-2 * value)))


def visits(agent):
    """The walks of a few subjects through a tree that changes."""
    env = Graph(rewards={3: 0.5, 5: 1.0}, start=[0, 0, 1, 2], new_rewards={3: 1.0, 4: 0.5}, change_at=150)
    record = {"seeds": "all", "episodes": "all"}
    steps = dopatorch.train(agent, env, seeds=6, episodes=300, record=record).trace
    starts = steps[steps.step == 0].assign(reward=0.0, step=-1)
    rows = pd.concat([starts, steps.assign(state=steps.next_state)]).sort_values(
        ["learner", "episode", "step"]
    )
    return rows.rename(columns={"learner": "subject", "episode": "trial"})[
        ["subject", "trial", "state", "reward"]
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "agent"),
    [
        ("sr_sarsa", SrSarsa(policy=Gibbs(6.0), alpha_r=0.3)),
        ("model_based", ModelBased(policy=Gibbs(6.0), alpha=0.3)),
    ],
)
def test_a_fit_finds_the_agent_that_walked(name, agent):
    table = dopatorch.fit(
        visits(agent),
        ["sarsa", "sr_sarsa", "model_based"],
        columns={"state": "state", "choice": None},
        simulations=0,
        restarts=4,
    ).table
    assert table.groupby("model").bic.sum().idxmin() == name
    assert table[table.model == name].beta.median() == pytest.approx(6, rel=0.3)
