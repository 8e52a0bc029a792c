"""Eight schools: how much does coaching differ between them?

Eight schools each measured the effect of coaching on test scores, with a known standard error
(Rubin, 1981). Their true effects scatter by tau around a common mean. Given tau everything is
normal, so the mean and the effects integrate out on paper, which leaves a density in tau alone,
known up to a constant. The model is non-centred: it samples each school's standardised offset.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import scipy

EFFECTS = (28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0)
ERRORS = (15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0)
MU_SIGMA = 5.0
TAU_SCALE = 5.0


def closed_form(
    effects: Sequence[float] = EFFECTS, errors: Sequence[float] = ERRORS
) -> dict[str, Any]:
    y, variances = np.array(effects), np.square(errors)

    def weight(tau: float) -> float:
        w = 1 / (variances + tau**2)
        precision = MU_SIGMA**-2 + w.sum()  # of the common mean
        squares = w @ y**2 - (w @ y) ** 2 / precision
        likelihood = np.sqrt(np.prod(w * variances) / precision) * np.exp(-squares / 2)
        return float(likelihood / (1 + (tau / TAU_SCALE) ** 2))

    total = scipy.integrate.quad(weight, 0, np.inf, epsabs=0, epsrel=1e-11)[0]

    class Tau(scipy.stats.rv_continuous):  # type: ignore[misc]
        def _pdf(self, x: Any) -> Any:
            return np.vectorize(weight)(x) / total

        def _munp(self, n: int) -> Any:
            return scipy.integrate.quad(lambda tau: tau**n * weight(tau) / total, 0, np.inf)[0]

    return {"tau": Tau(a=0, name="half-Cauchy prior times normal likelihood")()}


def model(effects: Sequence[float] = EFFECTS, errors: Sequence[float] = ERRORS) -> pm.Model:
    with pm.Model() as schools:
        mu = pm.Normal("mu", mu=0, sigma=MU_SIGMA)
        tau = pm.HalfCauchy("tau", beta=TAU_SCALE)
        offset = pm.Normal("offset", mu=0, sigma=1, shape=len(effects))
        theta = pm.Deterministic("theta", mu + tau * offset)
        pm.Normal("effects", mu=theta, sigma=np.array(errors), observed=np.array(effects))
    return schools
