"""How common is the disease, when the test itself errs?

A survey tests 200 people and finds 9 positives, with a test that is positive for 99% of the ill and
2% of the healthy. Some four of them would be expected if nobody were ill. The rate of positives is
a straight line in the prevalence, from 2% to 99%, so under a flat prior its posterior is a Beta
distribution cut off at those two ends.
"""

from typing import Any

import pymc as pm
import scipy

import bayes_ppl as bp

SENSITIVITY = 0.99
FALSE_POSITIVE = 0.02
TESTED, POSITIVES = 200, 9


def closed_form(tested: int = TESTED, positives: int = POSITIVES) -> dict[str, Any]:
    apparent = bp.BetaBinomial(alpha=1, beta=1).update(positives, n=tested).distribution
    slope = SENSITIVITY - FALSE_POSITIVE
    above = apparent.sf(FALSE_POSITIVE)
    between = above - apparent.sf(SENSITIVITY)

    class Prevalence(scipy.stats.rv_continuous):  # type: ignore[misc]
        def _pdf(self, x: Any) -> Any:
            return slope * apparent.pdf(FALSE_POSITIVE + slope * x) / between

        def _cdf(self, x: Any) -> Any:
            return (above - apparent.sf(FALSE_POSITIVE + slope * x)) / between

        def _ppf(self, q: Any) -> Any:
            return (apparent.isf(above - q * between) - FALSE_POSITIVE) / slope

    return {"prevalence": Prevalence(a=0, b=1, name="rescaled, truncated beta")()}


def model(tested: int = TESTED, positives: int = POSITIVES) -> pm.Model:
    with pm.Model() as survey:
        prevalence = pm.Uniform("prevalence", 0, 1)
        positive = prevalence * SENSITIVITY + (1 - prevalence) * FALSE_POSITIVE
        pm.Binomial("positives", n=tested, p=positive, observed=positives)
    return survey
