"""Should you switch doors?

A prize is behind one of three doors, and you pick A. The host, who knows where it is, always opens
an empty door that you did not pick, tossing a coin when both will do. This time it is C. With the
prize behind B the host had no choice, and with it behind A only half a chance of choosing C, so B
is twice as probable as A.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayes_ppl as bp

PREFERS_C = 0.5  # the chance of opening C when B is empty too


def closed_form(prefers_c: float = PREFERS_C) -> dict[str, bp.Discrete]:
    return {"prize": bp.Discrete.uniform("ABC").update({"A": prefers_c, "B": 1, "C": 0})}


def model(prefers_c: float = PREFERS_C) -> pm.Model:
    opened_given_prize = np.array([[0, 1 - prefers_c, prefers_c], [0, 0, 1], [0, 1, 0]], float)
    with pm.Model(coords={"doors": ["A", "B", "C"]}) as show:
        prize = pm.Categorical("prize", p=np.full(3, 1 / 3))
        pm.Categorical("opened", p=pt.as_tensor(opened_given_prize)[prize], observed=2)
    return show
