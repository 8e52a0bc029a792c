"""The rule for each PyTensor op. Ops are told apart by name, which PyTensor 2 and 3 share."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import combinations
from typing import Any

import numpy as np

from bayes_ppl.adapter.graph import general, indexing, stable
from bayes_ppl.adapter.graph.dependence import (
    Ragged,
    Reads,
    elementwise,
    masked,
    pooled,
    rearranging,
    union,
    unknown,
)
from bayes_ppl.adapter.graph.elementwise import elementwise_rule, widened
from bayes_ppl.adapter.graph.rule import Fault, Rule

_FIRST, _ALL = slice(1), slice(None)


def _batch(x: Any, ndim: int) -> tuple[int, ...]:
    shape: tuple[int, ...] = x.shape[: x.ndim - ndim]
    return shape


def _lengths(values: Sequence[Any]) -> tuple[int, ...]:
    if any(np.ndim(value) for value in values):
        raise Ragged
    return tuple(int(value) for value in values)


def _from_end(axis: Any, ndim: int) -> tuple[int, ...]:
    axes = range(ndim) if axis is None or not ndim else np.ravel(axis)
    return tuple(int(a) % ndim - ndim for a in axes)


def _elemwise(node: Any) -> Rule:
    if len(node.outputs) > 1:
        return general.general_rule(node)
    given = tuple([variable.type.dtype for variable in node.inputs])
    op = getattr(node.op, "scalar_op", node.op)
    return elementwise_rule(op, given, node.outputs[0].type.dtype)


@cache
def _shuffle(order: tuple[Any, ...], ndim: int) -> Rule:
    kept = [axis for axis in order if axis != "x"]
    axes = [axis - ndim for axis in kept + [a for a in range(ndim) if a not in kept]]

    def move(x: Any) -> Any:
        shape = [1 if axis == "x" else x.shape[axis - ndim] for axis in order]
        return x.transpose(*range(x.ndim - ndim), *axes).reshape((*_batch(x, ndim), *shape))

    return Rule(partial(stable.moved, move), lambda _, reads: move(reads[0]))


def _alloc(node: Any) -> Rule:
    ndim = node.inputs[0].type.ndim

    def run(x: Any, *lengths: Any) -> Any:
        shape, batch = _lengths(lengths), _batch(x, ndim)
        padded = batch + (1,) * (len(shape) - ndim) + x.shape[len(batch) :]
        return stable.moved(lambda a: np.broadcast_to(a.reshape(padded), batch + shape), x)

    return Rule(run, rearranging(run, _FIRST, node.outputs[0].type.ndim))


def _reshape(node: Any) -> Rule:
    ndim = node.inputs[0].type.ndim

    def run(x: Any, shape: Any) -> Any:
        return stable.moved(
            lambda a: a.reshape(_batch(a, ndim) + _lengths(np.atleast_1d(shape))), x
        )

    return Rule(run, rearranging(run, _FIRST, node.outputs[0].type.ndim))


def _joined(parts: Sequence[Any], ndim: int, axis: int) -> Any:
    batch = np.broadcast_shapes(*{_batch(part, ndim) for part in parts})
    whole = [np.broadcast_to(part, batch + part.shape[part.ndim - ndim :]) for part in parts]
    return np.concatenate(whole, axis % ndim - ndim)


def _make_vector(_node: Any) -> Rule:
    def run(*parts: Any) -> Any:
        return _joined([part[..., None] for part in parts], 1, 0) if parts else np.zeros(0, int)

    return Rule(run, rearranging(run, _ALL, 1), gathers=True)


def _join(node: Any) -> Rule:
    ndim = node.outputs[0].type.ndim
    # The axis is an attribute in PyTensor 3 and the first input in PyTensor 2.
    skip = 0 if hasattr(node.op, "axis") else 1

    def run(*parts: Any) -> Any:
        return _joined(parts[skip:], ndim, _lengths(parts[:1])[0] if skip else node.op.axis)

    return Rule(run, rearranging(run, slice(skip, None), ndim), gathers=True)


def _diagonal(node: Any) -> Rule:
    op, ndim = node.op, node.inputs[0].type.ndim

    def run(x: Any) -> Any:
        return np.diagonal(x, op.offset, *_from_end([op.axis1, op.axis2], ndim))

    return Rule(run, rearranging(run, _FIRST, ndim - 1))


def _along(function: Callable[..., Any], keepdims: bool, node: Any) -> Rule:
    """The rule for a function of whole axes: a reduction, or a softmax that keeps its shape."""
    axes = _from_end(node.op.axis, node.inputs[0].type.ndim)
    return Rule(lambda x: function(x, axes), lambda _, reads: pooled(reads[0], axes, keepdims))


def _extreme(function: Callable[..., Any], node: Any) -> Rule:
    """The rule for a maximum or the like, which bends where two of a few entries cross."""
    axes = _from_end(node.op.axis, node.inputs[0].type.ndim)

    def bend(x: Any) -> list[Any]:
        entries = np.moveaxis(x, axes[0], 0) if len(axes) == 1 and x.shape[axes[0]] < 8 else ()
        return [1.0 * a - b for a, b in combinations(entries, 2)]

    return _along(function, False, node)._replace(bend=bend)


def _log_softmax(x: Any, axes: tuple[int, ...]) -> Any:
    return x - stable.logsumexp(x, axes, keepdims=True)


def _argmax(x: Any, axes: tuple[int, ...]) -> Any:
    last = np.moveaxis(x, axes, range(-len(axes), 0))
    return last.reshape(*last.shape[: last.ndim - len(axes)], -1).argmax(-1)


def _cumulative(node: Any) -> Rule:
    if node.op.axis is None and node.inputs[0].type.ndim != 1:
        return general.general_rule(node)
    function = np.cumsum if node.op.mode == "add" else np.cumprod
    return _along(lambda x, axes: function(x, axes[0]), True, node)


def _dot(node: Any) -> Rule:
    a_ndim, b_ndim = (variable.type.ndim for variable in node.inputs)
    if min(a_ndim, b_ndim) < 2:
        return general.general_rule(node)

    def run(a: Any, b: Any) -> Any:
        a, b = (x.astype(widened(node.outputs[0].type.dtype), copy=False) for x in (a, b))
        # One product for the whole batch: NumPy would loop over it.
        if a.ndim == 2 and b.shape[-1] == 1:
            return (b[..., 0] @ a.T)[..., None]
        return a @ b

    def flow(values: Sequence[Any], reads: Sequence[Reads]) -> Reads:
        # A constant design matrix's zeros keep groups apart.
        left, right = reads
        if left is None and right is not None:
            return pooled(masked(right[..., None, :, :], values[0][..., None] != 0), [-2], False)
        if right is None and left is not None:
            return pooled(masked(left[..., None], values[1][..., None, :, :] != 0), [-2], False)
        return union([pooled(left, [-1]), pooled(right, [-2])])

    return Rule(run, flow)


def _shape(node: Any) -> Rule:
    ndim = node.inputs[0].type.ndim
    return Rule(lambda x: np.array(x.shape[x.ndim - ndim :], int), lambda *_: None)


def _check(node: Any) -> Rule:
    """A failed parameter check gives -inf, as in PyMC's compiled logp. Other assertions crash."""
    ndim = node.inputs[0].type.ndim
    parameter = getattr(node.op, "can_be_replaced_by_ninf", False)

    def run(x: Any, *conditions: Any) -> Any:
        if all(condition.all() for condition in conditions):
            return x
        holds = np.logical_and.reduce(np.broadcast_arrays(*conditions))
        if not parameter:
            raise Fault(x, holds)
        raise Fault(np.where(holds.reshape(holds.shape + (1,) * ndim), x, -np.inf))

    # Conditions couple nothing while they hold; `Run.coupled` reports it when one does not.
    return Rule(run, lambda _, reads: reads[0])


