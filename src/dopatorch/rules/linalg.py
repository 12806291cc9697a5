"""Linear systems, one per learner."""

import torch
from torch import Tensor


def damped_solve(matrix: Tensor, vector: Tensor, damping: Tensor) -> Tensor:
    """Returns x in (A + damping·I)·x = b, for A (learners, n, n), b (learners, n) and damping (learners,).

    A system that is singular even so gives inf or NaN, and does not raise.
    """
    identity = torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)
    return torch.linalg.solve_ex(matrix + damping[:, None, None] * identity, vector[..., None])[0][..., 0]
