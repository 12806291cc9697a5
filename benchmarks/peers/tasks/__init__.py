"""What each workload is, in NumPy alone, so that all peers run the same one."""

from typing import NamedTuple

from peers.tasks import cliff, rat


class Workload(NamedTuple):
    module: str  # Its file in each peer.
    hyperparameters: tuple[float, ...]  # Peers get them per learner, at run time.
    max_steps: int  # Per episode. Truncation bootstraps.
    sizes: dict[str, int]  # Compile-time arguments of the module's `build`.


WORKLOADS = {
    "cliff": Workload("cliff", cliff.HYPERPARAMETERS, cliff.MAX_STEPS, {}),
    "rat": Workload("rat", rat.HYPERPARAMETERS, rat.MAX_STEPS, {"cells": 500}),
    "rat5000": Workload("rat", rat.HYPERPARAMETERS, rat.MAX_STEPS, {"cells": 5000}),
}
