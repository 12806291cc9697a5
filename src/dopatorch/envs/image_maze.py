"""A maze that is seen from above."""

from pathlib import Path
from typing import Literal

import numpy as np
import torch

from dopatorch.core import Box, Fraction, Observation, Real, shared
from dopatorch.envs.maze import EXAMPLE, Maze, Text


class ImageMaze(Maze):
    """A `Maze` that shows itself as an image, with one pixel to a cell.

    Its three channels are 1 at the agent, at the walls and at the goals, and 0 elsewhere. Floor that no
    episode can reach looks like wall. The observation is flat, and `torch.nn.Unflatten(-1, maze.shape)` makes
    it (3, rows, columns) again.

    Args:
        file: the map. It takes the place of `text`, which is one string or a list of rows.
        step_reward: what a step pays.
        goal_reward: what the step into a goal pays, if not `step_reward`.
        bumps: a move into a wall is possible and `stay`s in place, or it is `illegal`.
        veer: the probability that a move goes 90° astray, half of it to each side.
    """

    def __init__(
        self,
        file: str | Path | None = None,
        text: Text = EXAMPLE,
        step_reward: Real = -1.0,
        goal_reward: Real | None = None,
        bumps: Literal["stay", "illegal"] = "stay",
        veer: Fraction = 0.0,
    ) -> None:
        super().__init__(file, text, step_reward=step_reward, goal_reward=goal_reward, bumps=bumps, veer=veer)
        model = self.model
        columns, rows = (np.max(np.asarray(model.coordinates), 0) + 1).tolist()
        self.shape = (3, rows, columns)
        """The image's channels, rows and columns."""
        reachable = model.reachable
        channels = np.concatenate([np.zeros_like(reachable), ~reachable, reachable & model.terminal])
        self.scenery = shared(torch.as_tensor(channels, dtype=torch.get_default_dtype()))
        self.observations = Box((0.0,) * len(channels), (1.0,) * len(channels))

    def observe(self) -> Observation:
        """Returns each learner's image, (learners, 3 × rows × columns), and its legal actions."""
        cell, legal = super().observe()
        pixels = torch.arange(len(self.scenery), device=cell.device)
        return Observation(torch.where(pixels == cell[:, None], 1.0, self.scenery), legal)
