"""How many canoes?

A hire shop numbers its canoes 1, 2, 3 and so on. Any size of fleet from 1 to {most} (`most`) seems
equally probable to you. Each canoe that paddles past is equally likely to be any of the fleet, and
the same one may come by again. You see the numbers {seen} (`seen`, a list of any length). How many
canoes are there?

Call the variable "fleet". Its value is the number of canoes.
"""

from fractions import Fraction
from typing import Any

import pymc as pm

import bayes_ppl as bp

LEVEL = "medium"
LESSON = 7
NUMBERS = {"most": 12, "seen": [3, 7, 2]}
OTHER_NUMBERS = [{"most": 15, "seen": [9, 1, 4]}, {"most": 20, "seen": [5, 11, 5, 8, 2]}]
HINTS = [
    "pm.DiscreteUniform(name, lower=..., upper=...) includes both of its ends.",
    "A bound can itself be a variable. Given the fleet, which numbers might you see?",
    "`observed` takes a whole list, and treats its entries as independent.",
]
STARTER = """
# To do: the prior on the size of the fleet.
# To do: the numbers that you saw.
pass
"""


def closed_form(most: int, seen: list[int]) -> dict[str, Any]:
    prior = bp.Discrete.uniform(range(1, most + 1))
    return {"fleet": prior.update({n: Fraction(n >= max(seen), n ** len(seen)) for n in prior})}


def solution(most: int, seen: list[int]) -> pm.Model:
    with pm.Model() as m:
        fleet = pm.DiscreteUniform("fleet", lower=1, upper=most)
        pm.DiscreteUniform("seen", lower=1, upper=fleet, observed=seen)
    return m
