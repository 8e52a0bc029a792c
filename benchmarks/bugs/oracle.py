"""Posteriors by brute force on a grid, in NumPy and SciPy, with nothing from bayes_ppl."""

from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import special, stats
from scipy.interpolate import CubicSpline

from bugs.specs import Node, Spec

LEVELS = np.linspace(0.01, 0.99, 99)


def _categorical(x: Any, p: Any) -> Any:
    p = np.asarray(p)
    return np.log((p * (np.asarray(x)[..., None] == np.arange(p.shape[-1]))).sum(-1))


LOGP = {
    "Bernoulli": stats.bernoulli.logpmf,
    "Binomial": stats.binom.logpmf,
    "Categorical": _categorical,
    "DiscreteUniform": lambda x, low, high: stats.randint.logpmf(x, low, high + 1),
    "Geometric": stats.geom.logpmf,
    "Poisson": stats.poisson.logpmf,
    "Beta": stats.beta.logpdf,
    "Exponential": lambda x, rate: stats.expon.logpdf(x, scale=1 / rate),
    "Gamma": lambda x, a, rate: stats.gamma.logpdf(x, a, scale=1 / rate),
    "InverseGamma": lambda x, a, scale: stats.invgamma.logpdf(x, a, scale=scale),
    "LogNormal": lambda x, mu, sigma: stats.lognorm.logpdf(x, sigma, scale=np.exp(mu)),
    "Normal": stats.norm.logpdf,
}

# From the real line to a continuous family's support: the map, its inverse, its log derivative.
_POSITIVE = (np.exp, np.log, lambda u: u)
MAPS = {
    "Normal": (np.positive, np.positive, np.zeros_like),
    "Beta": (special.expit, special.logit, lambda u: special.log_expit(u) + special.log_expit(-u)),
    "Gamma": _POSITIVE,
    "InverseGamma": _POSITIVE,
}


class InvalidModelError(Exception):
    """The parameters are out of range, or there is no posterior."""


@dataclass(frozen=True)
class Marginal:
    """The posterior of a model's target: probabilities of `values`, which may be grid nodes."""

    values: Any
    weights: Any
    inverse: Any = None  # for a continuous target, the map to the evenly spaced grid

    def cdf(self, x: Any) -> Any:
        if self.inverse is None:
            return np.array([self.weights[self.values <= each].sum() for each in x])
        grid = self.inverse(self.values)
        integral = CubicSpline(grid, self.weights).antiderivative()
        at = np.nan_to_num(self.inverse(x), nan=grid[0])
        return integral(np.clip(at, grid[0], grid[-1])) / integral(grid[-1])

    def table(self) -> dict[int, float]:
        return dict(zip(self.values.tolist(), self.weights.tolist(), strict=True))

    def draw(self, count: int, rng: np.random.Generator) -> Any:
        if self.inverse is None:
            return rng.choice(self.values, count, p=self.weights)
        return np.interp(rng.random(count), self.cdf(self.values), self.values)

    def distance(self, answer: Any) -> float:
        """The largest difference from `answer` in a state's probability, or in the CDF."""
        if self.inverse is not None:
            return float(np.abs(self.cdf(answer.ppf(LEVELS)) - LEVELS).max())
        own = self.table()
        return max(abs(own.get(s, 0.0) - answer.get(s, 0.0)) for s in {*own, *answer})


def _states(node: Node, space: Any) -> Any:
    if node.family == "Categorical":
        return np.arange(np.shape(node.parameters(space)[0])[-1])
    if node.family == "DiscreteUniform":
        low, high = node.parameters(space)
        return np.arange(low, high + 1)
    return np.arange(2 if node.family == "Bernoulli" else 250)


def posterior(spec: Spec) -> Marginal:
    """Sum or integrate over every latent, closing in on the mass in a few passes."""
    latents = [node for node in spec.nodes if node.data is None]
    ranges = {node.name: (-30.0, 30.0) for node in latents if node.family in MAPS}
    size = 2001 if len(ranges) < 2 else 241
    for _ in range(3 if ranges else 1):
        grids = {name: np.linspace(*ends, size) for name, ends in ranges.items()}
        with np.errstate(all="ignore"):
            values, logp = _joint(spec, latents, grids)
        if np.isnan(logp).any() or not np.isfinite(logp.max()):
            raise InvalidModelError
        heavy = np.nonzero(logp > logp.max() - 32)
        for node, kept in zip(latents, heavy, strict=True):
            if node.name in grids:
                ends = np.clip([kept.min() - 1, kept.max() + 1], 0, size - 1)
                ranges[node.name] = tuple(grids[node.name][ends])
    weights = np.exp(logp - logp.max()).reshape(len(values), -1).sum(axis=1)
    inverse = MAPS[latents[0].family][1] if spec.target in ranges else None
    return Marginal(values, weights / weights.sum(), inverse)


def _joint(spec: Spec, latents: list[Node], grids: dict[str, Any]) -> tuple[Any, Any]:
    space = SimpleNamespace(at=lambda table, *index: np.asarray(table)[index], exp=np.exp)
    vars(space).update(spec.constants)
    total: Any = 0.0
    # Each latent has an axis of its own, and the last two axes are the data's.
    for axis, node in enumerate(latents):
        shape = [1] * (len(latents) + 2)
        shape[axis] = -1
        if node.name in grids:
            forward, _, log_slope = MAPS[node.family]
            grid = grids[node.name].reshape(shape)
            value, total = forward(grid), total + log_slope(grid)
        else:
            value = _states(node, space).reshape(shape)
        setattr(space, node.name, value)
    for node in spec.nodes:
        value = getattr(space, node.name) if node.data is None else np.atleast_2d(node.data)
        logp = LOGP[node.family](value, *node.parameters(space))
        logp = np.where(np.equal(node.power, 0), 0.0, node.power * logp)
        total = total + logp.sum(axis=(-2, -1), keepdims=True)
    return getattr(space, spec.target).ravel(), total[..., 0, 0]


def prior(spec: Spec) -> Marginal:
    return posterior(replace(spec, nodes=tuple(n for n in spec.nodes if n.data is None)))


def right_answer(spec: Spec) -> Any:
    """What a user would pass as `expected`, confirmed on the grid if it is a closed form."""
    marginal = posterior(spec)
    if spec.answer is None:
        return marginal.table()
    if marginal.distance(spec.answer) > 1e-6:
        raise AssertionError(f"The closed form of {spec.name} is not its posterior.")
    return spec.answer
