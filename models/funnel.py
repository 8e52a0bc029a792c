"""A funnel whose neck NUTS never visits.

In Neal's funnel, one normal variable sets the log variance of nine others. Nothing is observed, so
its posterior is its prior. But where it is low the others are squeezed into a neck too narrow for
the step size that suits the mouth, and the draws leave that part out. The model is right; sampling
standard normals and scaling them afterwards cures the sampler.
"""

from typing import Any

import pymc as pm
import scipy

import bayes_ppl as bp

SIGMA = 3.0
WIDTH = 9


def closed_form(sigma: float = SIGMA) -> dict[str, Any]:
    return {"log_variance": scipy.stats.norm(0, sigma)}


def model(sigma: float = SIGMA, width: int = WIDTH) -> pm.Model:
    with pm.Model() as funnel:
        log_variance = pm.Normal("log_variance", mu=0, sigma=sigma)
        pm.Normal("x", mu=0, sigma=pm.math.exp(log_variance / 2), shape=width)
    return funnel


EXAMPLES = [bp.Example("funnel", verdict="sampler-mismatch")]
