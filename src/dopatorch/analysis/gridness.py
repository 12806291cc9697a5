"""How hexagonal a rate map is, and how sharply a cell is tuned to a heading. Lengths are in bins."""

import math

import numpy as np
from scipy import fft, ndimage

LEAST_OVERLAP = 20  # bins, for a correlation
FIELD = 0.1  # the least correlation within a peak
RING = (0.5, 1.25)  # spacings


def autocorrelogram(rate_map: np.ndarray) -> np.ndarray:
    """Pearson's r between a map (y, x) and each shift of itself, (2y − 1, 2x − 1).

    The middle is no shift. Bins that are NaN are left out, and r is NaN where under 20 overlap, or one side
    is flat.
    """
    rate_map = np.asarray(rate_map, float)
    known = np.isfinite(rate_map)
    x = np.where(known, rate_map - rate_map.sum(where=known) / max(1, known.sum()), 0)
    rows, columns = x.shape
    padded = (2 * rows, 2 * columns)
    ones, first, second = fft.rfft2([known, x, x**2], padded)
    sums = fft.irfft2(
        [ones * ones.conj(), first * ones.conj(), second * ones.conj(), abs(first) ** 2], padded
    )
    count, total, squares, products = fft.fftshift(sums, (1, 2))[:, 1:, 1:]
    count = count.round()
    covariance = count * products - total * np.flip(total)  # the opposite shift has the other side's sums
    variance = count * squares - total**2
    rounding = 1e-10 * known.sum() * np.sum(rate_map**2, where=known)
    variance[(variance <= rounding) | (count < LEAST_OVERLAP)] = np.nan
    return covariance / np.sqrt(variance * np.flip(variance))


def _offsets(correlogram: np.ndarray) -> np.ndarray:
    """Each bin's shift, as x + iy."""
    y, x = np.indices(correlogram.shape)
    return x - correlogram.shape[1] // 2 + 1j * (y - correlogram.shape[0] // 2)


def grid_spacing(correlogram: np.ndarray) -> float:
    """The distance to the nearest peak that is apart from the central one, or NaN if there is none."""
    r = np.nan_to_num(correlogram, nan=-1)
    distances = abs(_offsets(r))
    fields, _ = ndimage.label(r > FIELD)
    apart = (fields > 0) & (fields != fields[distances == 0])
    peaks = apart & (r >= ndimage.maximum_filter(r, 3) - 1e-9)  # all of a level ridge counts
    return float(distances[peaks].min()) if peaks.any() else math.nan


def gridness(rate_map: np.ndarray, spacing: float | None = None) -> float:
    """min(r₆₀, r₁₂₀) − max(r₃₀, r₉₀, r₁₅₀), from −2 to 2.

    r_a correlates a ring of the autocorrelogram, from 0.5 to 1.25 spacings, with itself turned by a degrees.

    Args:
        rate_map: (y, x), in square bins. NaN is a bin that was not visited.
        spacing: in bins. By default it is `grid_spacing`, and a map that has none scores NaN.
    """
    r = autocorrelogram(rate_map)
    spacing = grid_spacing(r) if spacing is None else spacing
    offsets = _offsets(r)
    ring = (abs(offsets) >= RING[0] * spacing) & (abs(offsets) <= RING[1] * spacing) & np.isfinite(r)

    def symmetry(degrees: int) -> float:
        turned = offsets[ring] * np.exp(1j * math.radians(degrees)) - offsets[0, 0]
        there = ndimage.map_coordinates(r, [turned.imag, turned.real], order=1, cval=np.nan)
        both = np.isfinite(there)
        return np.corrcoef(r[ring][both], there[both])[0, 1] if both.sum() >= LEAST_OVERLAP else math.nan

    return float(np.min([symmetry(60), symmetry(120)]) - np.max([symmetry(30), symmetry(90), symmetry(150)]))


def vector_length(curves: np.ndarray) -> np.ndarray:
    """The length of the mean vector of rates (…, headings) at equal angles: 0 if flat, and 1 for one bin.

    It is NaN for a silent cell, and if a heading was never taken.
    """
    angles = np.linspace(0, 2 * math.pi, curves.shape[-1], endpoint=False)
    with np.errstate(invalid="ignore"):
        return abs((curves * np.exp(1j * angles)).sum(-1)) / curves.sum(-1)
