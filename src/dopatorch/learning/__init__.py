"""How weights change: `Learnt`, with its traces and optimisers, and the buffers that hold experience."""

from dopatorch.learning.batches import Batches
from dopatorch.learning.buffers import ReplayBuffer, Rollout
from dopatorch.learning.descent import Clipping, Descent, trainable
from dopatorch.learning.discount import StepWeight
from dopatorch.learning.learnt import Learnt
from dopatorch.learning.optimisers import LimitedStep, Modifier, TowardTarget, VisitCounts, WeightDecay
from dopatorch.learning.traces import Trace, TraceKind
from dopatorch.learning.unrolled import Unrolled
from dopatorch.learning.world_models import ListedModel, MeanModel, SampleModel
from dopatorch.nn import SGD, Adam, AdamW, Optimiser, RMSprop, Update
