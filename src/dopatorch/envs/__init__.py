"""Tasks, each holding one environment per learner."""

from dopatorch.envs.arena import Arena
from dopatorch.envs.base import Env, Outcome
from dopatorch.envs.grids import Cliff
from dopatorch.envs.mdp import FiniteMDP, Model
