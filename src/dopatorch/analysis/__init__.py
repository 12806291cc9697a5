"""Exact solvers, statistics and plotting helpers. The measures and figures themselves are in `studies`."""
