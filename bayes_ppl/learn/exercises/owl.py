"""A hoot in the night

An owl is in the wood on {owl_nights:.0%} of nights (`owl_nights`). You hear a hoot on
{with_owl:.0%} of those nights (`with_owl`), and on {without_owl:.0%} of the others (`without_owl`),
when it is only a pigeon. Tonight you hear a hoot. Is the owl there?

`owl` is 1 if it is there and 0 if not. The model runs without an error, but the hoot does not
change its mind at all. Find the bug.
"""

from typing import Any

import pymc as pm

import bayes_ppl as bp

LEVEL = "easy"
LESSON = 2
FIND_THE_BUG = True
NUMBERS = {"owl_nights": 0.2, "with_owl": 0.7, "without_owl": 0.1}
OTHER_NUMBERS = [
    {"owl_nights": 0.45, "with_owl": 0.6, "without_owl": 0.25},
    {"owl_nights": 0.03, "with_owl": 0.95, "without_owl": 0.02},
]
STATES = {"owl": ["absent", "present"]}
HINTS = [
    "Put print(p_hoot) in the function. What is it, and when was it decided?",
    "While the model is being built, `owl` has no value yet. Python's `if` runs once, right then.",
    "pm.math.switch(condition, value_if_true, value_if_false) decides anew for each value.",
]
STARTER = """
owl = pm.Bernoulli("owl", p=owl_nights)
p_hoot = with_owl if owl == 1 else without_owl
pm.Bernoulli("hoot", p=p_hoot, observed=1)
"""


def closed_form(owl_nights: float, with_owl: float, without_owl: float) -> dict[str, Any]:
    prior = bp.Discrete.two_cases(owl_nights, "present", "absent")
    return {"owl": prior.update({"present": with_owl, "absent": without_owl})}


def solution(owl_nights: float, with_owl: float, without_owl: float) -> pm.Model:
    with pm.Model() as m:
        owl = pm.Bernoulli("owl", p=owl_nights)
        p_hoot = pm.math.switch(owl, with_owl, without_owl)
        pm.Bernoulli("hoot", p=p_hoot, observed=1)
    return m
