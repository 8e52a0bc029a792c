"""Which line made the defective item?

Three lines make 50%, 30% and 20% of a factory's output, and spoil 1%, 2% and 3% of what they make.
An item picked at random is defective. We know how likely a defect is given the line; Bayes' theorem
turns that round, into how likely each line is given the defect.
"""

from collections.abc import Mapping

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayes_ppl as bp

SHARES = {"F1": 0.5, "F2": 0.3, "F3": 0.2}
DEFECT_RATES = {"F1": 0.01, "F2": 0.02, "F3": 0.03}


def closed_form(
    shares: Mapping[str, float] = SHARES, defect_rates: Mapping[str, float] = DEFECT_RATES
) -> dict[str, bp.Discrete]:
    return {"line": bp.Discrete(shares).update(defect_rates)}


def model(
    shares: Mapping[str, float] = SHARES, defect_rates: Mapping[str, float] = DEFECT_RATES
) -> pm.Model:
    lines = list(shares)
    rates = np.array([defect_rates[name] for name in lines], float)
    with pm.Model(coords={"lines": lines}) as factory:
        line = pm.Categorical("line", p=np.array([shares[name] for name in lines], float))
        pm.Categorical("item", p=pt.as_tensor(np.c_[1 - rates, rates])[line], observed=1)
    return factory


def model_missing_line() -> pm.Model:
    """The model forgets F3, so its candidates cover only 80% of the output."""
    covered = SHARES["F1"] + SHARES["F2"]
    return model(shares={"F1": SHARES["F1"] / covered, "F2": SHARES["F2"] / covered})


EXAMPLES = [
    bp.Example("factory"),
    bp.Example(
        "factory_missing_line",
        "The model forgets one of the lines",
        model=model_missing_line,
        verdict="model-mismatch",
    ),
]
