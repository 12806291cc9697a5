"""Plane geometry in exact arithmetic, and arenas to try it on."""

import itertools
import math
from fractions import Fraction

import numpy as np
import yaml
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from dopatorch.envs import Arena
from dopatorch.experiments import CONF
from dopatorch.experiments.defaults import completed

STAR = [
    (60 + r * math.cos(k * math.pi / 5), 60 + r * math.sin(k * math.pi / 5))
    for k, r in enumerate([60, 25] * 5)
]
SERPENTINE = [[(0, 20), (75, 20)], [(100, 40), (25, 40)], [(0, 60), (75, 60)], [(100, 80), (25, 80)]]
BLOCK = [(40, 40), (90, 40), (90, 90), (40, 90), (40, 40)]


def shipped(name):
    config = completed(yaml.safe_load((CONF / "env" / f"{name}.yaml").read_bytes()))
    return {key: value for key, value in config.items() if key not in ("defaults", "_target_")}


LAYOUTS = {
    **{name: shipped(name) for name in ("arena", "open_field", "t_maze", "detour")},
    "star": {"outline": STAR[::-1], "start": (60, 60), "goals": []},
    "serpentine": {"size": (100, 100), "walls": SERPENTINE, "start": (10, 10), "goals": []},
    "block": {"walls": [BLOCK], "start": (20, 20), "goals": []},
    "strip": {"size": (400, 20), "start": (10, 10), "goals": []},
}


def arena(name, **changes):
    return Arena(**LAYOUTS[name] | changes)


def _turn(a, b, c):
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])


def touches(step, wall):
    """Whether two closed segments share a point."""
    if any(
        max(p[k] for p in s) < min(p[k] for p in t) for k in (0, 1) for s, t in [(step, wall), (wall, step)]
    ):
        return False
    a, b, c, d = ([Fraction(x) for x in point] for point in (*step, *wall))
    return _turn(a, b, c) * _turn(a, b, d) <= 0 and _turn(c, d, a) * _turn(c, d, b) <= 0


def lattice_distances(side, walls, source, reach=2):
    """Dijkstra's distances on the points (i + ½, j + ½), with straight moves of up to `reach` either way."""
    points = np.indices((side, side)).reshape(2, -1)
    tails, heads, lengths = [], [], []
    for move in itertools.product(range(reach + 1), range(-reach, reach + 1)):
        if math.gcd(*move) == 1 and move != (0, -1):
            ends = points + np.array(move)[:, None]
            free, a, b = ((ends >= 0) & (ends < side)).all(0), points + 0.5, ends + 0.5
            for c, d in walls:
                free &= (_turn(a, b, c) * _turn(a, b, d) > 0) | (_turn(c, d, a) * _turn(c, d, b) > 0)
            tails.append(np.flatnonzero(free))
            heads.append(ends[0, free] * side + ends[1, free])
            lengths.append(np.full(free.sum(), math.hypot(*move)))
    graph = coo_array(
        (np.concatenate(lengths), (np.concatenate(tails), np.concatenate(heads))), (side**2,) * 2
    )
    return points.T + 0.5, dijkstra(graph.tocsr(), False, source[0] * side + source[1])


def shortest_paths(side, walls, source, targets):
    """By relaxing straight lines between the ends of walls, which must not share points with each other."""

    def line(a, b):
        crossed = (a not in w and b not in w and touches((a, b), w) for w in walls)
        return math.inf if any(crossed) else math.dist(a, b)

    ends = [end for wall in walls for end in wall if min(end) > 0 and max(end) < side]
    best, open_ends = {source: 0.0} | dict.fromkeys(ends, math.inf), {source, *ends}
    while open_ends:
        open_ends.remove(nearest := min(open_ends, key=best.get))
        for end in open_ends:
            best[end] = min(best[end], best[nearest] + line(nearest, end))
    return np.array([min(far + line(end, tuple(target)) for end, far in best.items()) for target in targets])
