"""Where are the keys?

Your keys are in your coat, your bag or the sofa, with probabilities {places} (`places`). A look in
the right place finds them with probability {find_rates} (`find_rates`), however often you have
looked before. You have looked in the places {looked} (`looked`, a list of any length) and found
nothing. Where are they?

Call the variable "place". In it and in `looked`, 0 is the coat, 1 the bag and 2 the sofa.
"""

from typing import Any

import pymc as pm

import bayes_ppl as bp

LEVEL = "easy"
LESSON = 7
NUMBERS = {"places": [0.5, 0.3, 0.2], "find_rates": [0.9, 0.6, 0.3], "looked": [0, 1, 1]}
OTHER_NUMBERS = [
    {"places": [0.25, 0.4, 0.35], "find_rates": [0.7, 0.45, 0.2], "looked": [2, 0, 2]},
    {"places": [0.1, 0.6, 0.3], "find_rates": [0.5, 0.8, 0.4], "looked": [1, 2, 1, 0, 2]},
]
STATES = {"place": ["coat", "bag", "sofa"]}
HINTS = [
    "Finding nothing is an observation too: a pm.Bernoulli with observed=0, one for each look.",
    "A look in the wrong place succeeds with probability 0. pm.math.eq(place, where) tells which.",
    'In a loop, give each observation a name of its own, such as f"look_{i}".',
]
STARTER = """
# To do: the prior on the place.
# To do: one observation for each entry of `looked`.
pass
"""


def closed_form(places: list[float], find_rates: list[float], looked: list[int]) -> dict[str, Any]:
    belief = bp.Discrete(dict(enumerate(places)))
    for where in looked:
        missed = 1 - bp.read_number(find_rates[where], "find_rates")
        belief = belief.update(dict.fromkeys(belief, 1) | {where: missed})
    return {"place": belief}


def solution(places: list[float], find_rates: list[float], looked: list[int]) -> pm.Model:
    with pm.Model() as m:
        place = pm.Categorical("place", p=places)
        for i, where in enumerate(looked):
            p_find = pm.math.switch(pm.math.eq(place, where), find_rates[where], 0)
            pm.Bernoulli(f"look_{i}", p=p_find, observed=0)
    return m
