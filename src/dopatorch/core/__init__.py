"""What every part is made of: per-learner tensors, checked settings, random streams and spaces."""

from dopatorch.checks import Count, Fraction, Index, NonNegative, Point, Positive, Real
from dopatorch.core.gradient import Gradient
from dopatorch.core.latch import Latch
from dopatorch.core.loops import repeat, repeat_while
from dopatorch.core.part import Part, hyper, shared, state, weights
from dopatorch.core.population import populate, select
from dopatorch.core.random import Stream
from dopatorch.core.spaces import Box, Discrete, Episode, Observation, Space, Task, Transition
