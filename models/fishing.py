"""Where are the sea bream?

The fish are in one of four areas, A to D, with probabilities 0.3, 0.4, 0.2 and 0.1. A day in the
right area lands one with probability 0.4, 0.5, 0.3 or 0.2, so an empty day is evidence against an
area without ruling it out. An angler who always goes to the most probable area tries B, then A.
B and C now tie; the angler takes C, which is still untried, and then returns to B. One who goes by
the chance of a catch takes B on the third day.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayes_ppl as bp

PRIOR = {"A": 0.3, "B": 0.4, "C": 0.2, "D": 0.1}
CATCH_RATES = {"A": 0.4, "B": 0.5, "C": 0.3, "D": 0.2}
MISSES = ("B", "A")


def closed_form(
    misses: Sequence[str] = MISSES,
    prior: Mapping[str, float] = PRIOR,
    catch_rates: Mapping[str, float] = CATCH_RATES,
) -> dict[str, bp.Discrete]:
    belief = bp.Discrete(prior)
    for tried in misses:
        nothing = {**dict.fromkeys(belief, 1), tried: 1 - bp.read_number(catch_rates[tried])}
        belief = belief.update(nothing)
    return {"area": belief}


def model(
    misses: Sequence[str] = MISSES,
    prior: Mapping[str, float] = PRIOR,
    catch_rates: Mapping[str, float] = CATCH_RATES,
) -> pm.Model:
    areas = list(prior)
    catch = np.zeros((len(areas), len(misses)))  # by where the fish are, and by day
    for day, tried in enumerate(misses):
        catch[areas.index(tried), day] = catch_rates[tried]
    result_given_area = pt.as_tensor(np.stack([1 - catch, catch], axis=-1))
    with pm.Model(coords={"areas": areas}) as sea:
        area = pm.Categorical("area", p=np.array([prior[name] for name in areas], float))
        pm.Categorical("catches", p=result_given_area[area], observed=np.zeros(len(misses), int))
    return sea


def closed_form_stale_prior(misses: Sequence[str] = MISSES) -> dict[str, bp.Discrete]:
    """The hand calculation divides by 1 - pq with the first day's p, instead of today's."""
    first = bp.Discrete(PRIOR)
    belief = dict(first)
    for tried in misses:
        p, q = belief[tried], bp.read_number(CATCH_RATES[tried])
        left = p * (1 - q) / (1 - first[tried] * q)
        belief = {name: share * (1 - left) / (1 - p) for name, share in belief.items()}
        belief[tried] = left
    return {"area": bp.Discrete(belief)}


class Trip(NamedTuple):
    area: str
    tied_with: tuple[str, ...]
    belief: bp.Discrete  # before setting out


def search(
    days: int,
    rule: Literal["probability", "catch"] = "probability",
    prior: Mapping[str, float] = PRIOR,
    catch_rates: Mapping[str, float] = CATCH_RATES,
) -> list[Trip]:
    """Plan each day, should all before it be empty. A tie goes to the area tried least."""
    if rule not in ("probability", "catch"):
        raise bp.BayesError(f"The rule is 'probability' or 'catch', not {rule!r}.")
    trips: list[Trip] = []
    for _ in range(days):
        misses = [trip.area for trip in trips]
        belief = closed_form(misses, prior, catch_rates)["area"]
        # Given a catch, each area's probability is proportional to its chance of giving one.
        best = (belief.update(catch_rates) if rule == "catch" else belief).modes()
        area = min(best, key=misses.count)
        trips.append(Trip(area, tuple(other for other in best if other != area), belief))
    return trips


EXAMPLES = [
    bp.Example("fishing_1", "Where are the fish, after nothing in B?", numbers={"misses": ["B"]}),
    bp.Example("fishing_2", "Nothing in B or A", numbers={"misses": ["B", "A"]}),
    bp.Example("fishing_3", "Nothing in B, A or C", numbers={"misses": ["B", "A", "C"]}),
    bp.Example(
        "fishing_stale_prior",
        "The hand calculation reuses an old prior",
        closed_form=closed_form_stale_prior,
        verdict="model-mismatch",
    ),
]
