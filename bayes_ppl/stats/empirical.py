"""A large exact sample, standing in for a distribution that is dear to integrate."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_ATOM = 1e-3  # the share of a sample from which a repeated value is a point mass


class Empirical:
    """The distribution of `sample`. `noise` is its standard error on the arcsine scale.

    >>> clipped = Empirical(np.maximum(np.linspace(0, 1, 10_000), 0.5), (0.0, 1.0))
    >>> clipped.ppf([0.1]), clipped.cdf(clipped.align([0.49999999]))
    (array([0.5]), array([0.5]))
    """

    def __init__(self, sample: NDArray[Any], support: tuple[float, float]) -> None:
        values, counts = np.unique(sample, return_counts=True)
        self._atoms = values[counts >= _ATOM * sample.size]
        self._sorted = np.sort(self.align(sample))
        self._support = support
        self.noise = 0.5 / np.sqrt(sample.size)

    def align(self, values: ArrayLike) -> NDArray[np.float64]:
        """Move each value onto the point mass that it misses only by floating-point error."""
        aligned = np.array(values, dtype=float)
        for atom in self._atoms:
            aligned[np.isclose(aligned, atom, rtol=1e-6, atol=1e-13)] = atom
        return aligned

    def support(self) -> tuple[float, float]:
        """Bounds that no value lies outside."""
        return self._support

    def cdf(self, x: ArrayLike) -> Any:
        """The share of the sample at or below `x`."""
        return np.searchsorted(self._sorted, np.asarray(x), side="right") / self._sorted.size

    def ppf(self, level: ArrayLike) -> Any:
        """The sample's quantiles."""
        places = (np.asarray(level) * self._sorted.size).astype(int)
        return self._sorted[np.minimum(places, self._sorted.size - 1)]
