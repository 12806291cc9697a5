"""Torch modules for populations: features, function approximators and policies."""

from dopatorch.nn.adam import Adam, AdamW
from dopatorch.nn.bases import Coarse, Fourier, Lookup, RadialBasis, Tiles
from dopatorch.nn.beliefs import BeliefState, BlurredCompound
from dopatorch.nn.circuit import Cortex, DopamineCells, Pathway
from dopatorch.nn.distributions import Gaussian, Logistic
from dopatorch.nn.features import Encoder, Encoding, Features, OneHot, Sparse
from dopatorch.nn.filters import BandPass, Cascade
from dopatorch.nn.instruments import Laser, Recorder
from dopatorch.nn.metrics import Fisher, FixedMetric, Identity, Metric
from dopatorch.nn.network import MLP, Network, join
from dopatorch.nn.network_features import NetworkFeatures
from dopatorch.nn.optimiser import SGD, Optimiser, RMSprop, Update
from dopatorch.nn.place_cells import PlaceCells
from dopatorch.nn.policies import EpsilonGreedy, Gibbs, Policy, Straightening
from dopatorch.nn.preset import Preset
from dopatorch.nn.raw import Raw
from dopatorch.nn.recurrent import GRU, LSTM, Recurrent
from dopatorch.nn.representations import Microstimuli, Presence, SerialCompound
from dopatorch.nn.restrained import Restrained
from dopatorch.nn.schedules import Schedule
from dopatorch.nn.spatial_cells import BoundaryCells, GridCells, HeadDirectionCells, MixedCells
from dopatorch.nn.values import Approximator, Linear
