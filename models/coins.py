"""Is it the two-headed coin?

A bag holds two fair coins and one with a head on both sides. You draw a coin and toss it without
looking at its back. Every head doubles the odds on the two-headed coin, starting from 1 to 2, yet
no run of heads makes it certain. A single tail rules it out for good.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayes_ppl as bp

FAIR_COINS = 2
HEADS = 3


def closed_form(
    heads: int = HEADS, tails: int = 0, fair_coins: int = FAIR_COINS
) -> dict[str, bp.Discrete]:
    prior = bp.Discrete.from_weights({"fair": fair_coins, "two-headed": 1})
    head = {"fair": "1/2", "two-headed": 1}
    tail = {"fair": "1/2", "two-headed": 0}
    return {"coin": prior.update(*[head] * heads, *[tail] * tails)}


def model(heads: int = HEADS, tails: int = 0, fair_coins: int = FAIR_COINS) -> pm.Model:
    tail_or_head = pt.as_tensor(np.array([[0.5, 0.5], [0.0, 1.0]]))
    with pm.Model(coords={"coins": ["fair", "two-headed"]}) as bag:
        coin = pm.Categorical("coin", p=np.array([fair_coins, 1]) / (fair_coins + 1))
        pm.Categorical("tosses", p=tail_or_head[coin], observed=np.repeat([1, 0], [heads, tails]))
    return bag


EXAMPLES = [
    bp.Example("coin_1", "One head: is it the two-headed coin?", numbers={"heads": 1}),
    bp.Example("coin_3", "Three heads in a row", numbers={"heads": 3}),
    bp.Example("coin_10", "Ten heads in a row", numbers={"heads": 10}),
    bp.Example("coin_tail", "Two heads, then a tail", numbers={"heads": 2, "tails": 1}),
]
