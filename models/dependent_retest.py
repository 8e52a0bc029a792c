"""A retest of the same specimen adds nothing.

One person in a thousand is ill, and a test is positive for 99% of the ill and 2% of the healthy.
After a positive, the laboratory runs the same test on the same specimen, which always repeats the
first result. Among the healthy, two positives are then as likely as one, 2% and not 2% of 2%. The
results are not independent, and the second must leave our belief where the first put it.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayes_ppl as bp

PREVALENCE = 0.001
SENSITIVITY = 0.99
FALSE_POSITIVE = 0.02
CONDITIONS = ["healthy", "ill"]


def closed_form(
    prevalence: float = PREVALENCE,
    sensitivity: float = SENSITIVITY,
    false_positive: float = FALSE_POSITIVE,
) -> dict[str, bp.Discrete]:
    prior = bp.Discrete.two_cases(prevalence, "ill", "healthy")
    positive = {"healthy": false_positive, "ill": sensitivity}
    positive_again = prior.conditional(both=positive, given=positive)
    return {"condition": prior.update(positive).update(positive_again)}


def model(
    prevalence: float = PREVALENCE,
    sensitivity: float = SENSITIVITY,
    false_positive: float = FALSE_POSITIVE,
) -> pm.Model:
    rates = np.array([false_positive, sensitivity], float)
    result_given_condition = pt.as_tensor(np.c_[1 - rates, rates])
    with pm.Model(coords={"conditions": CONDITIONS}) as laboratory:
        condition = pm.Categorical("condition", p=np.array([1 - prevalence, prevalence], float))
        first = pm.Categorical("first_test", p=result_given_condition[condition], observed=1)
        pm.Categorical("second_test", p=pt.eye(2)[first], observed=1)
    return laboratory


def model_naive() -> pm.Model:
    """The model treats the repeat as independent, so the same evidence counts twice."""
    rates = np.array([FALSE_POSITIVE, SENSITIVITY])
    result_given_condition = pt.as_tensor(np.c_[1 - rates, rates])
    with pm.Model(coords={"conditions": CONDITIONS}) as laboratory:
        condition = pm.Categorical("condition", p=[1 - PREVALENCE, PREVALENCE])
        pm.Categorical("first_test", p=result_given_condition[condition], observed=1)
        pm.Categorical("second_test", p=result_given_condition[condition], observed=1)
    return laboratory


def model_latent() -> pm.Model:
    """The model is right, but pm.sample starts at a negative specimen and never leaves it."""
    rates = np.array([FALSE_POSITIVE, SENSITIVITY])
    specimen_given_condition = pt.as_tensor(np.c_[1 - rates, rates])
    with pm.Model(coords={"conditions": CONDITIONS}) as laboratory:
        condition = pm.Categorical("condition", p=[1 - PREVALENCE, PREVALENCE])
        specimen = pm.Categorical("specimen", p=specimen_given_condition[condition])
        pm.Categorical("first_test", p=pt.eye(2)[specimen], observed=1)
        pm.Categorical("second_test", p=pt.eye(2)[specimen], observed=1)
    return laboratory


EXAMPLES = [
    bp.Example("dependent_retest"),
    bp.Example(
        "dependent_retest_naive",
        "The model counts the repeat as fresh evidence",
        model=model_naive,
        verdict="model-mismatch",
    ),
    bp.Example(
        "dependent_retest_latent",
        "The model is right, and pm.sample says nobody is ill",
        model=model_latent,
        verdict="sampler-mismatch",
    ),
]
