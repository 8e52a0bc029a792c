"""Find where two sets of draws differ most in how their variables depend on each other."""

from collections.abc import Iterable
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

ALL_TRIPLES = 24
"""Up to this many variables, every triple is screened; beyond it, neighbouring ones."""

_CHUNK = 4096


def middle(values: NDArray[Any]) -> float:
    """The threshold that cuts `values` most evenly into `≤ threshold` and the rest.

    >>> middle(np.array([0, 1, 1, 1]))
    0.0
    """
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[np.argmin(np.abs(np.cumsum(counts) - values.size / 2))])


class Parities:
    """For pairs and triples of yes-or-no variables, how often an odd number of them is yes.

    With the marginals, these shares fix the joint distribution of every such pair and triple.
    `reference` holds exact draws, shaped (draw, variable).
    """

    def __init__(self, reference: NDArray[np.bool_], also: Iterable[tuple[int, ...]] = ()) -> None:
        count = reference.shape[1]
        triples: Iterable[tuple[int, ...]] = combinations(range(count), 3)
        if count > ALL_TRIPLES:
            triples = ((at, at + 1, at + 2) for at in range(count - 2))
        everything = [tuple(range(count))]
        self._larger = [group for group in {*triples, *also, *everything} if len(group) > 2]
        self._larger.sort()
        self.groups = [*combinations(range(count), 2), *self._larger]
        self.shares = self._shares(reference)

    def _shares(self, flags: NDArray[np.bool_]) -> NDArray[np.float64]:
        total, count = flags.shape
        products = np.zeros((count, count))
        for start in range(0, total, _CHUNK):
            signs = 1 - 2 * flags[start : start + _CHUNK].astype(np.float32)
            products += signs.T @ signs
        pairs = (1 - products[np.triu_indices(count, 1)] / total) / 2
        packed = np.packbits(np.ascontiguousarray(flags.T), axis=1)
        odd = [np.bitwise_count(np.bitwise_xor.reduce(packed[list(g)])).sum() for g in self._larger]
        return np.concatenate([pairs, np.array(odd) / total])

    def most_different(self, flags: NDArray[np.bool_], count: int) -> list[int]:
        """The positions in `groups` at which these draws differ most from the reference.

        >>> rng = np.random.default_rng(0)
        >>> exact, drawn = rng.random((2, 5000, 4)) < 0.5
        >>> drawn[:, 3] = drawn[:, 0] ^ drawn[:, 2]
        >>> parities = Parities(exact)
        >>> parities.groups[parities.most_different(drawn, 1)[0]]
        (0, 2, 3)
        """
        gaps = np.abs(np.arcsin(np.sqrt(self._shares(flags))) - np.arcsin(np.sqrt(self.shares)))
        return list(np.argsort(-gaps, kind="stable")[:count].tolist())
