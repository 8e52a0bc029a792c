"""ArviZ's convergence diagnostics, on plain arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

MIN_DRAWS = 10
"""Chains shorter than this say nothing of their own autocorrelation."""


def effective_size(series: ArrayLike) -> NDArray[np.float64]:
    """The effective sample size of the mean of each series in an array (..., chain, draw).

    It is taken over split chains and capped at the number of draws. It is NaN for a series that
    never changes or is too short, where ArviZ would count every draw.

    >>> effective_size(np.array([[[0, 1] * 50], [[1, 1] * 50]]))
    array([100.,  nan])
    """
    import arviz as az

    array = np.asarray(series)
    sizes = np.full(array.shape[:-2], np.nan)
    for index in np.ndindex(sizes.shape):
        chains = array[index].astype(float)
        if _measurable(chains):
            size = np.asarray(az.ess(chains / np.ptp(chains), method="mean")).item()
            sizes[index] = min(size, chains.size)
    return sizes


def r_hat(chains: NDArray[Any]) -> float:
    """The rank-normalised R-hat of a (chain, draw) array; NaN where it is undefined."""
    import arviz as az

    if len(chains) == 1:
        chains = chains[0, chains.size % 2 :].reshape(2, -1)
    if not _measurable(chains):
        return np.nan
    if (chains == chains[:, :1]).all():
        return np.inf
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.asarray(az.rhat(chains.astype(float))).item())


def _measurable(chains: NDArray[Any]) -> bool:
    long_enough = chains.shape[1] >= MIN_DRAWS
    return long_enough and bool(np.isfinite(chains).all() and chains.min() < chains.max())
