"""How hot is the oven really?

Ovens set to this mark run at {typical} degrees on average (`typical`), normally distributed with a
standard deviation of {spread} (`spread`). Your thermometer adds normal noise to each reading, with
mean 0 and variance {noise_variance} (`noise_variance`). It reads {readings} (`readings`, a list of
any length). How hot is your oven?

The variable is `heat`. The model pays too little heed to the readings. Find the bug.
"""

from typing import Any

import pymc as pm

import bayes_ppl as bp

LEVEL = "medium"
LESSON = 10
FIND_THE_BUG = True
NUMBERS = {"typical": 180, "spread": 10, "noise_variance": 25, "readings": [193, 187, 196]}
OTHER_NUMBERS = [
    {"typical": 200, "spread": 14, "noise_variance": 40, "readings": [171.5, 180.0, 177.5]},
    {"typical": 90, "spread": 3, "noise_variance": 0.6, "readings": [88.4, 87.3]},
]
HINTS = [
    "The story gives two measures of spread. Are they of the same kind?",
    "The `sigma` of a pm.Normal is a standard deviation: the square root of the variance.",
]
STARTER = """
heat = pm.Normal("heat", mu=typical, sigma=spread)
pm.Normal("readings", mu=heat, sigma=noise_variance, observed=readings)
"""


def closed_form(
    typical: float, spread: float, noise_variance: float, readings: list[float]
) -> dict[str, Any]:
    prior = bp.NormalKnownVariance(typical, spread)
    return {"heat": prior.update(readings, sigma=noise_variance**0.5).distribution}


def solution(
    typical: float, spread: float, noise_variance: float, readings: list[float]
) -> pm.Model:
    with pm.Model() as m:
        heat = pm.Normal("heat", mu=typical, sigma=spread)
        pm.Normal("readings", mu=heat, sigma=noise_variance**0.5, observed=readings)
    return m
