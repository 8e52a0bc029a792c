"""What raided the bins?

Of the animals that visit your street at night, {visits[0]:.0%} are cats, {visits[1]:.0%} foxes and
{visits[2]:.0%} badgers (`visits`). They tip over a bin on {tips[0]:.0%}, {tips[1]:.0%} and
{tips[2]:.0%} of their visits (`tips`), and leave footprints on {prints[0]:.0%}, {prints[1]:.0%} and
{prints[2]:.0%} (`prints`), whether they tip a bin or not. One animal came last night. The bin is
on its side, and there are no footprints. Which was it?

`animal` is 0 for a cat, 1 for a fox and 2 for a badger. Find the bug.
"""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

import bayes_ppl as bp

LEVEL = "medium"
LESSON = 6
FIND_THE_BUG = True
NUMBERS = {"visits": [0.7, 0.25, 0.05], "tips": [0.02, 0.2, 0.8], "prints": [0.1, 0.3, 0.5]}
OTHER_NUMBERS = [
    {"visits": [0.5, 0.3, 0.2], "tips": [0.05, 0.35, 0.6], "prints": [0.25, 0.15, 0.7]},
    {"visits": [0.15, 0.45, 0.4], "tips": [0.3, 0.1, 0.2], "prints": [0.6, 0.8, 0.35]},
]
STATES = {"animal": ["cat", "fox", "badger"]}
HINTS = [
    "Which values can a pm.Bernoulli take?",
    "No evidence can speak for a candidate that the prior leaves out. Use pm.Categorical.",
]
STARTER = """
animal = pm.Bernoulli("animal", p=visits[1] / (visits[0] + visits[1]))
pm.Bernoulli("tipped", p=pt.as_tensor(tips)[animal], observed=1)
pm.Bernoulli("footprints", p=pt.as_tensor(prints)[animal], observed=0)
"""


def closed_form(visits: list[float], tips: list[float], prints: list[float]) -> dict[str, Any]:
    prior = bp.Discrete(dict(enumerate(visits)))
    no_prints = {animal: 1 - bp.read_number(p, "prints") for animal, p in enumerate(prints)}
    return {"animal": prior.update(dict(enumerate(tips)), no_prints)}


def solution(visits: list[float], tips: list[float], prints: list[float]) -> pm.Model:
    with pm.Model() as m:
        animal = pm.Categorical("animal", p=visits)
        pm.Bernoulli("tipped", p=pt.as_tensor(tips)[animal], observed=1)
        pm.Bernoulli("footprints", p=pt.as_tensor(prints)[animal], observed=0)
    return m
