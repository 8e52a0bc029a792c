"""How does the town get to work?

Of 40 people asked, 18 walk, 14 cycle and 8 drive. A flat Dirichlet prior on the three shares is
worth one person in each group, and the posterior adds the people counted.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm

import bayes_ppl as bp

ANSWERS = {"walk": 18, "cycle": 14, "drive": 8}


def closed_form(answers: Mapping[str, int] = ANSWERS) -> dict[str, Any]:
    prior = bp.DirichletMultinomial(a=[1] * len(answers))
    return {"shares": prior.update(list(answers.values())).distribution}


def model(answers: Mapping[str, int] = ANSWERS) -> pm.Model:
    counts = np.array(list(answers.values()))
    with pm.Model(coords={"ways": list(answers)}) as town:
        shares = pm.Dirichlet("shares", a=np.ones(len(counts)), dims="ways")
        pm.Multinomial("answers", n=counts.sum(), p=shares, observed=counts)
    return town
