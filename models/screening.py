"""Screening everyone finds mostly false alarms.

A programme screens the whole population for an illness that one in a thousand has. It flags 90% of
the ill and 5% of the healthy. Out of 100,000 people it flags 90 who are ill and 4,995 who are not,
so fewer than one in fifty of those called back has the illness.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayes_ppl as bp

PREVALENCE = 0.001
SENSITIVITY = 0.9
FALSE_POSITIVE = 0.05


def closed_form(
    prevalence: float = PREVALENCE,
    sensitivity: float = SENSITIVITY,
    false_positive: float = FALSE_POSITIVE,
) -> dict[str, bp.Discrete]:
    population = bp.Discrete.two_cases(prevalence, "ill", "healthy")
    return {"condition": population.update({"healthy": false_positive, "ill": sensitivity})}


def model(
    prevalence: float = PREVALENCE,
    sensitivity: float = SENSITIVITY,
    false_positive: float = FALSE_POSITIVE,
) -> pm.Model:
    flagged = np.array([false_positive, sensitivity], float)
    with pm.Model(coords={"conditions": ["healthy", "ill"]}) as programme:
        condition = pm.Categorical("condition", p=np.array([1 - prevalence, prevalence], float))
        pm.Categorical("test", p=pt.as_tensor(np.c_[1 - flagged, flagged])[condition], observed=1)
    return programme
