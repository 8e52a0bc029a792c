"""The Asia network: tuberculosis, lung cancer or bronchitis?

In Lauritzen and Spiegelhalter's fictional chest clinic (1988), a visit to Asia raises the risk of
tuberculosis, and smoking that of lung cancer and of bronchitis. An X-ray shows tuberculosis or
cancer without telling them apart, and all three diseases cause shortness of breath. This patient
has been to Asia, is short of breath and has an abnormal X-ray.
"""

from itertools import product
from operator import itemgetter

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayes_ppl as bp

VISIT = 0.01
SMOKER = 0.5
TUBERCULOSIS = (0.01, 0.05)  # without a visit, with one
CANCER = (0.01, 0.1)  # for a non-smoker, for a smoker
BRONCHITIS = (0.3, 0.6)
XRAY = (0.05, 0.98)  # with neither tuberculosis nor cancer, with either
BREATHLESS = ((0.1, 0.8), (0.7, 0.9))  # by either of those, then by bronchitis


def closed_form(visit: int = 1, xray: int = 1, breathless: int = 1) -> dict[str, bp.Discrete]:
    chance = bp.Discrete.two_cases
    patients = {
        (s, t, c, b): chance(SMOKER)[s]
        * chance(TUBERCULOSIS[visit])[t]
        * chance(CANCER[s])[c]
        * chance(BRONCHITIS[s])[b]
        for s, t, c, b in product((0, 1), repeat=4)
    }
    posterior = bp.Discrete(patients).update(
        {(s, t, c, b): chance(XRAY[t or c])[xray] for s, t, c, b in patients},
        {(s, t, c, b): chance(BREATHLESS[t or c][b])[breathless] for s, t, c, b in patients},
    )
    names = ["smoker", "tuberculosis", "cancer", "bronchitis"]
    return {name: posterior.map(itemgetter(place)) for place, name in enumerate(names)}


def model(visit: int = 1, xray: int = 1, breathless: int = 1) -> pm.Model:
    with pm.Model() as clinic:
        visited = pm.Bernoulli("visit", VISIT, observed=visit)
        smoker = pm.Bernoulli("smoker", SMOKER)
        tuberculosis = pm.Bernoulli("tuberculosis", pt.as_tensor(np.array(TUBERCULOSIS))[visited])
        cancer = pm.Bernoulli("cancer", pt.as_tensor(np.array(CANCER))[smoker])
        bronchitis = pm.Bernoulli("bronchitis", pt.as_tensor(np.array(BRONCHITIS))[smoker])
        # As a Bernoulli of probability 0 or 1, this would trap a sampler that flips one at a time.
        either = pm.Deterministic("either", pt.maximum(tuberculosis, cancer))
        pm.Bernoulli("xray", pt.as_tensor(np.array(XRAY))[either], observed=xray)
        short_of_breath = pt.as_tensor(np.array(BREATHLESS))[either, bronchitis]
        pm.Bernoulli("breathless", short_of_breath, observed=breathless)
    return clinic
