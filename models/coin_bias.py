"""A coin of unknown bias.

This time the coin need not be fair or two-headed: its chance of a head could be anything from 0 to
1, all equally likely. The sum over candidates becomes an integral. After n heads in a row the
density is (n + 1) times the bias to the power n, and the next toss is a head with probability
(n + 1)/(n + 2).
"""

from typing import Any

import numpy as np
import pymc as pm

import bayes_ppl as bp

HEADS, TAILS = 3, 0


def closed_form(heads: int = HEADS, tails: int = TAILS) -> dict[str, Any]:
    return {"bias": bp.BetaBinomial(alpha=1, beta=1).update(heads, n=heads + tails).distribution}


def model(heads: int = HEADS, tails: int = TAILS) -> pm.Model:
    with pm.Model() as coin:
        bias = pm.Uniform("bias", 0, 1)
        pm.Bernoulli("tosses", p=bias, observed=np.repeat([1, 0], [heads, tails]))
    return coin
