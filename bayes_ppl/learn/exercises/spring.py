"""How stretchy is the spring?

A spring stretches by an unknown number of centimetres for each kilogram that hangs from it. Your
prior for that number is normal, with mean {guess} (`guess`) and standard deviation {doubt}
(`doubt`). Under loads of {loads} kg (`loads`) you measure stretches of {stretches} cm
(`stretches`), each with normal noise of standard deviation {noise} (`noise`).

The variable is `per_kg`. The model runs without an error, and is sure of a wrong value. Find the
bug.
"""

from typing import Any

import numpy as np
import pymc as pm

import bayes_ppl as bp

LEVEL = "hard"
LESSON = 10
FIND_THE_BUG = True
NUMBERS = {"guess": 2, "doubt": 1, "loads": [1, 2, 4], "stretches": [2.7, 4.6, 10.3], "noise": 0.5}
OTHER_NUMBERS = [
    {"guess": 3, "doubt": 0.6, "loads": [1, 3, 5], "stretches": [2.1, 6.4, 9.2], "noise": 0.8},
    {"guess": 0.5, "doubt": 2, "loads": [2, 6], "stretches": [1.9, 7.1], "noise": 0.3},
]
HINTS = [
    "Print the shapes of `predicted.eval()` and of `measured`.",
    "A row against a column broadcasts to a square: every stretch is matched with every load.",
]
STARTER = """
per_kg = pm.Normal("per_kg", mu=guess, sigma=doubt)
predicted = per_kg * np.array(loads)
measured = np.array(stretches).reshape(-1, 1)
pm.Normal("stretches", mu=predicted, sigma=noise, observed=measured)
"""


def closed_form(
    guess: float, doubt: float, loads: list[float], stretches: list[float], noise: float
) -> dict[str, Any]:
    # A stretch divided by its load is a reading of the unknown, with noise divided likewise.
    readings, sigmas = np.divide(stretches, loads), np.divide(noise, loads)
    return {"per_kg": bp.NormalKnownVariance(guess, doubt).update(readings, sigmas).distribution}


def solution(
    guess: float, doubt: float, loads: list[float], stretches: list[float], noise: float
) -> pm.Model:
    with pm.Model() as m:
        per_kg = pm.Normal("per_kg", mu=guess, sigma=doubt)
        predicted = per_kg * np.array(loads)
        pm.Normal("stretches", mu=predicted, sigma=noise, observed=stretches)
    return m
