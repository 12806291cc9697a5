"""Gymnasium's CartPole-v1, for Python's numbers or any library's arrays."""

import math
from types import ModuleType
from typing import Any

START_SPREAD = 0.05
MAX_STEPS = 500


def pushed(state: Any, action: Any, maths: ModuleType) -> tuple[list, Any]:
    """The next state, and whether it is terminal."""
    position, velocity, angle, spin = state
    cos = maths.cos(angle)
    sin = maths.sin(angle)
    thrust = (20.0 * action - 10 + 0.05 * spin * spin * sin) / 1.1
    spin_up = (9.8 * sin - cos * thrust) / (0.5 * (4 / 3 - 0.1 * cos * cos / 1.1))
    speed_up = thrust - 0.05 * spin_up * cos / 1.1
    position = position + 0.02 * velocity
    angle = angle + 0.02 * spin
    ended = (abs(position) > 2.4) | (abs(angle) > math.radians(12))
    return [position, velocity + 0.02 * speed_up, angle, spin + 0.02 * spin_up], ended
