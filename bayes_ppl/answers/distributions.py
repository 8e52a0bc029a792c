"""Split SciPy distributions into scalar ones, and list the states of discrete ones."""

from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import scipy  # its `stats` loads on first use, and takes two seconds

from bayes_ppl.errors import BayesError

MOST_STATES = 2**21
MOST_CONTRASTS = 120
_NEGLIGIBLE = 1e-13


@dataclass(frozen=True)
class Split:
    """A distribution's marginals in C order, and the contrasts that test its correlations."""

    shape: tuple[int, ...]
    marginals: list[Any]
    contrasts: list[tuple[dict[int, float], Any]] = field(default_factory=list)
    left_out: str = ""


def split(name: str, distribution: Any) -> Split:
    """Split a distribution of any shape into scalar ones.

    >>> [float(part.mean()) for part in split("p", scipy.stats.dirichlet([1, 3])).marginals]
    [0.25, 0.75]
    """
    # SciPy exports none of the classes of its frozen multivariate distributions.
    kind = type(distribution).__name__
    if kind == "multivariate_normal_frozen":
        return _elliptical(distribution.mean, distribution.cov, np.inf)
    if kind == "multivariate_t_frozen":
        return _elliptical(distribution.loc, distribution.shape, distribution.df)
    if kind == "dirichlet_frozen":
        return _dirichlet(np.asarray(distribution.alpha, dtype=float))
    if kind == "multinomial_frozen":
        counts = split(
            name, scipy.stats.binom(np.asarray(distribution.n)[..., None], distribution.p)
        )
        return Split(counts.shape, counts.marginals, left_out="the dependence between them")
    if isinstance(distribution, scipy.stats.rv_histogram) or hasattr(distribution, "xk"):
        return Split((), [distribution()])
    if isinstance(distribution, scipy.stats.rv_continuous | scipy.stats.rv_discrete):
        raise BayesError(
            f"The distribution for {name!r} has no parameters. "
            f"Call it with them, as in scipy.stats.{distribution.name}(...)."
        )
    if isinstance(
        getattr(distribution, "dist", None), scipy.stats.rv_continuous | scipy.stats.rv_discrete
    ):
        return _elementwise(name, distribution)
    if hasattr(distribution, "cdf") and hasattr(distribution, "ppf"):
        return Split((), [distribution])
    if hasattr(distribution, "icdf") and _is_scalar_density(distribution):
        return Split((), [_RandomVariable(distribution)])
    raise BayesError(
        f"The answer for {name!r} is a {kind}, which cannot be compared. Give a bp.Discrete, a "
        "dict from state to probability, or a frozen SciPy distribution such as stats.norm(0, 1)."
    )


class _RandomVariable:
    """One of SciPy's newer distributions, such as `stats.Normal`, under the frozen ones' names."""

    def __init__(self, variable: Any) -> None:
        self.pdf, self.cdf, self.ppf = variable.pdf, variable.cdf, variable.icdf
        self.std, self.support = variable.standard_deviation, variable.support


def _is_scalar_density(variable: Any) -> bool:
    kinds = {kind.__name__ for kind in type(variable).__mro__}  # SciPy exports no base class
    return bool(kinds & {"ContinuousDistribution", "Mixture"}) and not np.ndim(
        variable.support()[0]
    )


def _elementwise(name: str, frozen: Any) -> Split:
    ends = np.asarray(frozen.support(), dtype=float)
    if np.isnan(ends).any():
        raise BayesError(
            f"The {frozen.dist.name} distribution for {name!r} has invalid parameters: "
            f"{_written_parameters(frozen)}."
        )
    shape = ends.shape[1:]
    if not shape:
        return Split((), [frozen])
    args = [np.broadcast_to(arg, shape) for arg in frozen.args]
    kwds = {key: np.broadcast_to(arg, shape) for key, arg in frozen.kwds.items()}
    marginals = []
    for index in np.ndindex(*shape):
        # Freezing anew takes half a millisecond, nearly all of it to format a docstring.
        part = object.__new__(type(frozen))
        vars(part).update(vars(frozen))
        part.args = tuple(arg[index] for arg in args)
        part.kwds = {key: arg[index] for key, arg in kwds.items()}
        marginals.append(part)
    return Split(shape, marginals)


