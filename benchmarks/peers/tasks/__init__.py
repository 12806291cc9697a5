"""What each workload is, in NumPy alone, so that all peers run the same one."""

from typing import NamedTuple

from peers.tasks import cartpole, cliff, rat


class Workload(NamedTuple):
    module: str  # Its file in each peer.
    hyperparameters: tuple[float, ...]  # Peers get them per learner, at run time.
    max_steps: int  # Per episode. Truncation bootstraps.
    sizes: dict[str, int]  # Compile-time arguments of the module's `build`.


WORKLOADS = {
    "cliff": Workload("cliff", cliff.HYPERPARAMETERS, cliff.MAX_STEPS, {}),
    "rat": Workload("rat", rat.HYPERPARAMETERS, rat.MAX_STEPS, {"cells": 500}),
    "rat5000": Workload("rat", rat.HYPERPARAMETERS, rat.MAX_STEPS, {"cells": 5000}),
    # the commonest speed and its time, the rate of turning and its time, the time step, a map's squares
    "foraging": Workload("foraging", (8.0, 0.7, 120.0, 0.08, 0.05, 2.0), 12000, {"cells": 100}),
    # alpha, gamma, lambda, epsilon. A visit leaves the ring once its trace is below 10⁻⁶.
    "maze": Workload("maze", (0.1, 0.99, 0.9, 0.1), 1000, {"ring": 128}),
    # alpha, gamma, epsilon
    "mountain_car": Workload("mountain_car", (0.0625, 1.0, 0.0), 1000, {"tilings": 8, "tiles": 8}),
    # alpha, gamma, lambda
    "microstimulus": Workload("microstimulus", (0.01, 0.98, 0.95), 500, {"count": 50, "steps": 500}),
    # mu, theta, epsilon
    "neural_sarsa": Workload("neural_sarsa", (0.1, 10.0, 0.1), 1000, {}),
    # alpha_v, alpha_w, alpha_theta, gamma, lambda
    "nac_td": Workload("nac_td", (0.003, 0.003, 0.001, 0.99, 0.8), 1000, {"order": 3}),
    # the critic's rate, the actor's, gamma
    "mlp": Workload("mlp", (0.01, 0.003, 0.95), 200, {"hidden": 32}),
    # alpha, gamma, lambda, the ratio's clip, the critic's weight, the entropy's, the gradient's clip
    "ppo": Workload(
        "ppo",
        (0.00025, 0.99, 0.95, 0.2, 0.5, 0.01, 0.5),
        cartpole.MAX_STEPS,
        {"hidden": 64, "steps": 512, "epochs": 4, "minibatches": 4},
    ),
    # alpha, gamma, epsilon
    "conv_dqn": Workload(
        "conv_dqn", (0.001, 0.95, 0.1), 200, {"filters": 8, "capacity": 1000, "batch": 32, "refresh": 100}
    ),
    # the successors' rate, the rewards', gamma
    "successor_td": Workload("successor_td", (0.1, 0.1, 0.95), 1000, {}),
    # alpha, gamma, epsilon
    "dyna_q": Workload("dyna_q", (0.1, 0.95, 0.1), 1000, {"planning": 5}),
    # alpha, gamma
    "value_rnn": Workload("value_rnn", (0.003, 0.98), 200, {"hidden": 50}),
}
