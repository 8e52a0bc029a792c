"""Arithmetic that remembers how a number was made, so that its log or complement stays exact.

PyMC relies on PyTensor's `stabilize` rewrites: without them `log(1 - sigmoid(45))` is -inf.
Here a result carries recipes for its own log and complement, and whoever needs one calls it.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

Value = Any
Recipe = Callable[[], Value]


class Exact(np.ndarray[Any, Any]):
    """An array with recipes. NumPy's own operations on it give arrays that have none."""

    log: Recipe | None = None
    one_minus: Recipe | None = None
    one_plus: Recipe | None = None
    less_one: Value = None


def remember(value: Value, **recipes: Any) -> Value:
    """`value`, carrying the given attributes of `Exact`."""
    result = np.asarray(value).view(Exact)
    vars(result).update(recipes)
    return result


def has_recipes(x: Value) -> bool:
    return type(x) is Exact and bool(vars(x))


def _has_log(x: Value) -> bool:
    return type(x) is Exact and x.log is not None


def _is_one(x: Value) -> bool:
    return bool(x.size == 1 and x.item() == 1)


def log(x: Value) -> Value:
    return x.log() if _has_log(x) else np.log(x)


def one_minus(x: Value) -> Value:
    return x.one_minus() if type(x) is Exact and x.one_minus else 1 - x


def exp(x: Value) -> Value:
    return remember(np.exp(x), log=lambda: x, one_minus=lambda: -np.expm1(x))


def softplus(x: Value) -> Value:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def log1mexp(x: Value) -> Value:
    return np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


def sigmoid(x: Value) -> Value:
    return remember(special.expit(x), log=lambda: -softplus(-x), one_minus=lambda: sigmoid(-x))


def erfc(x: Value) -> Value:
    return remember(special.erfc(x), log=lambda: special.log_ndtr(-x * np.sqrt(2)) + np.log(2))


def negative(x: Value) -> Value:
    if type(x) is Exact and x.one_minus:
        return remember(-x, one_plus=x.one_minus)
    return -x


def log1p(x: Value) -> Value:
    if type(x) is Exact and x.one_plus:
        return np.where(x < -0.5, log(x.one_plus()), np.log1p(x))
    return softplus(x.log()) if _has_log(x) else np.log1p(x)


def subtract(a: Value, b: Value) -> Value:
    return one_minus(b) if type(b) is Exact and _is_one(a) and a.ndim <= b.ndim else a - b


def add(*terms: Value) -> Value:
    total = reduce(np.add, terms)
    if type(total) is not Exact:
        return total
    known = [term for term in terms if _has_log(term)]
    if len(known) == len(terms):
        return remember(total, log=lambda: reduce(np.logaddexp, map(log, terms)))
    if len(terms) == 2 and known and any(_is_one(t) for t in terms if t is not known[0]):
        return remember(total, log=lambda: softplus(log(known[0])), less_one=known[0])
    return total


def multiply(*factors: Value) -> Value:
    product = reduce(np.multiply, factors)
    if type(product) is Exact and all(
        _has_log(factor) or (factor.size < 64 and (factor > 0).all()) for factor in factors
    ):
        return remember(product, log=lambda: reduce(np.add, map(log, factors)))
    return product


def divide(a: Value, b: Value) -> Value:
    if type(b) is Exact and b.less_one is not None and a.ndim <= b.ndim:
        if a is b.less_one:
            return sigmoid(log(a))
        if _is_one(a):
            return sigmoid(-log(b.less_one))
    if _has_log(a) and _has_log(b):
        return exp(log(a) - log(b))
    return a / b


def logsumexp(x: Value, axis: int | tuple[int, ...], keepdims: bool = False) -> Value:
    """As SciPy's, which spends 100 microseconds a call on dispatch and is called in hot loops."""
    peak = np.max(x, axis=axis, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0.0)
    result = np.log(np.exp(x - peak).sum(axis=axis, keepdims=True)) + peak
    return result if keepdims else result.squeeze(axis)


def total(x: Value, axis: tuple[int, ...]) -> Value:
    result = np.add.reduce(x, axis=axis)
    return remember(result, log=lambda: logsumexp(x.log(), axis)) if _has_log(x) else result


def moved(move: Callable[[Value], Value], x: Value) -> Value:
    """`move(x)` for a function that only rearranges elements, keeping the recipes."""
    if not has_recipes(x):
        return move(x)
    return remember(
        move(np.asarray(x)),
        log=x.log and (lambda: move(x.log())),
        one_minus=x.one_minus and (lambda: moved(move, x.one_minus())),
    )
