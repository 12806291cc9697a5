"""Foraging in a box while grid cells are mapped. Histories and the walls' repulsion are off, for speed."""

import math

import numpy as np
from ratinabox import Agent, Environment, GridCells

from peers.interpreted import Learner

METRES = 0.01  # in a centimetre
WAVELENGTHS = np.array([30, 50, 80]) * METRES * math.sqrt(3) / 2
HEADINGS = 36


class Forager:
    def __init__(self, cells: int, hyper: list[float]) -> None:
        speed, speed_time, turning, turning_time, dt, side = hyper
        motion = {
            "dt": dt,
            "speed_mean": speed * METRES,
            "speed_coherence_time": speed_time,
            "rotational_velocity_std": math.radians(turning),
            "rotational_velocity_coherence_time": turning_time,
            "wall_repel_strength": 0.0,
            "save_history": False,
        }
        self.body = Agent(Environment(), motion)
        lattices = {
            "n": cells,
            "gridscale": tuple(WAVELENGTHS),
            "orientation": tuple(np.random.uniform(0, math.pi / 3, len(WAVELENGTHS))),
            "save_history": False,
        }
        self.cells = GridCells(self.body, lattices)
        self.side = side * METRES
        self.across = math.ceil(1 / self.side)
        self.visits = [0] * (self.across**2 + HEADINGS)  # the squares, and then the headings
        self.sums = np.zeros((len(self.visits), cells))

    def step(self) -> None:
        self.body.update()
        self.cells.update()
        x, y = (min(int(each / self.side), self.across - 1) for each in self.body.pos)
        dx, dy = self.body.velocity
        heading = round(math.atan2(dy, dx) / math.tau * HEADINGS) % HEADINGS
        for row in (x * self.across + y, self.across**2 + heading):
            self.visits[row] += 1
            self.sums[row] += self.cells.firingrate


def build(cells: int) -> Learner:
    def roam(hyper: list[float], episodes: int, max_steps: int) -> list[tuple[int, float, bool]]:
        animal = Forager(cells, hyper)
        for _ in range(episodes * max_steps):
            animal.step()
        return [(max_steps, 0.0, False)] * episodes

    return roam
