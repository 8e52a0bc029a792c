"""When did the roller crack?

A printer smudges {before:.0%} of pages (`before`) until its roller cracks, and {after:.0%}
(`after`) from then on. It cracked just before one of today's pages, and any of them is equally
probable. In order, with 1 for a smudge, the pages were {pages} (`pages`, a list of any length).
Which was the first page printed with the cracked roller?

Call the variable "first_bad". It counts from 0, as Python does.
"""

from typing import Any

import numpy as np
import pymc as pm

import bayes_ppl as bp

LEVEL = "hard"
LESSON = 7
NUMBERS = {"before": 0.1, "after": 0.7, "pages": [0, 0, 1, 0, 0, 1, 1, 0, 1]}
OTHER_NUMBERS = [
    {"before": 0.25, "after": 0.6, "pages": [1, 0, 0, 1, 1, 0, 1, 1, 1]},
    {"before": 0.05, "after": 0.45, "pages": [0, 1, 0, 0, 1, 0]},
]
HINTS = [
    "`first_bad` is a pm.DiscreteUniform from 0 to the position of the last page.",
    "np.arange(len(pages)) holds every page's position. Compare it with `first_bad`.",
    "pm.math.switch works on whole arrays, and gives each page its own probability of a smudge.",
]
STARTER = """
# To do: the prior on the first bad page.
# To do: every page's probability of a smudge, and the pages themselves.
pass
"""


def closed_form(before: float, after: float, pages: list[int]) -> dict[str, Any]:
    belief = bp.Discrete.uniform(range(len(pages)))
    for page, smudged in enumerate(pages):
        rates = {first: after if page >= first else before for first in belief}
        belief = belief.update({k: bp.Discrete.two_cases(p)[smudged] for k, p in rates.items()})
    return {"first_bad": belief}


def solution(before: float, after: float, pages: list[int]) -> pm.Model:
    with pm.Model() as m:
        first_bad = pm.DiscreteUniform("first_bad", lower=0, upper=len(pages) - 1)
        cracked = first_bad <= np.arange(len(pages))
        pm.Bernoulli("smudged", p=pm.math.switch(cracked, after, before), observed=pages)
    return m
