"""Torch modules for populations: features, value functions, traces and policies."""

from dopatorch.nn.features import Code, Features, OneHot, Sparse
from dopatorch.nn.place_cells import PlaceCells
from dopatorch.nn.policies import EpsilonGreedy, Gibbs, Policy, Straightening
from dopatorch.nn.schedules import Schedule
from dopatorch.nn.values import Approximator, Linear
