"""Two people say so

The ferry is cancelled on {cancel_rate:.0%} of mornings (`cancel_rate`). Your neighbour looks at the
harbour from her window. She says that it is cancelled on {if_cancelled:.0%} of the mornings when it
is (`if_cancelled`), and on {if_running:.0%} of the others (`if_running`). Her husband never looks:
he repeats whatever she has said. This morning both tell you that it is cancelled. Is it?

`cancelled` is 1 if so and 0 if not. The model is surer than it should be. Find the bug.
"""

from typing import Any

import pymc as pm

import bayes_ppl as bp

LEVEL = "medium"
LESSON = 5
FIND_THE_BUG = True
NUMBERS = {"cancel_rate": 0.05, "if_cancelled": 0.8, "if_running": 0.1}
OTHER_NUMBERS = [
    {"cancel_rate": 0.2, "if_cancelled": 0.65, "if_running": 0.25},
    {"cancel_rate": 0.01, "if_cancelled": 0.97, "if_running": 0.03},
]
STATES = {"cancelled": ["running", "cancelled"]}
HINTS = [
    "Once you know what she said, how probable is it that he says the same?",
    "His report depends on hers, and not on the ferry. Her variable can be the p of his.",
]
STARTER = """
cancelled = pm.Bernoulli("cancelled", p=cancel_rate)
p_says = pm.math.switch(cancelled, if_cancelled, if_running)
she_says = pm.Bernoulli("she_says", p=p_says, observed=1)
pm.Bernoulli("he_says", p=p_says, observed=1)
"""


def closed_form(cancel_rate: float, if_cancelled: float, if_running: float) -> dict[str, Any]:
    prior = bp.Discrete.two_cases(cancel_rate, "cancelled", "running")
    return {"cancelled": prior.update({"cancelled": if_cancelled, "running": if_running})}


def solution(cancel_rate: float, if_cancelled: float, if_running: float) -> pm.Model:
    with pm.Model() as m:
        cancelled = pm.Bernoulli("cancelled", p=cancel_rate)
        p_says = pm.math.switch(cancelled, if_cancelled, if_running)
        she_says = pm.Bernoulli("she_says", p=p_says, observed=1)
        pm.Bernoulli("he_says", p=she_says, observed=1)
    return m
