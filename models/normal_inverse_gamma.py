"""How full are the bottles, and how much do they vary?

A filling machine is off target by an unknown mean, in millilitres, with an unknown variance. Eight
bottles tell us about both. Not knowing the variance gives the mean heavier tails: its posterior is
Student's t, and that of the variance is inverse gamma.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm

import bayes_ppl as bp

MU, WORTH = 0.0, 1.0  # the prior mean, and how many bottles it is worth
ALPHA, BETA = 3.0, 4.0
ERRORS = (1.5, -0.5, 2.0, 0.5, 3.0, 1.0, -1.0, 2.5)


def closed_form(errors: Sequence[float] = ERRORS) -> dict[str, Any]:
    posterior = bp.NormalInverseGamma(mu=MU, n=WORTH, alpha=ALPHA, beta=BETA).update(errors)
    return {"mean": posterior.mean_distribution, "variance": posterior.variance_distribution}


def model(errors: Sequence[float] = ERRORS) -> pm.Model:
    with pm.Model() as machine:
        variance = pm.InverseGamma("variance", alpha=ALPHA, beta=BETA)
        mean = pm.Normal("mean", mu=MU, sigma=pm.math.sqrt(variance / WORTH))
        pm.Normal("errors", mu=mean, sigma=pm.math.sqrt(variance), observed=np.array(errors))
    return machine
