"""The right models. Continuous ones carry their conjugate posterior, worked out here."""

from typing import Any

import numpy as np
from scipy import stats

from bugs.specs import Node, Spec

X = np.array([-1.0, 0.5, 1.5, 2.0, 3.0])
Y = np.array([-0.7, 0.9, 1.1, 2.6, 2.9])
COUNTS = np.array([3, 0, 5, 2, 4])
EXPOSURE = np.array([1.0, 0.5, 2.5, 1.5, 2.0])
WAITS = np.array([0.8, 2.1, 0.4, 1.3, 3.2])
FLIPS = np.array([1, 1, 0, 1, 0, 1, 1, 1])


def _urn(name: str, prior: Any, family: str, table: Any, data: Any) -> Spec:
    """One categorical cause, and observations whose one parameter it picks from a table."""
    key = "table_shares" if family == "Categorical" else "table"
    nodes = (
        Node("cause", "Categorical", lambda v: (v.shares,)),
        Node("seen", family, lambda v: (v.at(getattr(v, key), v.cause),), np.array(data)),
    )
    return Spec(name, {"shares": np.array(prior), key: np.array(table)}, nodes)


def _spec(name: str, *nodes: Node, answer: Any = None, **constants: Any) -> Spec:
    arrays = {key: np.array(c) if isinstance(c, list) else c for key, c in constants.items()}
    return Spec(name, arrays, nodes, answer)


def _cause(name: str = "cause") -> Node:
    return Node(name, "Bernoulli", lambda v: (v.base,))


def _discrete() -> list[Spec]:
    colours = [[0.6, 0.3, 0.1], [0.3, 0.4, 0.3], [0.15, 0.25, 0.6]]
    return [
        _urn("factory", [0.5, 0.3, 0.2], "Bernoulli", [0.01, 0.02, 0.03], 1),
        _urn("coins", [2 / 3, 1 / 3], "Bernoulli", [0.5, 0.9], [1, 1, 0, 1]),
        _urn("disease", [0.999, 0.001], "Bernoulli", [0.02, 0.99], 1),
        _urn("retest", [0.999, 0.001], "Bernoulli", [0.02, 0.99], [1, 1]),
        _urn("search", [0.3, 0.4, 0.2, 0.1], "Bernoulli", [0.05, 0.45, 0.1, 0.2], 0),
        _urn("colours", [0.5, 0.3, 0.2], "Categorical", colours, [2, 0, 2]),
        _urn("traffic", [0.2, 0.5, 0.3], "Poisson", [1.5, 2.5, 4.0], COUNTS),
        _urn("queues", [0.6, 0.4], "Exponential", [0.5, 1.25], WAITS),
        _urn("attempts", [0.25, 0.45, 0.3], "Geometric", [0.2, 0.35, 0.45], [2, 5, 1]),
        _spec(
            "two tests",
            _cause(),
            Node("blood", "Bernoulli", lambda v: (v.at(v.first, v.cause),), 1),
            Node("scan", "Bernoulli", lambda v: (v.at(v.second, v.cause),), 0),
            base=0.05,
            first=[0.1, 0.9],
            second=[0.2, 0.7],
        ),
        _spec(
            "wet grass",
            _cause("rain"),
            Node("hose", "Bernoulli", lambda v: (v.at(v.watering, v.rain),)),
            Node("wet", "Bernoulli", lambda v: (v.at(v.wetting, v.rain, v.hose),), 1),
            base=0.2,
            watering=[0.4, 0.05],
            wetting=[[0.05, 0.9], [0.8, 0.99]],
        ),
        _spec(
            "weather chain",
            _cause("monday"),
            Node("tuesday", "Bernoulli", lambda v: (v.at(v.stay, v.monday),)),
            Node("friday", "Bernoulli", lambda v: (v.at(v.stay, v.tuesday),)),
            Node("umbrella", "Bernoulli", lambda v: (v.at(v.carry, v.tuesday),), 1),
            Node("boots", "Bernoulli", lambda v: (v.at(v.carry, v.friday),), 1),
            base=0.3,
            stay=[0.2, 0.7],
            carry=[0.1, 0.8],
        ),
        _spec(
            "thinned count",
            Node("eggs", "Poisson", lambda v: (v.mean,)),
            Node("hatched", "Binomial", lambda v: (v.eggs, v.chance), 3),
            mean=6.0,
            chance=0.4,
        ),
        _spec(
            "flock size",
            Node("birds", "DiscreteUniform", lambda v: (5, 25)),
            Node("spotted", "Binomial", lambda v: (v.birds, v.chance), np.array([4, 5, 2])),
            chance=0.3,
        ),
        _spec(
            "signal",
            _cause(),
            Node("volts", "Normal", lambda v: (v.cause * v.gain * v.x, v.noise), Y),
            base=0.3,
            gain=0.4,
            noise=3.0,
            x=X,
        ),
        _spec(
            "change point",
            Node("day", "DiscreteUniform", lambda v: (0, 5)),
            Node("calls", "Poisson", lambda v: (v.low + v.rise * (v.day <= v.x),), COUNTS),
            low=1.5,
            rise=2.0,
            x=np.arange(5.0),
        ),
        _spec(
            "batch quality",
            Node("batch", "Categorical", lambda v: (v.shares,)),
            Node("faults", "Binomial", lambda v: (20, v.at(v.rates, v.batch)), np.array([2, 4])),
            shares=[0.7, 0.2, 0.1],
            rates=[0.05, 0.15, 0.3],
        ),
        _spec(
            "spike or slab",
            _cause(),
            Node("effect", "Normal", lambda v: (0.0, v.at(v.widths, v.cause))),
            Node("estimate", "Normal", lambda v: (v.effect, v.noise), np.array([1.2, 1.9])),
            base=0.3,
            widths=[0.5, 2.0],
            noise=0.8,
        ),
    ]


