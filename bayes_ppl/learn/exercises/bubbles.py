"""The bubbles that outlasted you

A soap bubble's life in seconds is exponential, with an unknown rate. Your prior for the rate is a
Gamma distribution with alpha = {alpha} and beta = {beta} (`alpha`, `beta`, as PyMC names them). You
time some bubbles, which burst after {lives} seconds (`lives`, a list of any length). Another
{survivors} (`survivors`) are still whole after {patience} seconds (`patience`), when you stop
watching. What is the rate?

Call the variable "rate".
"""

from typing import Any

import pymc as pm

import bayes_ppl as bp

LEVEL = "hard"
LESSON = 10
NUMBERS = {"alpha": 2, "beta": 10, "lives": [3.5, 12.0, 6.5], "survivors": 2, "patience": 20}
OTHER_NUMBERS = [
    {"alpha": 3, "beta": 6, "lives": [1.5, 9.0, 4.0], "survivors": 4, "patience": 15},
    {"alpha": 4, "beta": 2.5, "lives": [0.4, 2.2, 1.1, 0.7, 2.9], "survivors": 1, "patience": 3},
]
HINTS = [
    "The bubbles that burst are a pm.Exponential(name, lam=rate, observed=...).",
    "The survivors are evidence too. One lasts beyond time t with probability exp(-rate * t).",
    "Observe that all the survivors survived: a pm.Binomial with that p. pm.Censored also works.",
]
STARTER = """
# To do: the prior on the rate.
# To do: the bubbles that burst, and those that did not.
pass
"""


def closed_form(
    alpha: float, beta: float, lives: list[float], survivors: int, patience: float
) -> dict[str, Any]:
    # A survivor adds to the time watched, but not to the number of bursts.
    watched = bp.GammaExponential(alpha, beta + survivors * patience)
    return {"rate": watched.update(lives).distribution}


def solution(
    alpha: float, beta: float, lives: list[float], survivors: int, patience: float
) -> pm.Model:
    with pm.Model() as m:
        rate = pm.Gamma("rate", alpha=alpha, beta=beta)
        pm.Exponential("lives", lam=rate, observed=lives)
        p_survive = pm.math.exp(-rate * patience)
        pm.Binomial("survivors", n=survivors, p=p_survive, observed=survivors)
    return m
