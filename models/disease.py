"""A positive test for a rare disease.

One person in a thousand has the disease. The test is positive for 99% of the ill and for 2% of the
healthy, so a positive multiplies the odds of illness by 99/2. They start so low that most people
who test positive are still healthy. A second positive, from a test whose errors have nothing to do
with the first one's, multiplies the odds again.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayes_ppl as bp

PREVALENCE = 0.001
SENSITIVITY = 0.99
FALSE_POSITIVE = 0.02


def closed_form(
    prevalence: float = PREVALENCE,
    sensitivity: float = SENSITIVITY,
    false_positive: float = FALSE_POSITIVE,
    positives: int = 1,
) -> dict[str, bp.Discrete]:
    prior = bp.Discrete.two_cases(prevalence, "ill", "healthy")
    positive = {"healthy": false_positive, "ill": sensitivity}
    return {"condition": prior.history(*[positive] * positives)[-1]}


def model(
    prevalence: float = PREVALENCE,
    sensitivity: float = SENSITIVITY,
    false_positive: float = FALSE_POSITIVE,
    positives: int = 1,
) -> pm.Model:
    rates = np.array([false_positive, sensitivity], float)
    result_given_condition = pt.as_tensor(np.c_[1 - rates, rates])
    with pm.Model(coords={"conditions": ["healthy", "ill"]}) as clinic:
        condition = pm.Categorical("condition", p=np.array([1 - prevalence, prevalence], float))
        pm.Categorical("tests", p=result_given_condition[condition], observed=[1] * positives)
    return clinic


EXAMPLES = [
    bp.Example("disease"),
    bp.Example("independent_retest", "A second, independent positive", numbers={"positives": 2}),
]
