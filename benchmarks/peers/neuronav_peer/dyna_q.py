"""`DynaQ`, set to keep each pair's latest outcome and to back up max Q, as ours does."""

import numpy as np
from neuronav.agents.dyna_agents import DynaModule, DynaQ

from peers.interpreted import Learner
from peers.neuronav_peer.episodes import play
from peers.tasks.grids import ACTIONS, DYNA

STATES = len(DYNA.next_state)


def build(planning: int) -> Learner:
    def train(hyper: list[float], episodes: int, max_steps: int) -> list[tuple[int, float, bool]]:
        alpha, gamma, epsilon = hyper
        agent = DynaQ(STATES, ACTIONS, lr=alpha, gamma=gamma)
        agent.bootstrap = "max-min"  # which by default gives the minimum no weight
        agent.dyna = DynaModule(STATES, num_recall=planning, recency="latest")

        def act(state: int) -> int:
            """Its own ε-greedy gives every tie to the first action, so it would not explore as ours does."""
            values = agent.q_estimate(state).tolist()
            enough = -np.inf if np.random.random() < epsilon else max(values)
            candidates = [action for action, value in enumerate(values) if value >= enough]
            return candidates[int(np.random.random() * len(candidates))]

        return [play(DYNA, (0.0, 1.0), act, agent.update, max_steps) for _ in range(episodes)]

    return train
