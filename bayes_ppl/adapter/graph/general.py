"""The rule for any other op: its own implementation, called point by point."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor
from pytensor.graph.op import HasInnerGraph

from bayes_ppl.adapter.graph.dependence import Ragged, Reads, pooled, union, unknown
from bayes_ppl.adapter.graph.elementwise import widened
from bayes_ppl.adapter.graph.rule import Rule
from bayes_ppl.errors import IntractableError


def _cholesky(op: Any, matrix: Any) -> Any:
    try:
        lower = np.linalg.cholesky(matrix if op.lower else matrix.mT)
    except np.linalg.LinAlgError:
        if matrix.ndim == 2:
            return np.full(matrix.shape, np.nan)
        return np.stack([_cholesky(op, part) for part in matrix])
    return lower if op.lower else lower.mT


def _solve_triangular(op: Any, matrix: Any, b: Any) -> Any:
    """Substitution, a row at a time, for the whole batch at once."""
    b = b[..., None] if op.b_ndim == 1 else b
    x = np.zeros(np.broadcast_shapes(matrix.shape[:-2], b.shape[:-2]) + b.shape[-2:])
    size = matrix.shape[-1]
    for row in range(size) if op.lower else reversed(range(size)):
        done = slice(row) if op.lower else slice(row + 1, None)
        rest = b[..., row, :] - np.einsum(
            "...i,...ij->...j", matrix[..., row, done], x[..., done, :]
        )
        x[..., row, :] = rest if op.unit_diagonal else rest / matrix[..., row, row, None]
    return x[..., 0] if op.b_ndim == 1 else x


# Every multivariate normal's logp uses these two, at each of a quadrature's points.
_BATCHED: dict[str, Callable[..., Any]] = {
    "Cholesky": _cholesky,
    "SolveTriangular": _solve_triangular,
}


def _one_point(node: Any) -> Callable[..., list[Any]]:
    if isinstance(node.op, HasInnerGraph):
        # A Scan has no implementation until its inner graph is linked.
        inputs = [variable.type() for variable in node.inputs]
        outputs = node.op(*inputs, return_list=True)
        linked: Any = pytensor.function(
            inputs, outputs, mode="FAST_COMPILE", on_unused_input="ignore"
        )
        return lambda *values: linked(
            *(np.asarray(v, i.dtype) for v, i in zip(values, inputs, strict=True))
        )

    def perform(*values: Any) -> list[Any]:
        storage: list[list[Any]] = [[None] for _ in node.outputs]
        try:
            node.op.perform(
                node, [np.array(v) if hasattr(v, "dtype") else v for v in values], storage
            )
        except NotImplementedError:
            raise IntractableError(f"The op {node.op} has no Python implementation.") from None
        return [cell[0] for cell in storage]

    return perform


def general_rule(node: Any) -> Rule:
    """A rule that works for any op. It gives a tuple if the op has several outputs."""
    core = getattr(node.op, "core_op", None)
    ndims = [getattr(variable.type, "ndim", 0) for variable in node.inputs]
    dtypes = [widened(variable.type.dtype) for variable in node.outputs]
    call = _one_point(node)

    def run(*values: Any) -> Any:
        results = pointwise(call, values, ndims)
        results = [np.asarray(result, dtype) for result, dtype in zip(results, dtypes, strict=True)]
        return results[0] if len(results) == 1 else tuple(results)

    def blockwise(_values: Sequence[Any], reads: Sequence[Reads]) -> Reads:
        own = (range(-len(axes), 0) for axes in node.op.inputs_sig)
        shared = union(pooled(part, axes, False) for part, axes in zip(reads, own, strict=True))
        return (
            None
            if shared is None
            else shared.reshape(shared.shape + (1,) * len(node.op.outputs_sig[0]))
        )

    batched = _BATCHED.get(type(core).__name__)
    if batched:
        return Rule(lambda *values: batched(core, *values), blockwise)
    return Rule(run, unknown)


def pointwise(
    call: Callable[..., Sequence[Any]],
    values: Sequence[Any],
    ndims: Sequence[int],
    uneven: Callable[[Any], Any] | None = None,
) -> list[Any]:
    """Call a function of unbatched values at every point of a batch, and stack its outputs.

    An output whose shape varies is passed through `uneven` first; without that, it is `Ragged`.
    """
    batches = [np.shape(v)[: np.ndim(v) - ndim] for v, ndim in zip(values, ndims, strict=True)]
    batch = np.broadcast_shapes(*batches)
    if not batch:
        return list(call(*values))
    wide = [
        np.broadcast_to(value, batch + value.shape[len(own) :]) if own else None
        for value, own in zip(values, batches, strict=True)
    ]
    rows = [
        call(
            *(
                value if full is None else full[point]
                for value, full in zip(values, wide, strict=True)
            )
        )
        for point in np.ndindex(batch)
    ]
    stacked = []
    for column in map(list, zip(*rows, strict=True)):
        if len({np.shape(entry) for entry in column}) > 1:
            if uneven is None:
                raise Ragged
            column = [uneven(entry) for entry in column]
        stacked.append(np.array(column).reshape(batch + np.shape(column[0])))
    return stacked
