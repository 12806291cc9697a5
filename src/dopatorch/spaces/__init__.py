"""What tasks show and take: sets of states, boxes, floors to walk on, and stimuli."""

from dopatorch.core.spaces import Box, Discrete, Space
from dopatorch.spaces.floor import Floor
from dopatorch.spaces.stages import TwoStages
from dopatorch.spaces.stimuli import Stimuli
