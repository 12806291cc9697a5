"""PPO on CartPole, with the cart in Python's own numbers."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from peers.interpreted import Learner
from peers.tasks.cartpole import START_SPREAD, pushed


def build(hidden: int, steps: int, epochs: int, minibatches: int) -> Learner:
    def mlp(outputs: int) -> nn.Module:
        layers = [nn.Linear(4, hidden), nn.Tanh(), nn.Linear(hidden, hidden), nn.Tanh()]
        return nn.Sequential(*layers, nn.Linear(hidden, outputs))

    def learner(hyper: list[float], episodes: int, max_steps: int) -> list[tuple[int, float, bool]]:
        alpha, gamma, lam, clip, critic_weight, entropy_weight, clip_norm = hyper
        actor = mlp(2)
        critic = mlp(1)
        weights = [*actor.parameters(), *critic.parameters()]
        optimiser = torch.optim.Adam(weights, alpha, fused=True)

        def loss(x: Tensor, action: Tensor, old: Tensor, advantage: Tensor, target: Tensor) -> Tensor:
            logs = actor(x).log_softmax(1)
            ratio = (logs.gather(1, action[:, None])[:, 0] - old).exp()
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
            gain = torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
            entropy = -(logs.exp() * logs).sum(1)
            error = critic(x)[:, 0] - target
            return (critic_weight * error.square() / 2 - gain - entropy_weight * entropy).mean()

        def learn(rollout: list[tuple]) -> None:
            x, action, old, next_x, terminated, last = map(torch.tensor, zip(*rollout))
            with torch.no_grad():
                value = critic(x)[:, 0]
                delta = 1 + gamma * critic(next_x)[:, 0] * ~terminated - value
            backwards = [0.0]
            for error, ends in zip(delta.tolist()[::-1], last.tolist()[::-1]):
                backwards.append(error + gamma * lam * backwards[-1] * (not ends))
            advantage = torch.tensor(backwards[:0:-1])
            batch = x, action, old, advantage, advantage + value
            for _ in range(epochs):
                for chosen in torch.randperm(steps).view(minibatches, -1):
                    optimiser.zero_grad()
                    loss(*(each[chosen] for each in batch)).backward()
                    nn.utils.clip_grad_norm_(weights, clip_norm, foreach=True)
                    optimiser.step()

        rows = []
        rollout = []
        for _ in range(episodes):
            state = np.random.uniform(-START_SPREAD, START_SPREAD, 4).tolist()
            for t in range(1, max_steps + 1):
                with torch.no_grad():
                    logs = actor(torch.tensor(state)).log_softmax(0).tolist()
                action = int(np.random.random() > math.exp(logs[0]))
                following, terminated = pushed(state, action, math)
                rollout.append(
                    (state, action, logs[action], following, terminated, terminated or t == max_steps)
                )
                state = following
                if len(rollout) == steps:
                    learn(rollout)
                    rollout = []
                if terminated:
                    break
            rows.append((t, float(t), terminated))
        return rows

    return learner