def _written_parameters(frozen: Any) -> str:
    """A frozen distribution's arguments, as they were written."""
    return ", ".join([*map(str, frozen.args), *(f"{k}={v}" for k, v in frozen.kwds.items())])


def _pairs(strength: Any) -> tuple[list[tuple[int, int]], str]:
    """Every pair of elements, or the most strongly correlated ones if there are too many."""
    pairs = sorted(combinations(range(len(strength)), 2), key=lambda pair: -strength[pair])
    spare = len(pairs) - MOST_CONTRASTS
    left_out = f"the {spare:,} weakest of their {len(pairs):,} correlations" if spare > 0 else ""
    return sorted(pairs[:MOST_CONTRASTS]), left_out


def _elliptical(centre: Any, spread: Any, df: float) -> Split:
    def scalar(loc: float, scale: float) -> Any:
        return scipy.stats.norm(loc, scale) if np.isinf(df) else scipy.stats.t(df, loc, scale)

    scales = np.sqrt(np.diag(spread))
    if not (scales > 0).all():
        raise BayesError("An element of the expected distribution has no variance. Leave it out.")
    correlation = spread / np.outer(scales, scales)
    pairs, left_out = _pairs(np.abs(correlation))
    contrasts = []
    for i, j in pairs:
        # The narrow diagonal of the pair's ellipse is the direction most changed by a wrong
        # correlation: from 0.99 to 0.999 it shrinks threefold, and the wide one by 0.2%.
        gap = 1 - abs(correlation[i, j])
        if gap < 1e-12:
            left_out = left_out or "the correlations of exactly 1 or -1 between them"
            continue
        weight = float(scales[i] / scales[j]) * (-1 if correlation[i, j] >= 0 else 1)
        law = scalar(centre[i] + weight * centre[j], scales[i] * np.sqrt(2 * gap))
        contrasts.append(({i: 1.0, j: weight}, law))
    marginals = [scalar(loc, scale) for loc, scale in zip(centre, scales, strict=True)]
    return Split((len(marginals),), marginals, contrasts, left_out)


def _dirichlet(alpha: Any) -> Split:
    def share(part: float) -> Any:
        return scipy.stats.beta(part, alpha.sum() - part)

    # With up to three elements, the sum of two is one minus a marginal and tests nothing new.
    pairs, left_out = _pairs(np.outer(alpha, alpha)) if len(alpha) > 3 else ([], "")
    contrasts = [({i: 1.0, j: 1.0}, share(alpha[i] + alpha[j])) for i, j in pairs]
    return Split(alpha.shape, [share(part) for part in alpha], contrasts, left_out)


def is_discrete(distribution: Any) -> bool:
    """Whether a scalar distribution has states rather than a density."""
    return isinstance(getattr(distribution, "dist", None), scipy.stats.rv_discrete)


def tabulate(name: str, frozen: Any) -> tuple[dict[float, float], float]:
    """List a discrete distribution's probabilities, with the mass of those too small to list.

    >>> tabulate("coin", scipy.stats.randint(0, 2))
    ({0: 0.5, 1: 0.5}, 0.0)
    """
    first, last = frozen.support()
    if hasattr(frozen.dist, "xk"):
        values = frozen.dist.xk + (first - frozen.dist.xk[0])
        return dict(zip(values.tolist(), frozen.dist.pk.tolist(), strict=True)), 0.0
    # SciPy's generic ppf sums the pmf, and never returns from far out in a heavy tail.
    centre, reach = (first if last - first <= 64 else frozen.median()), 64
    while 2 * reach <= MOST_STATES:
        low, high = max(first, centre - reach), min(last, centre + reach)
        whole = low == first and high == last
        tail = 0.0 if whole else float(frozen.cdf(low - 1) + frozen.sf(high))
        if tail < _NEGLIGIBLE:
            values = np.arange(low, high + 1)
            masses = frozen.pmf(values)
            if float(low).is_integer():
                values = values.astype(np.int64)
            listed = (masses > 0) | (len(values) <= 2)
            underflow = np.isfinite(frozen.logpmf(values[~listed])).any()
            table = dict(zip(values[listed].tolist(), masses[listed].tolist(), strict=True))
            return table, 0.0 if whole and not underflow else max(tail, 1e-300)
        reach *= 2
    raise BayesError(
        f"The distribution for {name!r} spreads over more than {MOST_STATES:,} states. "
        "Compare a Deterministic that groups them, such as pm.math.minimum(x, 1000)."
    )
