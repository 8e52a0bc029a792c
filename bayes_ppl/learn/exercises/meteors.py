"""Meteors per hour

Meteors appear at random, at a steady rate per hour, so the count in any stretch of time is Poisson.
Your prior for the rate is a Gamma distribution with alpha = {alpha} and beta = {beta} (`alpha`,
`beta`, as PyMC names them). On several nights you watch for {hours} hours (`hours`) and count
{counts} meteors (`counts`); the lists may have any length. What is the rate?

Call the variable "rate".
"""

from typing import Any

import numpy as np
import pymc as pm

import bayes_ppl as bp

LEVEL = "medium"
LESSON = 10
NUMBERS = {"alpha": 3, "beta": 0.5, "hours": [1.5, 0.5, 2.0], "counts": [11, 2, 17]}
OTHER_NUMBERS = [
    {"alpha": 5, "beta": 2, "hours": [3.0, 1.0, 0.75], "counts": [6, 4, 1]},
    {"alpha": 2, "beta": 0.25, "hours": [0.25, 2.5], "counts": [5, 31]},
]
HINTS = [
    "The prior is a pm.Gamma, and the counts are a pm.Poisson(name, mu=..., observed=...).",
    "`mu` is the count to expect on each night, and the nights are of different lengths.",
]
STARTER = """
# To do: the prior on the rate.
# To do: each night's count.
pass
"""


def closed_form(alpha: float, beta: float, hours: list[float], counts: list[int]) -> dict[str, Any]:
    return {"rate": bp.GammaPoisson(alpha, beta).update(counts, exposure=hours).distribution}


def solution(alpha: float, beta: float, hours: list[float], counts: list[int]) -> pm.Model:
    with pm.Model() as m:
        rate = pm.Gamma("rate", alpha=alpha, beta=beta)
        pm.Poisson("counts", mu=rate * np.array(hours), observed=counts)
    return m
