"""How does the yield change with temperature?

A reaction is run at six temperatures around the usual setting, and its yield is measured with a
known error. With normal priors on the intercept and the slope of a straight line, their posterior
is a two-dimensional normal.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm

import bayes_ppl as bp

PRIOR_SIGMA = 3.0
NOISE = 0.5
OFFSETS = (-2.0, -1.0, 0.0, 0.5, 1.0, 2.0)
YIELDS = (0.4, 1.3, 2.1, 2.2, 3.1, 3.5)


def closed_form(
    offsets: Sequence[float] = OFFSETS, yields: Sequence[float] = YIELDS, noise: float = NOISE
) -> dict[str, Any]:
    prior = bp.LinearRegression(mu=[0, 0], cov=PRIOR_SIGMA**2 * np.eye(2))
    design = [[1, offset] for offset in offsets]
    return {"line": prior.update(design, yields, sigma=noise).distribution}


def model(
    offsets: Sequence[float] = OFFSETS, yields: Sequence[float] = YIELDS, noise: float = NOISE
) -> pm.Model:
    with pm.Model(coords={"terms": ["intercept", "slope"]}) as reaction:
        line = pm.Normal("line", mu=0, sigma=PRIOR_SIGMA, dims="terms")
        trend = line[0] + line[1] * np.array(offsets)
        pm.Normal("yields", mu=trend, sigma=noise, observed=np.array(yields))
    return reaction
