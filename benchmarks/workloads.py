"""The models that `interfaces.py` gives to Python, the command line and pytest, at any size."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats


def faults(parts: int) -> pm.Model:
    """Which parts are faulty, after one imperfect test of each?"""
    with pm.Model() as model:
        faulty = pm.Bernoulli("faulty", 0.2, shape=parts)
        pm.Bernoulli("alarm", pt.switch(faulty, 0.8, 0.3), observed=np.arange(parts) % 2)
    return model


def visits(days: int) -> np.ndarray:
    return np.random.default_rng(0).poisson(4, days)


def rate(days: int) -> pm.Model:
    """A Poisson rate, from a count for each day."""
    with pm.Model() as model:
        pm.Poisson("visits", pm.Gamma("rate", 2, 0.5), observed=visits(days))
    return model


def rate_answer(days: int) -> dict[str, object]:
    return {"rate": stats.gamma(2 + visits(days).sum(), scale=1 / (0.5 + days))}


def clinics(count: int) -> pm.Model:
    """A logistic regression with an intercept for each clinic, and 20 patients in each."""
    rng = np.random.default_rng(0)
    clinic, dose = np.arange(20 * count) % count, rng.normal(size=20 * count)
    with pm.Model() as model:
        level = pm.Normal("mean") + pm.HalfNormal("spread") * pm.Normal("offset", shape=count)
        odds = level[clinic] + pm.Normal("slope") * dose
        pm.Bernoulli("cured", logit_p=odds, observed=rng.logistic(dose) > 0)
    return model
