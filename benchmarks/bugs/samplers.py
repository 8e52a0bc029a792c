"""Metropolis steps with one fault each, and the distribution that each really converges to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from pymc.blocking import RaveledVars
from pymc.step_methods.arraystep import ArrayStep
from pymc.step_methods.compound import Competence
from pymc.util import get_value_vars_from_user_vars

from bugs import oracle
from bugs.specs import Spec


def _metropolis(log_ratio: Any) -> Any:
    return np.exp(np.minimum(log_ratio, 0))


def _others(size: int) -> Any:
    return (1 - np.eye(size)) / (size - 1)


@dataclass(frozen=True)
class StateFault:
    """A step over the states 0..K-1, which proposes by a matrix and has no Hastings term."""

    name: str
    proposal: Callable[[int], Any] = _others
    accept: Callable[[Any], Any] = _metropolis

    def mover(self, right: oracle.Marginal) -> Callable[[Any, np.random.Generator], Any]:
        steps = self.proposal(len(right.values)).cumsum(axis=1)
        return lambda x, rng: np.searchsorted(steps[x], rng.random())

    def stationary(self, right: oracle.Marginal) -> oracle.Marginal:
        logp = np.log(right.weights)
        kernel = self.proposal(len(logp)) * self.accept(logp - logp[:, None])
        kernel += np.diag(1 - kernel.sum(axis=1))
        limit = np.linalg.matrix_power(kernel, 2**20)[right.weights.argmax()]
        return oracle.Marginal(right.values, limit / limit.sum())


@dataclass(frozen=True)
class DensityFault:
    """A step for a positive scalar, whose stationary density is the posterior times `tilt`.

    `propose` and `tilt` see the posterior's mean and standard deviation as well.
    """

    name: str
    propose: Callable[..., Any] = lambda x, z, mean, sd: x + 2.4 * sd * z
    tilt: Callable[..., Any] = lambda x, mean, sd: 1.0
    power: float = 1.0

    def accept(self, log_ratio: float) -> Any:
        return _metropolis(self.power * log_ratio)

    def mover(self, right: oracle.Marginal) -> Callable[[Any, np.random.Generator], Any]:
        mean, sd = _moments(right)
        return lambda x, rng: self.propose(x, rng.normal(), mean, sd)

    def stationary(self, right: oracle.Marginal) -> oracle.Marginal:
        widths = np.gradient(right.values)
        density = (right.weights / widths) ** self.power * self.tilt(right.values, *_moments(right))
        return oracle.Marginal(right.values, density * widths / (density @ widths), right.inverse)


def _moments(marginal: oracle.Marginal) -> tuple[float, float]:
    mean = marginal.weights @ marginal.values
    return mean, np.sqrt(marginal.weights @ (marginal.values - mean) ** 2)


def _rows(weights: Any) -> Any:
    return weights / weights.sum(axis=1, keepdims=True)


def _capped(x: float, z: float, mean: float, sd: float) -> float:
    new = x + 2.4 * sd * z
    return new if new < mean + 1.5 * sd else x


Fault = StateFault | DensityFault

STATE_FAULTS: list[Fault] = [
    StateFault("no fault"),
    StateFault("ratio squared", accept=lambda r: _metropolis(2 * r)),
    StateFault("ratio inverted", accept=lambda r: _metropolis(-r)),
    StateFault("log2 for log in the ratio", accept=lambda r: _metropolis(r / np.log(2))),
    StateFault("ratio doubled", accept=lambda r: _metropolis(r + np.log(2))),
    StateFault("a tenth of rejections accepted", accept=lambda r: 0.1 + 0.9 * _metropolis(r)),
    StateFault("no Hastings term, skewed proposal", lambda k: _rows(_others(k) * np.r_[1 : k + 1])),
    StateFault("no Hastings term at the ends", lambda k: _rows(np.eye(k, k=1) + np.eye(k, k=-1))),
    StateFault("last state never proposed", lambda k: _rows(np.ones((k, k)) * (np.r_[:k] < k - 1))),
]
DENSITY_FAULTS: list[Fault] = [
    DensityFault("no fault"),
    DensityFault("ratio squared", power=2.0),
    DensityFault("square root of the ratio", power=0.5),
    DensityFault("log2 for log in the ratio", power=1 / np.log(2)),
    DensityFault(
        "no Hastings term, multiplicative proposal",
        lambda x, z, mean, sd: x * np.exp(2.4 * sd / mean * z),
        lambda x, mean, sd: 1 / x,
    ),
    DensityFault(
        "no Hastings term, independent proposal",
        lambda x, z, mean, sd: mean + 1.2 * sd * z,
        lambda x, mean, sd: np.exp(-0.5 * ((x - mean) / (1.2 * sd)) ** 2),
    ),
    DensityFault("upper tail never proposed", _capped, lambda x, mean, sd: x < mean + 1.5 * sd),
]


def true_error(fault: Fault, right: oracle.Marginal) -> float:
    """The largest arcsine distance over states, or over the events "below a percentile"."""
    wrong = fault.stationary(right)
    if isinstance(fault, StateFault):
        pair = np.array([right.weights, wrong.weights])
    else:
        quantiles = np.interp(oracle.LEVELS, right.cdf(right.values), right.values)
        pair = np.array([oracle.LEVELS, wrong.cdf(quantiles)])
    return float(np.abs(np.diff(np.arcsin(np.sqrt(np.clip(pair, 0, 1))), axis=0)).max())


def step_method(fault: Fault, spec: Spec) -> Any:
    """The fault as a PyMC step class for the model's one, untransformed latent."""
    move = fault.mover(oracle.posterior(spec))

    class Faulty(ArrayStep):  # type: ignore[misc]
        name = "faulty"

        def __init__(self, vars: Any = None, *, model: Any, **options: Any) -> None:
            values = get_value_vars_from_user_vars(vars or model.free_RVs, model)
            super().__init__(values, [model.compile_logp()])

        def astep(self, point: Any, logp: Any) -> tuple[Any, list[dict[str, Any]]]:
            proposed = np.array([move(point.data[0], self.rng)], point.data.dtype)
            new = RaveledVars(proposed, point.point_map_info)
            accepted = self.rng.random() < fault.accept(float(logp(new) - logp(point)))
            return new if accepted else point, [{}]

        @staticmethod
        def competence(var: Any, has_grad: bool) -> Any:
            return Competence.IDEAL

    return Faulty
