"""Times networks that cannot be fused whole, beside plain PyTorch loops, in microseconds a step.

python benchmarks/unfused.py [LEARNERS] [CASE ...]
"""

import logging
import math
import sys
import time
from collections.abc import Callable

import numpy as np
import torch
from peers.interpreted import Learner
from peers.tasks import WORKLOADS
from peers.tasks.cartpole import START_SPREAD, pushed
from peers.torch_peer import actor_critic, conv_dqn, ppo, value_rnn
from torch import Tensor

from dopatorch import agents, envs, nn
from dopatorch.core import Observation, Transition
from dopatorch.training.recipe import recipe
from dopatorch.training.run import Run

STEPS = 1024  # of each learner in each turn, which is two of PPO's rollouts
TURNS = 3


def logging_errors(kind: type) -> type:
    """The agent, with a sum of its errors in a Python number."""

    class Logging(kind):
        surprise = 0.0

        def update(self, *step: object) -> agents.Signals:
            signals = super().update(*step)
            self.surprise += abs(signals["delta"].item())
            return signals

    return Logging


def logging_losses(kind: type) -> type:
    """The agent, with a list of its losses."""

    class Logging(kind):
        def build(self, task: object) -> None:
            super().build(task)
            self.losses: list[float] = []

        def loss(self, batch: object) -> Tensor:
            loss = super().loss(batch)
            self.losses.append(loss.item())
            return loss

    return Logging


class Branching(agents.ActorCritic):
    """A rule written out in full, with an `if` on its error."""

    def update(
        self, here: agents.Situation, transition: Transition, there: agents.Situation
    ) -> agents.Signals:
        value = self.value.at(here.code)
        delta = transition.reward - value
        if not transition.terminated:
            delta += self.gamma * self.value.at(there.code)
        direction = -self.policy.probabilities(self.actor(here.code))
        direction[0, transition.action.item()] += 1
        self.learnt_actor.reinforce(self.actor.gradient(here.code, direction), delta)
        self.learnt_value.reinforce(self.value.eligibility(here.code), delta)
        return {"value": value, "delta": delta}


class PythonCartPole(envs.CartPole):
    """The plain loops' own cart."""

    def reset(self) -> Observation:
        self.cart = np.random.uniform(-START_SPREAD, START_SPREAD, 4).tolist()
        return Observation(torch.tensor([self.cart]))

    def step(self, action: Tensor) -> envs.Outcome:
        self.cart, ended = pushed(self.cart, action.item(), math)
        return envs.Outcome(Observation(torch.tensor([self.cart])), torch.ones(1), torch.tensor([ended]))


def online(kind: type = agents.GradientActorCritic) -> agents.Agent:
    return kind(nn.Raw(), value=nn.MLP(), actor=nn.MLP(), alpha=0.001, beta=0.001, gamma=0.99)


def proximal(kind: type = agents.PPO) -> agents.Agent:
    return kind(nn.Raw(), value=nn.MLP([64, 64]), actor=nn.MLP([64, 64]), alpha=0.00025)


def replaying(kind: type = agents.DQN) -> agents.Agent:
    return kind(nn.Raw(), value=lambda: conv_dqn.Network(8), gamma=0.95, capacity=1000)


def recurrent(kind: type = agents.RecurrentTD) -> agents.Agent:
    return kind(nn.GRU(50), alpha=0.003, gamma=0.98)


def room() -> envs.Env:
    return envs.ImageMaze(text=["S.....", *["......"] * 4, ".....G"])


def plain(name: str, build: Callable[..., Learner], episodes: int) -> Callable[[], list]:
    _, hyper, max_steps, sizes = WORKLOADS[name]
    return lambda: build(**sizes)(list(hyper), episodes, max_steps)


PLAIN = {
    online: lambda: actor_critic.build(32)([0.001, 0.99], 40, 500),
    proximal: plain("ppo", ppo.build, 150),
    replaying: plain("conv_dqn", conv_dqn.build, 4),
    recurrent: plain("value_rnn", value_rnn.build, 10),
}
CASES = {
    "actor_critic/update": (online, logging_errors(agents.GradientActorCritic), envs.CartPole, "auto"),
    "actor_critic/rule": (online, Branching, envs.CartPole, "auto"),
    "actor_critic/task": (online, agents.GradientActorCritic, PythonCartPole, "auto"),
    "actor_critic/eager": (online, agents.GradientActorCritic, envs.CartPole, "eager"),
    "ppo/update": (proximal, logging_errors(agents.PPO), envs.CartPole, "auto"),
    "ppo/loss": (proximal, logging_losses(agents.PPO), envs.CartPole, "auto"),
    "ppo/task": (proximal, agents.PPO, PythonCartPole, "auto"),
    "ppo/eager": (proximal, agents.PPO, envs.CartPole, "eager"),
    "dqn/update": (replaying, logging_errors(agents.DQN), room, "auto"),
    "dqn/loss": (replaying, logging_losses(agents.DQN), room, "auto"),
    "dqn/eager": (replaying, agents.DQN, room, "eager"),
    "gru/update": (recurrent, logging_errors(agents.RecurrentTD), envs.VariableDelay, "auto"),
    "gru/eager": (recurrent, agents.RecurrentTD, envs.VariableDelay, "eager"),
}


def microseconds(work: Callable[[], int]) -> float:
    """The processor's time for each of the steps that `work` takes and counts."""
    start = time.process_time()
    steps = work()
    return 1e6 * (time.process_time() - start) / steps


def compare(case: str, learners: int) -> None:
    """The sides go in turn, and each one's quickest turn counts."""
    make, kind, task, engine = CASES[case]
    run = Run.checked(recipe(make(kind), task(), 200), 10_000, seeds=learners, engine=engine, threads=1)

    def ours() -> int:
        with run.environment():
            for each in run.engines:
                each.program.run_until(10_000)
            return sum(each.advance(STEPS, run.history) for each in run.engines)

    def theirs() -> int:
        return sum(steps for steps, *_ in PLAIN[make]())

    turns = np.array([(microseconds(ours), microseconds(theirs)) for _ in range(TURNS)])
    here, there = turns.min(0)
    first = turns[0, 0] * STEPS / 1e6
    print(f"{case:20} {here:7.0f} {there:7.0f} {there / here:6.2f}× {first:6.1f} s", flush=True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print(f"{'':20} {'ours':>7} {'plain':>7} {'ratio':>7} first {STEPS} steps")
    for each in sys.argv[2:] or CASES:
        compare(each, int(sys.argv[1]) if sys.argv[1:] else 1)
