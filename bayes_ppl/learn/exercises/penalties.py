"""A new penalty taker

From other players, your prior for her chance of scoring a penalty is a Beta distribution with
alpha = {alpha} and beta = {beta} (`alpha`, `beta`). She takes {taken} penalties (`taken`) and
scores {scored} (`scored`). What is her chance of scoring?

Call the variable "skill". It is a number between 0 and 1.
"""

from typing import Any

import pymc as pm

import bayes_ppl as bp

LEVEL = "easy"
LESSON = 10
NUMBERS = {"alpha": 6, "beta": 2, "taken": 12, "scored": 7}
OTHER_NUMBERS = [
    {"alpha": 3, "beta": 4, "taken": 20, "scored": 11},
    {"alpha": 2.5, "beta": 1.5, "taken": 5, "scored": 1},
]
HINTS = [
    "The prior is a pm.Beta(name, alpha=..., beta=...).",
    "The goals are a pm.Binomial, whose p is the unknown itself.",
]
STARTER = """
# To do: the prior on her skill.
# To do: the penalties that she scored.
pass
"""


def closed_form(alpha: float, beta: float, taken: int, scored: int) -> dict[str, Any]:
    return {"skill": bp.BetaBinomial(alpha, beta).update(scored, n=taken).distribution}


def solution(alpha: float, beta: float, taken: int, scored: int) -> pm.Model:
    with pm.Model() as m:
        skill = pm.Beta("skill", alpha=alpha, beta=beta)
        pm.Binomial("scored", n=taken, p=skill, observed=scored)
    return m
