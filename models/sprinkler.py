"""The grass is wet: was it the rain or the sprinkler?

Half of all mornings are cloudy. Cloud makes rain likelier and the sprinkler less likely to be on,
and either of those can wet the grass. Wet grass is evidence for both causes, but they compete:
once one is known, there is less need for the other.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayes_ppl as bp

CLOUDY = 0.5
SPRINKLER = (0.5, 0.1)  # when clear, when cloudy
RAIN = (0.2, 0.8)
WET = ((0.0, 0.9), (0.9, 0.99))  # by sprinkler, then by rain


def closed_form(
    p_cloudy: float = CLOUDY,
    p_sprinkler: Sequence[float] = SPRINKLER,
    p_rain: Sequence[float] = RAIN,
) -> dict[str, bp.Discrete]:
    chance = bp.Discrete.two_cases
    mornings = {
        (c, s, r): chance(p_cloudy)[c] * chance(p_sprinkler[c])[s] * chance(p_rain[c])[r]
        for c, s, r in product((0, 1), repeat=3)
    }
    posterior = bp.Discrete(mornings).update({(c, s, r): WET[s][r] for c, s, r in mornings})
    return {
        "cloudy": posterior.map(lambda morning: morning[0]),
        "sprinkler": posterior.map(lambda morning: morning[1]),
        "rain": posterior.map(lambda morning: morning[2]),
    }


def model(
    p_cloudy: float = CLOUDY,
    p_sprinkler: Sequence[float] = SPRINKLER,
    p_rain: Sequence[float] = RAIN,
) -> pm.Model:
    with pm.Model() as garden:
        cloudy = pm.Bernoulli("cloudy", p_cloudy)
        sprinkler = pm.Bernoulli("sprinkler", pt.as_tensor(np.array(p_sprinkler))[cloudy])
        rain = pm.Bernoulli("rain", pt.as_tensor(np.array(p_rain))[cloudy])
        pm.Bernoulli("wet", pt.as_tensor(np.array(WET))[sprinkler, rain], observed=1)
    return garden
