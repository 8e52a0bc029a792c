"""Allow for a slow drift beneath quick changes, which an ESS overlooks.

A quick variable that depends on an unseen slow one has a small autocorrelation that lasts. The
ESS stops summing once it sinks into the noise, and rests on the few times that the slow variable
has moved. Averaging over stretches of a chain removes the quick part and shows the rest.
"""

import numpy as np
from scipy.special import ndtr, stdtrit

from bayes_ppl.stats.chains import effective_size
from bayes_ppl.stats.frequencies import Flags

_STRETCHES = (10, 30)  # in each chain
_DRIFTING = 0.5  # with fewer effective stretches than this share of them, they are not independent


def drift_margin(holds: Flags, z: float) -> float:
    """The error, on the arcsine scale, that a drift in an indicator could explain; 0 if none shows.

    It is as improbable as `z` standard errors, by Student's t for the independent stretches.

    >>> rng = np.random.default_rng(0)
    >>> drift_margin(rng.random((4, 1000)) < 0.3, 4.4)
    0.0
    >>> drift_margin(rng.random((4, 1000)) < np.array([[0.3], [0.3], [0.3], [0.5]]), 4.4) > 0.2
    True
    """
    chains, length = holds.shape
    share, margin = holds.mean(), 0.0
    for count in _STRETCHES:
        if width := length // count:
            means = holds[:, : count * width].reshape(chains, count, width).mean(axis=2)
            size = float(effective_size(means))
            if size < _DRIFTING * means.size:
                spread = means.std(ddof=1) / np.sqrt(size) / (2 * np.sqrt(share * (1 - share)))
                margin = max(margin, -float(stdtrit(max(size - 1, 1), ndtr(-z)) * spread))
    return margin
