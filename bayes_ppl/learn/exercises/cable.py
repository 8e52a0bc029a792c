"""A cable from the drawer

{faulty_share:.0%} of the network cables in a drawer are faulty (`faulty_share`). A message gets
through a faulty cable with probability {faulty_rate} (`faulty_rate`), and through a sound one with
probability {sound_rate} (`sound_rate`). You take a cable and send {sent} messages (`sent`), of
which {arrived} arrive (`arrived`). Is the cable faulty?

Call the variable "faulty", with 1 for a faulty cable and 0 for a sound one.
"""

from typing import Any

import pymc as pm

import bayes_ppl as bp

LEVEL = "easy"
LESSON = 4
NUMBERS = {"faulty_share": 0.25, "faulty_rate": 0.4, "sound_rate": 0.85, "sent": 8, "arrived": 5}
OTHER_NUMBERS = [
    {"faulty_share": 0.6, "faulty_rate": 0.3, "sound_rate": 0.7, "sent": 11, "arrived": 6},
    {"faulty_share": 0.1, "faulty_rate": 0.55, "sound_rate": 0.9, "sent": 3, "arrived": 1},
]
STATES = {"faulty": ["sound", "faulty"]}
HINTS = [
    "Given the cable, every message has the same chance: choose it with pm.math.switch.",
    "The number of successes in n independent tries is a pm.Binomial(name, n=..., p=...).",
]
STARTER = """
# To do: the prior on the cable.
# To do: the messages that arrived.
pass
"""


def closed_form(
    faulty_share: float, faulty_rate: float, sound_rate: float, sent: int, arrived: int
) -> dict[str, Any]:
    arrives = {"faulty": faulty_rate, "sound": sound_rate}
    lost = {cable: 1 - bp.read_number(rate, cable) for cable, rate in arrives.items()}
    prior = bp.Discrete.two_cases(faulty_share, "faulty", "sound")
    return {"faulty": prior.update(*[arrives] * arrived, *[lost] * (sent - arrived))}


def solution(
    faulty_share: float, faulty_rate: float, sound_rate: float, sent: int, arrived: int
) -> pm.Model:
    with pm.Model() as m:
        faulty = pm.Bernoulli("faulty", p=faulty_share)
        rate = pm.math.switch(faulty, faulty_rate, sound_rate)
        pm.Binomial("arrived", n=sent, p=rate, observed=arrived)
    return m
