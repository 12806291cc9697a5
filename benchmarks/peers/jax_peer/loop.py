"""A population as one XLA program: learners in turn, a scan over episodes, a while loop over steps.

There is no `vmap`. It turns each update into a scatter, which XLA will not compile into the loop's kernel,
and on one core it was slower at every population and block size tried. Nor does any learner wait for another.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from peers.interface import Rows, Run
from peers.jax_peer.random import split


class Learner(NamedTuple):
    """One learner's functions. Its memory outlives an episode, and its state does not."""

    init: Callable[[Array], Any]  # key -> memory
    begin: Callable[[Any, Array, Array], Any]  # memory, hyper, key -> state
    # memory, state, hyper, key -> memory, state, reward, terminated
    step: Callable[[Any, Any, Array, Array], tuple[Any, Any, Array, Array]]


def compile_run(learner: Learner, seeds: np.ndarray, hyper: np.ndarray, episodes: int, max_steps: int) -> Run:
    def learn(seed: Array, hyper: Array) -> Any:
        learner_key = split(jnp.uint32(0), seed)

        def episode(memory: Any, index: Array) -> tuple[Any, Any]:
            key = split(learner_key, index + 1)

            def running(carry: Any) -> Array:
                _, _, (steps, _, terminated) = carry
                return ~terminated & (steps < max_steps)

            def step(carry: Any) -> Any:
                memory, state, (steps, total, _) = carry
                memory, state, reward, terminated = learner.step(memory, state, hyper, split(key, steps + 1))
                return memory, state, (steps + 1, total + reward, terminated)

            state = learner.begin(memory, hyper, split(key, 0))
            memory, _, row = lax.while_loop(running, step, (memory, state, (jnp.uint32(0), 0.0, False)))
            return memory, row

        memory = learner.init(split(learner_key, 0))
        return lax.scan(episode, memory, jnp.arange(episodes, dtype=jnp.uint32))[1]

    program = jax.jit(lambda *population: lax.map(lambda one: learn(*one), population))
    compiled = program.lower(seeds, hyper).compile()
    return lambda seeds, hyper: Rows(*jax.device_get(compiled(seeds, hyper)))
