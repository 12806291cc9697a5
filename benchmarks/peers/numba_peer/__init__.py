"""Hand-written Numba loops: what native code achieves on the same work."""

from numba import njit

native = njit(fastmath=True, error_model="numpy")
inline = njit(fastmath=True, error_model="numpy", inline="always")
