"""A maze that is seen from above."""

from pathlib import Path
from typing import Literal

import numpy as np
import torch

from dopatorch.core import Box, Count, Fraction, Index, Observation, Real, shared
from dopatorch.envs.maze import EXAMPLE, Maze, Text
from dopatorch.envs.mdp import Model


def _scenery(model: Model) -> np.ndarray:
    """The flat image of a maze without the agent."""
    reachable = model.reachable
    return np.concatenate([np.zeros_like(reachable), ~reachable, reachable & model.terminal])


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
        change_at: as for `Maze`, like `change_at_step`, `new_goal`, `new_file`, `new_text` and
            `new_goal_reward`.
    """

    def __init__(
        self,
        file: str | Path | None = None,
        text: Text = EXAMPLE,
        step_reward: Real = -1.0,
        goal_reward: Real | None = None,
        bumps: Literal["stay", "illegal"] = "stay",
        veer: Fraction = 0.0,
        change_at: Index | None = None,
        new_goal: tuple[Index, Index] | None = None,
        new_file: str | Path | None = None,
        new_text: Text | None = None,
        change_at_step: Count | None = None,
        new_goal_reward: Real | None = None,
    ) -> None:
        super().__init__(
            file,
            text,
            step_reward=step_reward,
            goal_reward=goal_reward,
            bumps=bumps,
            veer=veer,
            change_at=change_at,
            new_goal=new_goal,
            new_file=new_file,
            new_text=new_text,
            change_at_step=change_at_step,
            new_goal_reward=new_goal_reward,
        )
        model = self.model
        columns, rows = (np.max(np.asarray(model.coordinates), 0) + 1).tolist()
        self.shape = (3, rows, columns)
        """The image's channels, rows and columns."""
        images = np.stack([_scenery(each) for each in self.models])
        self.scenery = shared(torch.as_tensor(images, dtype=torch.get_default_dtype()))
        self.observations = Box((0.0,) * images.shape[1], (1.0,) * images.shape[1])

    def observe(self) -> Observation:
        """Returns each learner's image, (learners, 3 × rows × columns), and its legal actions."""
        cell, legal = super().observe()
        scenery = self.scenery if self.stage is None else self.scenery[self.stage]
        pixels = torch.arange(scenery.shape[1], device=cell.device)
        return Observation(torch.where(pixels == cell[:, None], 1.0, scenery), legal)
