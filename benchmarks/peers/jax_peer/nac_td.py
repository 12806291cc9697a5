"""The natural actor-critic NAC-TD(λ), with Fourier features, on mountain car."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from peers.jax_peer.car import ACTIONS, Car, cos_pi
from peers.jax_peer.choice import dot, gibbs
from peers.jax_peer.loop import Learner


class Brain(NamedTuple):
    v: Array  # (feature,)
    w: Array  # (action, feature)
    theta: Array


class Drive(NamedTuple):
    car: Car
    phi: Array
    trace_v: Array
    trace_w: Array


def build(order: int) -> Learner:
    frequencies = np.indices((order + 1, order + 1), np.float32).reshape(2, -1)
    size = frequencies.shape[1]

    def features(car: Car) -> Array:
        x, v = car.scaled()
        return cos_pi(x * frequencies[0] + v * frequencies[1])

    def init(key: Array) -> Brain:
        return Brain(jnp.zeros(size), jnp.zeros((ACTIONS, size)), jnp.zeros((ACTIONS, size)))

    def begin(brain: Brain, hyper: Array, key: Array) -> Drive:
        car = Car.parked(key)
        return Drive(car, features(car), jnp.zeros_like(brain.v), jnp.zeros_like(brain.w))

    def step(brain: Brain, drive: Drive, hyper: Array, key: Array) -> tuple[Brain, Drive, Array, Array]:
        alpha_v, alpha_w, alpha_theta, gamma, lam = hyper
        action, slopes = gibbs(list(dot(brain.theta, drive.phi)), key)
        car = drive.car.pushed(action)
        phi, terminal = features(car), car.arrived()
        delta = -1 + dot(brain.v, jnp.where(terminal, 0, gamma) * phi - drive.phi)
        psi = jnp.stack(slopes)[:, None] * drive.phi
        trace_v, trace_w = gamma * lam * drive.trace_v + drive.phi, gamma * lam * drive.trace_w + psi
        w = brain.w + alpha_w * (delta - dot(jnp.stack(slopes), dot(brain.w, drive.phi))) * trace_w
        brain = Brain(brain.v + alpha_v * delta * trace_v, w, brain.theta + alpha_theta * w)
        return brain, Drive(car, phi, trace_v, trace_w), jnp.float32(-1), terminal

    return Learner(init, begin, step, rates=3, window=4)
