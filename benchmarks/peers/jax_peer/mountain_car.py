"""SARSA with tile coding on mountain car."""

from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from peers.jax_peer import ON_GPU
from peers.jax_peer.car import ACTIONS, Car
from peers.jax_peer.choice import add_at, epsilon_greedy
from peers.jax_peer.loop import Learner


class Drive(NamedTuple):
    car: Car
    active: Array  # (tiling,): where each active tile's weights start
    action: Array


def build(tilings: int, tiles: int) -> Learner:
    tiling, side = np.arange(tilings, dtype=np.uint32), tiles + 1
    shifts = (np.outer([1, 3], tiling) % tilings / tilings).astype(np.float32)

    def init(key: Array) -> Array:
        return jnp.zeros(tilings * side**2 * ACTIONS)

    def value(weights: Array, active: Array, action: Array | int) -> Array:
        if ON_GPU:
            return weights.at[active + action].get(mode="promise_in_bounds").sum()
        return reduce(jnp.add, (weights[first + action] for first in active))

    def arrive(weights: Array, car: Car, hyper: Array, key: Array) -> tuple[Drive, Array]:
        x, v = ((each * tiles + shift).astype(jnp.uint32) for each, shift in zip(car.scaled(), shifts))
        active = (tiling * side**2 + x + side * v) * ACTIONS
        values = [value(weights, active, action) for action in range(ACTIONS)]
        action = epsilon_greedy(values, hyper[2], key)
        return Drive(car, active, action), lax.select_n(action.astype(jnp.int32), *values)

    def begin(weights: Array, hyper: Array, key: Array) -> Drive:
        return arrive(weights, Car.parked(key), hyper, key)[0]

    def step(weights: Array, drive: Drive, hyper: Array, key: Array) -> tuple[Array, Drive, Array, Array]:
        alpha, gamma, _ = hyper
        following, next_value = arrive(weights, drive.car.pushed(drive.action), hyper, key)
        terminal = following.car.arrived()
        target = -1 + gamma * jnp.where(terminal, 0, next_value)
        change = alpha * (target - value(weights, drive.active, drive.action))
        places = drive.active + drive.action
        for place in [places] if ON_GPU else places:
            weights = add_at(weights, place, change)
        return weights, following, jnp.float32(-1), terminal

    return Learner(init, begin, step, window=4)