def _normal(precision: float, weighted: float) -> Any:
    return stats.norm(weighted / precision, precision**-0.5)


def _continuous() -> list[Spec]:
    bias = Node("bias", "Beta", lambda v: (v.a, v.b))
    rate = Node("rate", "Gamma", lambda v: (v.a, v.b))
    level = Node("level", "Normal", lambda v: (v.centre, v.width))
    normal = {"centre": 0.5, "width": 2.0, "noise": 1.5}
    tight, wide = 1.5**-2, 2.0**-2
    design = np.c_[X, np.ones(5)]
    cov = np.linalg.inv(tight * design.T @ design + wide * np.eye(2))
    mean = cov @ (tight * design.T @ Y + wide * np.array([0.5, 0.0]))
    return [
        _spec(
            "coin bias",
            bias,
            Node("flips", "Bernoulli", lambda v: (v.bias,), FLIPS),
            answer=stats.beta(2 + 6, 3 + 2),
            a=2.0,
            b=3.0,
        ),
        _spec(
            "conversion",
            bias,
            Node("sales", "Binomial", lambda v: (40, v.bias), np.array([3, 7, 4])),
            answer=stats.beta(1.5 + 14, 8 + 106),
            a=1.5,
            b=8.0,
        ),
        _spec(
            "first success",
            bias,
            Node("tries", "Geometric", lambda v: (v.bias,), np.array([3, 1, 6, 2])),
            answer=stats.beta(3 + 4, 2 + 8),
            a=3.0,
            b=2.0,
        ),
        _spec(
            "accidents",
            rate,
            Node("counts", "Poisson", lambda v: (v.rate * v.x,), COUNTS),
            answer=stats.gamma(3 + COUNTS.sum(), scale=1 / (2 + EXPOSURE.sum())),
            a=3.0,
            b=2.0,
            x=EXPOSURE,
        ),
        _spec(
            "waiting",
            rate,
            Node("waits", "Exponential", lambda v: (v.rate,), WAITS),
            answer=stats.gamma(2 + 5, scale=1 / (4 + WAITS.sum())),
            a=2.0,
            b=4.0,
        ),
        _spec(
            "rainfall",
            rate,
            Node("depths", "Gamma", lambda v: (v.shape, v.rate), WAITS),
            answer=stats.gamma(2 + 5 * 2.5, scale=1 / (0.5 + WAITS.sum())),
            a=2.0,
            b=0.5,
            shape=2.5,
        ),
        _spec(
            "gauge",
            level,
            Node("readings", "Normal", lambda v: (v.level, v.noise), Y),
            answer=_normal(wide + 5 * tight, 0.5 * wide + tight * Y.sum()),
            **normal,
        ),
        _spec(
            "incomes",
            level,
            Node("pay", "LogNormal", lambda v: (v.level, v.noise), WAITS),
            answer=_normal(wide + 5 * tight, 0.5 * wide + tight * np.log(WAITS).sum()),
            **normal,
        ),
        _spec(
            "slope",
            level,
            Node("response", "Normal", lambda v: (v.level * v.x, v.noise), Y),
            answer=_normal(wide + tight * X @ X, 0.5 * wide + tight * X @ Y),
            x=X,
            **normal,
        ),
        _spec(
            "spread",
            Node("variance", "InverseGamma", lambda v: (v.a, v.b)),
            Node("errors", "Normal", lambda v: (v.centre, v.variance**0.5), Y),
            answer=stats.invgamma(3 + 2.5, scale=2 + ((Y - 1) ** 2).sum() / 2),
            a=3.0,
            b=2.0,
            centre=1.0,
        ),
        _spec(
            "line",
            level,
            Node("offset", "Normal", lambda v: (0.0, v.width)),
            Node("response", "Normal", lambda v: (v.offset + v.level * v.x, v.noise), Y),
            answer=stats.norm(mean[0], cov[0, 0] ** 0.5),
            x=X,
            **normal,
        ),
    ]


MODELS = {spec.name: spec for spec in (*_discrete(), *_continuous())}
