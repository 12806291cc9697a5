"""Tasks, each holding one environment per learner."""

from dopatorch.envs.arena import Arena, WaterMaze
from dopatorch.envs.arrays import ArrayMDP
from dopatorch.envs.bandits import Bandit, ReversalBandit
from dopatorch.envs.base import Env, Outcome
from dopatorch.envs.cartpole import CartPole
from dopatorch.envs.chains import Baird, Lattice, MaximisationBias, RandomWalk, RandomWalk19
from dopatorch.envs.conditioning import Conditioning
from dopatorch.envs.foraging import Foraging
from dopatorch.envs.gradient_tasks import Corridor, Parity, Reach, TwoState
from dopatorch.envs.graphs import Graph, Revaluation
from dopatorch.envs.grids import Cliff, Gridworld5x5, Gridworld687, Windy
from dopatorch.envs.gym import Gymnasium
from dopatorch.envs.hidden_state import BanditSessions, VariableDelay
from dopatorch.envs.image_maze import ImageMaze
from dopatorch.envs.layout import Circle, Goal, Move
from dopatorch.envs.light import LightBox
from dopatorch.envs.maze import FourRooms, Maze
from dopatorch.envs.mdp import FiniteMDP, Model
from dopatorch.envs.mountain_car import MountainCar
from dopatorch.envs.recorded import Playback, Recorded
from dopatorch.envs.reflex import Pairing, ReflexLoop
from dopatorch.envs.two_step import TwoStep
