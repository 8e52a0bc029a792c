"""What share of the seeds will sprout?

A gardener sows 20 seeds from an old packet and 13 come up. A Beta(2, 2) prior on the rate of
germination acts like two earlier successes and two failures; the posterior adds the new counts.
"""

from typing import Any

import pymc as pm

import bayes_ppl as bp

ALPHA, BETA = 2, 2
SOWN, SPROUTED = 20, 13


def closed_form(sown: int = SOWN, sprouted: int = SPROUTED) -> dict[str, Any]:
    return {"rate": bp.BetaBinomial(ALPHA, BETA).update(sprouted, n=sown).distribution}


def model(sown: int = SOWN, sprouted: int = SPROUTED) -> pm.Model:
    with pm.Model() as packet:
        rate = pm.Beta("rate", alpha=ALPHA, beta=BETA)
        pm.Binomial("sprouted", n=sown, p=rate, observed=sprouted)
    return packet
