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

from bayes_ppl.adapter.expressions import bare, op_name
from bayes_ppl.adapter.graph.reader import Reader
from bayes_ppl.adapter.graph.tape import Node, Tape

# Their logps are closures, or read their parameters' data while they are being built.
_OWN_GRAPHS = ("CustomDistRV", "SimulatorRV", "InterpolatedRV")


def _conditions(condition: Any) -> list[Any]:
    condition = bare(condition)
    if op_name(condition) in ("All", "MakeVector"):
        return [part for each in condition.owner.inputs for part in _conditions(each)]
    return [condition]


def with_guards(logp: Any, reader: Reader) -> tuple[Tape, tuple[str, ...]]:
    """A tape for a logp and then its parameter conditions, with PyMC's message for each.

    PyMC reduces the conditions over the whole array, which would tie every element to every
    other. Kept apart and elementwise, they rule out exactly the same states.
    """
    guards = []
    while (logp := bare(logp)).owner and getattr(logp.owner.op, "can_be_replaced_by_ninf", False):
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
        and not any(base.__name__ in _OWN_GRAPHS for base in op_type.__mro__)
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
