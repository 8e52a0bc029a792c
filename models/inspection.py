"""Most rejected parts are sound.

One part in a thousand is defective. The inspection at the end of the line rejects 90% of the
defective parts and 5% of the sound ones. What is in the reject bin? The numbers are those of
medical screening, and so is the answer: the theorem does not care what the states are called.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayes_ppl as bp

DEFECT_RATE = 0.001
DETECTION = 0.9
FALSE_REJECT = 0.05


def closed_form(
    defect_rate: float = DEFECT_RATE,
    detection: float = DETECTION,
    false_reject: float = FALSE_REJECT,
) -> dict[str, bp.Discrete]:
    output = bp.Discrete.two_cases(defect_rate, "defective", "sound")
    return {"part": output.update({"sound": false_reject, "defective": detection})}


def model(
    defect_rate: float = DEFECT_RATE,
    detection: float = DETECTION,
    false_reject: float = FALSE_REJECT,
) -> pm.Model:
    rejected = np.array([false_reject, detection], float)
    with pm.Model(coords={"parts": ["sound", "defective"]}) as line:
        part = pm.Categorical("part", p=np.array([1 - defect_rate, defect_rate], float))
        pm.Categorical("result", p=pt.as_tensor(np.c_[1 - rejected, rejected])[part], observed=1)
    return line
