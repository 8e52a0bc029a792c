"""How long do deliveries take from each depot? The modelling code under test."""

import numpy as np
import pymc as pm


def delivery_model(depot, minutes, centred=True):
    """Each depot has its own mean time, drawn from a common distribution."""
    depots, index = np.unique(depot, return_inverse=True)
    with pm.Model(coords={"depot": depots}) as model:
        typical = pm.Normal("typical", 30, 10)
        spread = pm.HalfNormal("spread", 5)
        if centred:
            mean = pm.Normal("mean", typical, spread, dims="depot")
        else:
            offset = pm.Normal("offset", dims="depot")
            mean = pm.Deterministic("mean", typical + spread * offset, dims="depot")
        pm.Deterministic("slowest", mean.max())
        pm.Normal("minutes", mean[index], pm.HalfNormal("noise", 5), observed=minutes)
    return model


def late_model(late):
    """The share of deliveries that are late."""
    with pm.Model() as model:
        pm.Bernoulli("late", pm.Beta("rate", 1, 9), observed=late)
    return model


def gap_model(gaps):
    """The time between orders, with a density and a generator written by hand."""
    with pm.Model() as model:
        pm.CustomDist(
            "gaps",
            pm.Gamma("orders_per_hour", 4, 1),
            logp=lambda gap, rate: pm.math.log(rate) - rate * gap,
            random=lambda rate, rng=None, size=None: rng.exponential(1 / rate, size),
            observed=gaps,
        )
    return model
