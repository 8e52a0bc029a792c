"""The newts that you did not see

The number of newts in a pond like yours is Poisson, with a mean of {average} (`average`). By
torchlight you spot each one, independently, with probability {p_spot} (`p_spot`). Tonight you spot
{spotted} (`spotted`). How many are in the pond?

Call the variable "newts". It counts all of them, spotted or not, and has no upper limit.
"""

from typing import Any

import pymc as pm
from scipy import stats

LEVEL = "hard"
LESSON = 7
NUMBERS = {"average": 6, "p_spot": 0.4, "spotted": 4}
OTHER_NUMBERS = [
    {"average": 9, "p_spot": 0.25, "spotted": 2},
    {"average": 3.5, "p_spot": 0.7, "spotted": 7},
]
HINTS = [
    "The prior is a pm.Poisson(name, mu=...).",
    "Each newt is one try at spotting. The n of a pm.Binomial can be a variable.",
]
STARTER = """
# To do: the newts in the pond.
# To do: the newts that you spotted.
pass
"""


def closed_form(average: float, p_spot: float, spotted: int) -> dict[str, Any]:
    # The spotted and the unspotted are independent Poisson counts.
    return {"newts": stats.poisson(average * (1 - p_spot), loc=spotted)}


def solution(average: float, p_spot: float, spotted: int) -> pm.Model:
    with pm.Model() as m:
        newts = pm.Poisson("newts", mu=average)
        pm.Binomial("spotted", n=newts, p=p_spot, observed=spotted)
    return m
