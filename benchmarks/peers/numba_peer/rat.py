"""The place-cell rat. Every step evaluates every cell, in loops that LLVM vectorises."""

from typing import NamedTuple

import numpy as np

from peers.numba_peer import inline, native
from peers.numba_peer.loop import Learner
from peers.numba_peer.random import split, uniform, unit
from peers.tasks import rat

f32 = np.float32


class Memory(NamedTuple):
    centres: np.ndarray  # (axis, cell)
    weights: np.ndarray  # (action, cell)
    spikes: np.ndarray  # (2, cell): this step's and the last one's, alternately.
    hashes: np.ndarray  # Scratch, like the rest. A hash serves two cells: 64-bit products are slow in SIMD.
    q: np.ndarray
    odds: np.ndarray


@native
def decay(x: np.float32) -> np.float32:
    """exp(-x) for x >= 0, as a polynomial in x/32 squared five times: libm's exp does not vectorise.

    The absolute error is below 1e-5. The cap keeps the polynomial in range, and lies below every draw.
    """
    z = min(x, f32(24)) * f32(-1 / 32)
    y = f32(1) + z * (f32(1) + z * (f32(1 / 2) + z * (f32(1 / 6) + z * (f32(1 / 24) + z * f32(1 / 120)))))
    for _ in range(5):
        y *= y
    return y


@inline
def choose(
    q: np.ndarray,
    odds: np.ndarray,
    x: np.float32,
    y: np.float32,
    heading: int,
    explore: bool,
    draw: np.float32,
) -> int:
    """A legal direction: any if exploring, else a best one, else one that tends straight on."""
    best = f32(0)
    for a in range(rat.ACTIONS):
        reach_x, reach_y = x + rat.MAX_STRIDE * rat.DX[a], y + rat.MAX_STRIDE * rat.DY[a]
        odds[a] = (min(reach_x, reach_y) >= 0) & (max(reach_x, reach_y) <= rat.SIDE)
        best = max(best, q[a] * odds[a])
    total = f32(0)
    for a in range(rat.ACTIONS):
        preference = f32(q[a] == best) if best > 0 else rat.STRAIGHTENING[heading, a]
        total += odds[a] * (f32(1) if explore else preference)
        odds[a] = total
    action = 0
    for a in range(rat.ACTIONS - 1):
        action += odds[a] <= draw * total
    return action


def build(cells: int) -> Learner:
    @native
    def init(key: np.uint64) -> Memory:
        centres = np.empty((2, cells), f32)
        for i in range(2 * cells):
            centres.flat[i] = rat.SIDE * uniform(key, i)
        return Memory(
            centres,
            weights=np.zeros((rat.ACTIONS, cells), f32),
            spikes=np.empty((2, cells), f32),
            hashes=np.empty((cells + 1) // 2, np.uint64),
            q=np.empty(rat.ACTIONS, f32),
            odds=np.empty(rat.ACTIONS, f32),
        )

    @inline
    def arrive(
        memory: Memory,
        spikes: np.ndarray,
        x: np.float32,
        y: np.float32,
        heading: int,
        hyper: np.ndarray,
        key: np.uint64,
    ) -> tuple[int, np.float32]:
        """Sample the spikes at a position and choose an action; also return that action's value."""
        centres, weights, _, hashes, q, odds = memory
        epsilon, amplitude, sharpness = hyper[2], hyper[3], f32(1) / (hyper[4] * hyper[4])
        for i in range(len(hashes)):
            hashes[i] = split(key, 3 + i)
        bits = hashes.view(np.uint32)
        count = f32(0)
        for i in range(cells):
            dx, dy = centres[0, i] - x, centres[1, i] - y
            spike = f32(unit(bits[i]) < amplitude * decay((dx * dx + dy * dy) * sharpness))
            spikes[i] = spike
            count += spike
        # Four actions per pass share each load of the spikes.
        for a in range(0, rat.ACTIONS, 4):
            q0 = q1 = q2 = q3 = f32(0)
            for i in range(cells):
                q0 += weights[a, i] * spikes[i]
                q1 += weights[a + 1, i] * spikes[i]
                q2 += weights[a + 2, i] * spikes[i]
                q3 += weights[a + 3, i] * spikes[i]
            q[a], q[a + 1], q[a + 2], q[a + 3] = q0, q1, q2, q3
        action = choose(q, odds, x, y, heading, uniform(key, 0) < epsilon, uniform(key, 1))
        return action, q[action] / max(count, f32(1))

    @native
    def episode(
        memory: Memory, hyper: np.ndarray, key: np.uint64, max_steps: int
    ) -> tuple[int, np.float32, bool]:
        weights, spikes = memory.weights, memory.spikes
        alpha, gamma = hyper[0], hyper[1]
        x, y = rat.START_X, rat.START_Y
        action, _ = arrive(memory, spikes[0], x, y, rat.NORTH, hyper, split(key, 0))
        for step in range(1, max_steps + 1):
            step_key = split(key, step)
            stride = rat.MIN_STRIDE + (rat.MAX_STRIDE - rat.MIN_STRIDE) * uniform(step_key, 2)
            x, y = x + stride * rat.DX[action], y + stride * rat.DY[action]
            found = max(abs(x - rat.GOAL_X), abs(y - rat.GOAL_Y)) <= rat.GOAL_HALF_SIDE
            following, value = arrive(memory, spikes[step & 1], x, y, action, hyper, step_key)
            target = f32(1) if found else gamma * value
            row, before = weights[action], spikes[~step & 1]
            for i in range(cells):
                row[i] += alpha * (target - row[i]) * before[i]
            if found:
                return step, f32(1), True
            action = following
        return max_steps, f32(0), False

    return Learner(init, episode)
