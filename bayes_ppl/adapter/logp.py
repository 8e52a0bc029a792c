"""PyMC's own log-density graphs, cut into the parts that add up to them."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.abstract import _logprob
from pymc.logprob.basic import conditional_logp
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.type_other import NoneConst

from bayes_ppl.adapter.graph.reader import Reader, is_transparent
from bayes_ppl.adapter.graph.tape import Node, Tape


def _op_name(variable: Any) -> str:
    op = variable.owner.op if variable.owner else None
    return type(op.scalar_op if type(op).__name__ == "Elemwise" else op).__name__  # type: ignore[union-attr]


def _bare(variable: Any) -> Any:
    while variable.owner and is_transparent(variable.owner.op):
        variable = variable.owner.inputs[0]
    return variable


def _conditions(condition: Any) -> list[Any]:
    condition = _bare(condition)
    if _op_name(condition) in ("All", "MakeVector"):
        return [part for each in condition.owner.inputs for part in _conditions(each)]
    return [condition]


def with_guards(logp: Any, reader: Reader) -> tuple[Tape, tuple[str, ...]]:
    """A tape for a logp and then its parameter conditions, with PyMC's message for each.

    PyMC reduces the conditions over the whole array, which would tie every element to every
    other. Kept apart and elementwise, they rule out exactly the same states.
    """
    guards = []
    while (logp := _bare(logp)).owner and getattr(logp.owner.op, "can_be_replaced_by_ninf", False):
        message, (logp, *conditions) = logp.owner.op.msg, logp.owner.inputs
        if reader.check_bounds:
            guards += [(reader.read(c), message) for each in conditions for c in _conditions(each)]
    guards = [(guard, text) for guard, text in guards if type(guard) is Node or not guard.all()]
    return Tape([reader.read(logp), *(g for g, _ in guards)]), tuple(text for _, text in guards)


@cache
def is_standard(op_type: type) -> bool:
    """Whether the op's logp is a fixed function of its value and parameters."""
    module = op_type.__module__
    return (
        issubclass(op_type, RandomVariable)
        and module.startswith(("pymc.distributions.", "pytensor.tensor.random."))
        and not any(base.__name__ in ("CustomDistRV", "SimulatorRV") for base in op_type.__mro__)
    )


_templates: dict[Any, tuple[Tape, tuple[str, ...]]] = {}


def template(op: Any, variables: Sequence[Any], check_bounds: bool) -> tuple[Tape, tuple[str, ...]]:
    """A standard distribution's logp as a tape over its value and parameters, built once."""
    kinds = [(variable.type.dtype, variable.type.ndim) for variable in variables]
    key = (type(op), op.signature, check_bounds, *kinds)
    if key not in _templates:
        value, *params = inputs = [pt.tensor(dtype=t, shape=(None,) * ndim) for t, ndim in kinds]
        leaves = {x: Node(None, (), x.type.shape, i) for i, x in enumerate(inputs)}
        logp = _logprob(op, [value], None, NoneConst, *params)
        _templates[key] = with_guards(logp, Reader(leaves, check_bounds))
    return _templates[key]


def derived_logp(rv: Any, named: Any, reader: Reader) -> Any:
    """The logp of any other variable, derived by PyMC. `named` holds the model's variables."""
    siblings = [output for output in rv.owner.outputs if output in named]
    parents = [v for v in ancestors(rv.owner.inputs, blockers=named) if v in named]
    # PyMC may clone the graph, so the model's variables go in as inputs, which it keeps.
    stand_ins = {variable: variable.type() for variable in (*parents, *siblings)}
    reader.known.update({new: reader.known[old] for old, new in stand_ins.items()})
    rebuilt = graph_replace(siblings, {p: stand_ins[p] for p in parents}) if parents else siblings
    values = {new: stand_ins[old] for new, old in zip(rebuilt, siblings, strict=True)}
    if len(values) == 1:
        return pm.logp(rebuilt[0], stand_ins[rv], warn_rvs=False)
    return conditional_logp(values, warn_rvs=False)[stand_ins[rv]]


def addends(total: Any, depth: int = 0) -> list[Any]:
    """Tensors whose elements add up to those of `total`: a Potential, with its sums undone."""
    total = _bare(total)
    name = _op_name(total)
    if name == "Sum":
        return addends(total.owner.inputs[0], depth)
    if total.ndim or depth > 200 or name not in ("Add", "Sub", "Neg", "Mul", "TrueDiv"):
        return [total]
    inputs = total.owner.inputs
    split = [addends(each, depth + 1) for each in inputs]
    if name == "Add":
        return [part for parts in split for part in parts]
    if name in ("Sub", "Neg"):
        return [*(split[0] if name == "Sub" else ()), *(-1.0 * part for part in split[-1])]
    sums = [i for i, parts in enumerate(split) if len(parts) > 1 or parts[0].ndim]
    if len(sums) != 1 or (name == "TrueDiv" and sums[0]):
        return [total]
    return [
        total.owner.op(*inputs[: sums[0]], part, *inputs[sums[0] + 1 :]) for part in split[sums[0]]
    ]
