"""Lanes that share the rows which they read, for as long as their learners are at the same moment."""

import pytest
import torch
from support import assert_same_state

from dopatorch.agents import NeuronalTD, Sarsa
from dopatorch.core import populate, select
from dopatorch.core.population import precision
from dopatorch.engine.choose import choose_engine
from dopatorch.engine.fused import runner, schedule
from dopatorch.engine.fused.unison import Sharing, clock_of, followers
from dopatorch.envs import Cliff, Conditioning
from dopatorch.nn import Linear, Microstimuli
from dopatorch.training.simulation import Simulation

LEARNERS = 67


def animals(count=50, **task):
    agent = NeuronalTD(Microstimuli(count), lam=0.9)
    population = populate(Simulation(agent, Conditioning(**task), 1000), range(LEARNERS))
    population.agent.alpha.copy_(torch.linspace(0.001, 0.05, LEARNERS))
    population.run_until(10**4)
    return population


def engines(population):
    """One that runs a copy of the learners one by one, and one with lanes."""
    plain = choose_engine(select(population, range(LEARNERS)), "fused")
    wide = runner.Fused(population, plain.recording)
    wide.widen()
    return plain, wide


@pytest.mark.parametrize("count", [50, pytest.param(33, marks=pytest.mark.slow)])
def test_learners_in_unison_have_their_own_bits_and_a_race_keeps_them_so(count):
    plain, wide = engines(animals(count))
    wide.advance(300)
    wide.race(37)
    wide.in_lanes = True
    wide.advance(300)
    plain.advance(637)
    assert wide.in_lanes
    assert wide.sharing == Sharing.FOLLOWERS
    assert wide.program.agent.value.weight.any()
    assert_same_state(wide.program, plain.program, rtol=0, atol=0)


@pytest.mark.parametrize("odd", [pytest.param(0, marks=pytest.mark.slow), 21])
def test_one_learner_out_of_step_is_noticed(odd):
    plain, wide = engines(animals())
    for engine in (plain, wide):
        engine.locate()
        engine.run(3, None, slice(odd, odd + 1))
        engine.advance(300)
    assert wide.sharing == Sharing.NOTHING
    assert_same_state(wide.program, plain.program, rtol=0, atol=0)


@pytest.mark.slow
def test_learners_whose_traces_differ_still_share_the_clock():
    population = animals()
    population.agent.lam[21] = 0.5
    plain, wide = engines(population)
    wide.advance(100)
    assert wide.sharing == Sharing.CLOCK
    wide.widen()
    wide.advance(300)
    assert wide.in_lanes
    plain.advance(400)
    assert_same_state(wide.program, plain.program, rtol=0, atol=0)


def test_the_trace_follows_from_the_clock_and_the_weights_do_not():
    body = schedule.bodies(choose_engine(animals(), "fused").recording, False)
    names = {x.name for x in followers(body["step"], body["begin_episode"])}
    assert {"agent.learnt_value.trace.past.values", "agent.lam"} <= names
    assert names.isdisjoint({"agent.value.weight", "agent.alpha"})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "task"),
    [
        (lambda: {"value": Linear(optimiser="adam")}, {}),
        (lambda: {"floor": -0.1}, {"design": "3 A+; 3 AB+; 1 B?; 3 A- ..."}),
        (lambda: {"features": Microstimuli(32, decay=0.5)}, {"spread": 2.0, "context": "X"}),
        (lambda: {"lam": 0.0}, {}),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float, torch.double])
def test_other_models_in_unison_have_their_own_bits(agent, task, dtype):
    with precision(dtype):
        agent = NeuronalTD(**{"features": Microstimuli(40), "lam": 0.9} | agent())
        population = populate(Simulation(agent, Conditioning(**task), 1000), range(LEARNERS))
        population.agent.alpha.copy_(torch.linspace(0.001, 0.05, LEARNERS))
        population.agent.alpha[5] = torch.inf  # it overflows and stops, and another takes its lane
        population.run_until(10**4)
        plain, wide = engines(population)
        for steps in (1, 700, 33, 2000):
            wide.widen()
            wide.advance(steps)
            plain.advance(steps)
    assert wide.program.overflowed.nonzero().tolist() == [[5]]
    assert_same_state(wide.program, plain.program, rtol=0, atol=0)


def test_rewards_at_different_times_move_to_the_other_lanes():
    plain, wide = engines(animals(jitter=3))
    wide.advance(100)
    assert not wide.in_lanes
    wide.widen()
    wide.advance(300)
    assert wide.in_lanes
    plain.advance(400)
    assert_same_state(wide.program, plain.program, rtol=0, atol=0)


@pytest.mark.slow
def test_only_small_learners_whose_rows_follow_a_clock_are_tried():
    def is_tried(population):
        return clock_of(schedule.bodies(choose_engine(population, "fused").recording, False)["step"])

    assert is_tried(animals())
    assert not is_tried(animals(count=200))
    assert not is_tried(populate(Simulation(Sarsa(), Cliff(), 10), range(2)))
