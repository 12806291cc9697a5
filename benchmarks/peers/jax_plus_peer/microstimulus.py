"""TD(λ) over microstimuli, with one trace for all the learners of a block."""

from jax import Array

from peers.jax_peer import microstimulus as plain
from peers.jax_peer.loop import Learner
from peers.tasks import WORKLOADS


def build(count: int, steps: int) -> Learner:
    learner = plain.build(count, steps)
    _, gamma, lam = WORKLOADS["microstimulus"].hyperparameters  # All learners share γ and λ.

    def step(
        w: Array, trial: plain.Trial, hyper: Array, key: Array
    ) -> tuple[Array, plain.Trial, Array, Array]:
        return learner.step(w, trial, (hyper[0], gamma, lam), key)

    return learner._replace(step=step, block=32)
