"""Rules for ops that act on each element alone."""

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from importlib import import_module
from typing import Any

import numpy as np

from bayes_ppl.adapter.graph import stable
from bayes_ppl.adapter.graph.dependence import Flow, Reads, elementwise, masked, union
from bayes_ppl.adapter.graph.rule import Rule


def widened(dtype: Any) -> Any:
    """The type we compute in. PyMC 5.28 keeps literals as int8 or float32, which costs 1e-6."""
    return {"f": np.float64, "i": np.int64, "u": np.int64}.get(np.dtype(dtype).kind, dtype)


def switch(condition: Any, a: Any, b: Any) -> Any:
    # Nearly every switch in a logp guards a support and takes one side throughout.
    for side, chosen, other in ((True, a, b), (False, b, a)):
        if (
            other.size == 1
            and other.ndim <= chosen.ndim
            and chosen.dtype == other.dtype
            and (condition.size == 1 or condition.shape == chosen.shape[-condition.ndim :])
            and condition.ndim <= chosen.ndim
            and (condition.all() if side else not condition.any())
        ):
            return chosen
    return np.where(condition, a, b)


def _power(x: Any, y: Any) -> Any:
    if y.size == 1 and y.ndim <= x.ndim and y.item() == 2:
        return np.square(x)
    return np.power(x, y) if "f" in (x.dtype.kind, y.dtype.kind) else (x ** (y + 0.0)).astype(int)


def _clip(x: Any, low: Any, high: Any) -> Any:
    return np.where(x < low, low, np.minimum(x, high))


def _second(model: Any, value: Any) -> Any:
    return np.broadcast_to(value, np.broadcast_shapes(model.shape, value.shape))


def _first(x: Any, *_others: Any) -> list[Any]:
    return [x]


def _switch_flow(values: Sequence[Any], reads: Sequence[Reads]) -> Reads:
    if reads[0] is not None:
        return union(reads)
    return union([masked(reads[1], values[0] != 0), masked(reads[2], values[0] == 0)])


def _product_flow(values: Sequence[Any], reads: Sequence[Reads]) -> Reads:
    constants = [value != 0 for value, part in zip(values, reads, strict=True) if part is None]
    return masked(union(reads), reduce(np.logical_and, constants, np.True_))


_RUNS: dict[str, Callable[..., Any]] = {
    "Add": stable.add,
    "Sub": stable.subtract,
    "Mul": stable.multiply,
    "TrueDiv": stable.divide,
    "Reciprocal": partial(stable.divide, np.float64(1)),
    "Neg": stable.negative,
    "Exp": stable.exp,
    "Log": stable.log,
    "Log1p": stable.log1p,
    "Log1mexp": stable.log1mexp,
    "Sigmoid": stable.sigmoid,
    "Softplus": stable.softplus,
    "Erfc": stable.erfc,
    "Pow": _power,
    "Switch": switch,
    "Second": _second,
    "Clip": _clip,
}
_FLOWS: dict[str, Flow] = {
    "Switch": _switch_flow,
    "Mul": _product_flow,
    "Second": lambda _, reads: reads[1],
}
_BENDS: dict[str, Callable[..., list[Any]]] = {
    **dict.fromkeys(("Sqr", "Pow", "Abs", "Sign", "Reciprocal", "ArcTan"), _first),
    # Where these start and stop mattering, which sets the width of a bump or a step.
    **dict.fromkeys(("Sigmoid", "Tanh", "Erf", "Erfc"), lambda x: [x, x - 25, x + 25]),
    "Exp": lambda x: [x + 30],
    **dict.fromkeys(("LT", "LE", "GT", "GE", "Maximum", "Minimum"), lambda a, b: [1.0 * a - b]),
    **dict.fromkeys(("Floor", "Ceil", "Trunc"), lambda x: [np.sin(np.pi * x)]),
    **dict.fromkeys(("RoundHalfToEven", "RoundHalfAwayFromZero"), lambda x: [np.cos(np.pi * x)]),
    **dict.fromkeys(("IntDiv", "Mod"), lambda a, b: [np.sin(np.pi * a / b)]),
    **dict.fromkeys(("Sin", "Cos"), lambda x: [np.sin(2 * x)]),
    **dict.fromkeys(("TrueDiv", "ArcTan2"), lambda a, b: [a, b]),
    "Clip": lambda x, low, high: [1.0 * x - low, 1.0 * high - x],
}


def _library_function(op: Any, dtype: Any) -> Callable[..., Any]:
    if not getattr(op, "nfunc_spec", None):
        return np.vectorize(op.impl, otypes=[dtype])
    path, arity, _ = op.nfunc_spec
    module, _, name = path.rpartition(".")
    function: Callable[..., Any] = getattr(import_module(module or "numpy"), name)
    return (lambda *args: reduce(function, args)) if arity == 2 and op.nin < 0 else function


@cache
def elementwise_rule(op: Any, given: tuple[str, ...], wanted: str) -> Rule:
    """The rule for a scalar op applied to inputs of the `given` dtypes."""
    name, dtype = type(op).__name__, widened(wanted)
    kinds = [widened(each) for each in given]
    if name == "Cast":
        steps = _BENDS["Trunc"] if (kinds[0], dtype) == (np.float64, np.int64) else None
        return Rule(lambda x: x if x.dtype == dtype else x.astype(dtype), elementwise, steps)
    plain = _RUNS.get(name) or _library_function(op, dtype)
    run = plain
    # NumPy would take the log of a bool in float16, and add two bools as a logical or.
    narrow = dtype not in (*kinds[:2], "bool") and np.can_cast(kinds[0], dtype)
    if narrow and name not in ("Switch", "Second"):

        def run(first: Any, *rest: Any) -> Any:
            return plain(first.astype(dtype), *rest)

    return Rule(run, _FLOWS.get(name, elementwise), _BENDS.get(name), product=name == "Mul")
