"""Who burnt the loaf?

Ana, Ben and Chie bake {shares[0]:.0%}, {shares[1]:.0%} and {shares[2]:.0%} of a shop's bread
(`shares`). They burn {burn_rates[0]:.0%}, {burn_rates[1]:.0%} and {burn_rates[2]:.0%} of their
loaves (`burn_rates`). The loaf that you bought is burnt. Who baked it?

Call the variable "baker", with 0 for Ana, 1 for Ben and 2 for Chie.
"""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

import bayes_ppl as bp

LEVEL = "easy"
LESSON = 1
NUMBERS = {"shares": [0.6, 0.25, 0.15], "burn_rates": [0.02, 0.04, 0.1]}
OTHER_NUMBERS = [
    {"shares": [0.2, 0.45, 0.35], "burn_rates": [0.07, 0.01, 0.03]},
    {"shares": [0.1, 0.2, 0.7], "burn_rates": [0.3, 0.5, 0.15]},
]
STATES = {"baker": ["Ana", "Ben", "Chie"]}
HINTS = [
    'One of several candidates is a pm.Categorical("baker", p=...), with a list of probabilities.',
    "A Python list cannot be indexed by a PyMC variable, but pt.as_tensor(burn_rates) can.",
    "The burnt loaf is a pm.Bernoulli whose p is the baker's burn rate, with observed=1.",
]
STARTER = """
# To do: the prior. Who bakes a loaf picked at random?
# To do: the observation. How probable is a burnt loaf from that baker?
pass
"""


def closed_form(shares: list[float], burn_rates: list[float]) -> dict[str, Any]:
    prior = bp.Discrete(dict(enumerate(shares)))
    return {"baker": prior.update(dict(enumerate(burn_rates)))}


def solution(shares: list[float], burn_rates: list[float]) -> pm.Model:
    with pm.Model() as m:
        baker = pm.Categorical("baker", p=shares)
        pm.Bernoulli("burnt", p=pt.as_tensor(burn_rates)[baker], observed=1)
    return m
