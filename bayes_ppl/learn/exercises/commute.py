"""Late for work

Dev walks to work on {walk:.0%} of days (`walk`), cycles on {cycle:.0%} (`cycle`) and takes the bus
on the rest. He is late on {late_walk:.0%} of the days when he walks (`late_walk`), {late_cycle:.0%}
when he cycles (`late_cycle`) and {late_bus:.0%} by bus (`late_bus`). Today he is late. How did he
travel?

`travel` is 0 for walking, 1 for cycling and 2 for the bus. Find the bug.
"""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

import bayes_ppl as bp

LEVEL = "easy"
LESSON = 3
FIND_THE_BUG = True
NUMBERS = {"walk": 0.2, "cycle": 0.5, "late_walk": 0.1, "late_cycle": 0.05, "late_bus": 0.3}
OTHER_NUMBERS = [
    {"walk": 0.35, "cycle": 0.25, "late_walk": 0.2, "late_cycle": 0.12, "late_bus": 0.45},
    {"walk": 0.7, "cycle": 0.1, "late_walk": 0.4, "late_cycle": 0.6, "late_bus": 0.15},
]
STATES = {"travel": ["walk", "cycle", "bus"]}
HINTS = [
    "PyMC knows the candidates only as 0, 1 and 2. What does each list put in position 2?",
    "The prior and the likelihood must list the candidates in the same order.",
]
STARTER = """
travel = pm.Categorical("travel", p=[walk, cycle, 1 - walk - cycle])
p_late = pt.as_tensor([late_bus, late_cycle, late_walk])
pm.Bernoulli("late", p=p_late[travel], observed=1)
"""


def closed_form(
    walk: float, cycle: float, late_walk: float, late_cycle: float, late_bus: float
) -> dict[str, Any]:
    bus = 1 - bp.read_number(walk, "walk") - bp.read_number(cycle, "cycle")
    prior = bp.Discrete({"walk": walk, "cycle": cycle, "bus": bus})
    return {"travel": prior.update({"walk": late_walk, "cycle": late_cycle, "bus": late_bus})}


def solution(
    walk: float, cycle: float, late_walk: float, late_cycle: float, late_bus: float
) -> pm.Model:
    with pm.Model() as m:
        travel = pm.Categorical("travel", p=[walk, cycle, 1 - walk - cycle])
        p_late = pt.as_tensor([late_walk, late_cycle, late_bus])
        pm.Bernoulli("late", p=p_late[travel], observed=1)
    return m
