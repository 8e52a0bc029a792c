"""Learning each line's defect rate.

Nobody has told us the defect rates of the factory's three lines, so we inspect 500, 300 and 200
items and find 5, 6 and 6 defective. Each rate starts from a Beta(1, 49) prior, about 2%, and is
updated by its own line's counts alone.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm

import bayes_ppl as bp

ALPHA, BETA = 1, 49
INSPECTED = {"F1": 500, "F2": 300, "F3": 200}
DEFECTIVE = {"F1": 5, "F2": 6, "F3": 6}


def closed_form(
    inspected: Mapping[str, int] = INSPECTED, defective: Mapping[str, int] = DEFECTIVE
) -> dict[str, Any]:
    prior = bp.BetaBinomial(ALPHA, BETA)
    return {
        f"rate[{line}]": prior.update(defective[line], n=n).distribution
        for line, n in inspected.items()
    }


def model(
    inspected: Mapping[str, int] = INSPECTED, defective: Mapping[str, int] = DEFECTIVE
) -> pm.Model:
    found = np.array([defective[line] for line in inspected])
    with pm.Model(coords={"lines": list(inspected)}) as factory:
        rate = pm.Beta("rate", alpha=ALPHA, beta=BETA, dims="lines")
        pm.Binomial("defective", n=np.array(list(inspected.values())), p=rate, observed=found)
    return factory
