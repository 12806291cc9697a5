"""The place-cell rat. Histories are off, and distances are straight, which is the toolkit at its fastest."""

import numpy as np
from ratinabox import Agent, Environment, PlaceCells

from peers.interpreted import Learner
from peers.tasks import rat

DIRECTIONS = np.column_stack([rat.DX, rat.DY]).astype(float)
START, GOAL = np.array([rat.START_X, rat.START_Y], float), np.array([rat.GOAL_X, rat.GOAL_Y], float)
METRES = 0.01  # in a centimetre


class Rat:
    def __init__(self, cells: int, hyper: list[float]) -> None:
        self.alpha, self.gamma, self.epsilon, amplitude, sigma = hyper
        side = float(rat.SIDE) * METRES
        self.body = Agent(Environment({"scale": side}), {"dt": 1.0, "save_history": False})
        fields = {
            "place_cell_centres": np.random.uniform(0, side, (cells, 2)),
            "widths": sigma * METRES / np.sqrt(2),
            "max_fr": amplitude,
            "wall_geometry": "euclidean",
            "save_history": False,
        }
        self.cells, self.weights = PlaceCells(self.body, fields), np.zeros((rat.ACTIONS, cells))

    def arrive(self, position: np.ndarray, heading: int) -> tuple[np.ndarray, int, float]:
        """The cells that spike there, the next action and its value."""
        self.body.update(forced_next_position=position * METRES)
        self.cells.update()
        spiking = np.flatnonzero(np.random.random(self.cells.n) < self.cells.firingrate)
        q = self.weights[:, spiking].sum(1) / max(len(spiking), 1)
        reach = position + rat.MAX_STRIDE * DIRECTIONS
        legal = ((reach >= 0) & (reach <= rat.SIDE)).all(1)
        best = q[legal].max()
        preference = q == best if best > 0 else rat.STRAIGHTENING[heading]
        bounds = np.cumsum(legal if np.random.random() < self.epsilon else legal * preference)
        action = int((bounds[:-1] <= np.random.random() * bounds[-1]).sum())
        return spiking, action, q[action]

    def trial(self, max_steps: int) -> tuple[int, float, bool]:
        position, steps, found = START, 0, False
        spiking, action, _ = self.arrive(position, rat.NORTH)
        while steps < max_steps and not found:
            position = position + np.random.uniform(rat.MIN_STRIDE, rat.MAX_STRIDE) * DIRECTIONS[action]
            found = np.abs(position - GOAL).max() <= rat.GOAL_HALF_SIDE
            next_spiking, next_action, value = self.arrive(position, action)
            target = 1 if found else self.gamma * value
            self.weights[action, spiking] += self.alpha * (target - self.weights[action, spiking])
            spiking, action, steps = next_spiking, next_action, steps + 1
        return steps, float(found), found


def build(cells: int) -> Learner:
    def learn(hyper: list[float], episodes: int, max_steps: int) -> list[tuple[int, float, bool]]:
        animal = Rat(cells, hyper)
        return [animal.trial(max_steps) for _ in range(episodes)]

    return learn
