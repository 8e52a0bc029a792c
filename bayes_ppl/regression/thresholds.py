"""Probes on both sides of each threshold in a model: a `switch`, a comparison, a `clip`.

A threshold that has moved a little changes the model only between its old place and its new one,
where scattered probes would seldom land.
"""

import numpy as np

from bayes_ppl.adapter.probing.space import Matrix, Space

_MARGIN = 1e-3  # of the way from the anchor to the threshold


def across_thresholds(space: Space, rows: Matrix, width: Matrix) -> Matrix:
    """Bisect from the anchor, `rows[0]`, towards rows that lie across a threshold from it.

    `rows` all have a density above zero, and `width` is the posterior's along each column.
    """
    anchor = rows[0]
    rows = rows[(rows == anchor)[:, space.discrete].all(axis=1)]
    # Rows that change the fewest elements come first, since they are the shortest to write.
    distance = (abs(rows - anchor) / width).max(axis=1)
    rows = rows[np.lexsort((distance, (rows != anchor).sum(axis=1)))]
    sides = np.sign(space.bends(rows))
    crossed = sides * sides[0] < 0
    bends = np.flatnonzero(crossed.any(axis=0))[: int(np.clip(1000 // space.size, 4, 24))]
    if not len(bends):
        return np.zeros((0, space.size))
    steps = rows[crossed[:, bends].argmax(axis=0)] - anchor
    near, far = np.full(len(bends), 1e-12), np.ones(len(bends))
    for _ in range(18):
        middle = np.sqrt(near * far)
        found = space.bends(anchor + middle[:, None] * steps)[np.arange(len(bends)), bends]
        short = np.sign(found) == sides[0, bends]
        near, far = np.where(short, middle, near), np.where(short, far, middle)
    shares = np.r_[near * (1 - _MARGIN), far * (1 + _MARGIN)]
    return np.asarray(anchor + shares[:, None] * np.vstack([steps, steps]))
