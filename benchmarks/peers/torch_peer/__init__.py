"""Plain PyTorch loops, as a user would write them for one learner, on one thread."""

import torch

torch.set_num_threads(1)