def _if_else(node: Any) -> Rule:
    padding = (..., *[None] * node.outputs[0].type.ndim)

    def run(condition: Any, *sides: Any) -> Any:
        half = len(sides) // 2
        chosen = [
            np.where(condition[padding], *pair)
            for pair in zip(sides[:half], sides[half:], strict=True)
        ]
        return chosen[0] if half == 1 else tuple(chosen)

    return Rule(run, unknown)


def _blockwise(node: Any) -> Rule:
    name = type(node.op.core_op).__name__
    return _dot(node) if name == "Dot" else general.general_rule(node)


def _slice(*parts: Any) -> slice:
    return slice(*(None if part is None else _lengths([part])[0] for part in parts))


_RULES: dict[str, Callable[[Any], Rule]] = {
    "Elemwise": _elemwise,
    "DimShuffle": lambda node: _shuffle(tuple(node.op.new_order), node.inputs[0].type.ndim),
    "Alloc": _alloc,
    "AllocEmpty": lambda node: Rule(
        lambda *shape: np.zeros(_lengths(shape), widened(node.op.dtype)), unknown
    ),
    "Reshape": _reshape,
    "MakeVector": _make_vector,
    "MakeSlice": lambda _: Rule(_slice, unknown),
    "Join": _join,
    "ExtractDiag": _diagonal,
    "Sum": partial(_along, stable.total, False),
    "Prod": partial(_along, np.multiply.reduce, False),
    "Max": partial(_extreme, np.maximum.reduce),
    "Min": partial(_extreme, np.minimum.reduce),
    "All": partial(_along, np.all, False),
    "Any": partial(_along, np.any, False),
    "Argmax": partial(_extreme, _argmax),
    "LogSumExp": partial(_along, stable.logsumexp, False),
    "LogSoftmax": partial(_along, _log_softmax, True),
    "Softmax": partial(_along, lambda x, axes: stable.exp(_log_softmax(x, axes)), True),
    "LogAddExp": lambda _: Rule(np.logaddexp, elementwise),
    "SplineWrapper": lambda node: Rule(node.op.spline, elementwise),
    "IfElse": _if_else,
    "CumOp": _cumulative,
    "Dot": _dot,
    "Blockwise": _blockwise,
    "Shape": _shape,
    **dict.fromkeys(("CheckParameterValue", "CheckAndRaise", "Assert"), _check),
    **dict.fromkeys(("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1"), indexing.index_rule),
    **dict.fromkeys(
        ("IncSubtensor", "AdvancedIncSubtensor", "AdvancedIncSubtensor1"), indexing.assign_rule
    ),
}

# Ops whose result is their first input.
TRANSPARENT = frozenset(
    ("ScalarFromTensor", "TensorFromScalar", "SpecifyShape", "ViewOp", "DeepCopyOp", "ZeroGrad",
     "DisconnectedGrad", "GradClip", "GradScale", "Identity")
)  # fmt: skip


def has_rule(op: Any) -> bool:
    return type(op).__name__ in _RULES


def rule_for(node: Any) -> Rule:
    """The batched rule for a node's op, or the slower general one."""
    return _RULES.get(type(node.op).__name__, general.general_rule)(node)
