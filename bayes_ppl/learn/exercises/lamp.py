"""Two reasons for a dark room

When you come home, the lamp's bulb has blown with probability {p_bulb} (`p_bulb`), and,
independently, the power is cut with probability {p_cut} (`p_cut`). The lamp lights if neither has
happened, and never otherwise. The house opposite is dark during every power cut, and on
{away:.0%} of other evenings (`away`). Tonight the lamp does not light and the house opposite is
dark. Has the bulb blown? Is the power cut?

Call the variables "blown" and "cut", each 1 for yes and 0 for no.
"""

from typing import Any

import pymc as pm

import bayes_ppl as bp

LEVEL = "medium"
LESSON = 7
NUMBERS = {"p_bulb": 0.02, "p_cut": 0.01, "away": 0.2}
OTHER_NUMBERS = [
    {"p_bulb": 0.15, "p_cut": 0.04, "away": 0.35},
    {"p_bulb": 0.06, "p_cut": 0.3, "away": 0.7},
]
STATES = {"blown": ["no", "yes"], "cut": ["no", "yes"]}
HINTS = [
    "There are two unknowns, and both can be true at once: two pm.Bernoulli variables.",
    "The lamp lights with probability (1 - blown) * (1 - cut), which is always 0 or 1.",
    "The house opposite is a second observation, which depends on `cut` alone.",
]
STARTER = """
# To do: the two unknowns.
# To do: the lamp, and the house opposite.
pass
"""


def closed_form(p_bulb: float, p_cut: float, away: float) -> dict[str, Any]:
    bulb, power = bp.Discrete.two_cases(p_bulb, 1, 0), bp.Discrete.two_cases(p_cut, 1, 0)
    prior = bp.Discrete({(b, c): bulb[b] * power[c] for b in bulb for c in power})
    both = prior.update(max, lambda pair: 1 if pair[1] else away)
    return {"blown": both.map(lambda pair: pair[0]), "cut": both.map(lambda pair: pair[1])}


def solution(p_bulb: float, p_cut: float, away: float) -> pm.Model:
    with pm.Model() as m:
        blown = pm.Bernoulli("blown", p=p_bulb)
        cut = pm.Bernoulli("cut", p=p_cut)
        pm.Bernoulli("lamp_lights", p=(1 - blown) * (1 - cut), observed=0)
        pm.Bernoulli("opposite_dark", p=pm.math.switch(cut, 1, away), observed=1)
    return m
