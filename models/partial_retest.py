"""A retest that is partly dependent.

One person in a thousand is ill, and a test is positive for 99% of the ill and 2% of the healthy.
With some probability, the dependence, a retest merely repeats the first result; otherwise it is a
fresh test. After two positives the probability of illness runs from 363/511, with no dependence,
down to 11/233. A little goes a long way: here only one retest in ten is a repeat.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayes_ppl as bp

PREVALENCE = 0.001
POSITIVE = {"healthy": 0.02, "ill": 0.99}
DEPENDENCE = 0.1


def closed_form(
    dependence: float = DEPENDENCE, prevalence: float = PREVALENCE
) -> dict[str, bp.Discrete]:
    repeat = bp.read_number(dependence)
    again = {state: repeat + (1 - repeat) * bp.read_number(p) for state, p in POSITIVE.items()}
    prior = bp.Discrete.two_cases(prevalence, "ill", "healthy")
    return {"condition": prior.update(POSITIVE).update(again)}


def model(dependence: float = DEPENDENCE, prevalence: float = PREVALENCE) -> pm.Model:
    with pm.Model(coords={"conditions": list(POSITIVE)}) as laboratory:
        condition = pm.Categorical("condition", p=np.array([1 - prevalence, prevalence], float))
        positive = pt.as_tensor(np.array(list(POSITIVE.values())))[condition]
        first = pm.Bernoulli("first_test", positive, observed=1)
        repeats = pm.Bernoulli("repeats", float(dependence))
        pm.Bernoulli("second_test", pt.switch(repeats, first, positive), observed=1)
    return laboratory
