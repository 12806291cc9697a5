"""`TDSR` with one action, so that its map leads from state to state, as ours does."""

import numpy as np
from neuronav.agents.td_agents import TDSR

from peers.interpreted import Learner
from peers.neuronav_peer.episodes import play
from peers.tasks.grids import ACTIONS, FOUR_ROOMS


def wander(state: int) -> int:
    return int(np.random.random() * ACTIONS)


def build() -> Learner:
    def train(hyper: list[float], episodes: int, max_steps: int) -> list[tuple[int, float, bool]]:
        alpha, _, gamma = hyper  # it has one rate for both
        agent = TDSR(len(FOUR_ROOMS.next_state), 1, lr=alpha, gamma=gamma)

        def learn(step: list) -> None:
            """Its `update`, less a choice of the next action and a TD error that nothing reads."""
            state, _, following, reward, terminal = step
            agent.update_sr(state, 0, following, terminal, next_exp=(following, 0))
            agent.update_w(state, following, reward)

        return [play(FOUR_ROOMS, (-1.0, -1.0), wander, learn, max_steps) for _ in range(episodes)]

    return train
