"""Turn PyTensor variables into nodes, folding whatever is constant."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from pymc.pytensorf import constant_fold
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Constant
from pytensor.scan.op import Scan
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from bayes_ppl.adapter.graph.dependence import unknown
from bayes_ppl.adapter.graph.elementwise import widened
from bayes_ppl.adapter.graph.ops import TRANSPARENT, has_rule, rule_for
from bayes_ppl.adapter.graph.rule import Fault, Rule
from bayes_ppl.adapter.graph.scan import scan_rule
from bayes_ppl.adapter.graph.tape import Node, Run, Tape
from bayes_ppl.errors import BayesError, IntractableError


class UnnamedRandomError(IntractableError):
    """The graph draws random numbers that are no variable of the model."""


def is_transparent(op: Any) -> bool:
    """Whether the op only passes its first input on."""
    return type(getattr(op, "scalar_op", op)).__name__ in TRANSPARENT


def _constant(variable: Any) -> Any:
    if isinstance(variable.type, RandomType):
        raise UnnamedRandomError(
            "it draws random numbers that are not a named variable of the model (a `.dist()`, "
            "a Minibatch or a Simulator). Give the variable a name, or use the whole data"
        )
    if isinstance(variable, Constant):
        data = variable.data
    elif hasattr(variable, "get_value"):
        # A copy: a posterior must not change under a later `set_data`.
        data = variable.get_value()
    else:
        raise IntractableError(f"it reads `{variable}`, a symbolic input that has no value")
    if not isinstance(data, np.ndarray | np.generic):
        return data
    return np.asarray(data, None if data.dtype.itemsize == 8 else widened(data.dtype))


class Reader:
    """Reads graphs whose `known` variables already stand for nodes or constants."""

    def __init__(self, known: dict[Any, Any], check_bounds: bool) -> None:
        self.known = known
        self.check_bounds = check_bounds
        self._inferring = False

    def read(self, root: Any) -> Any:
        """The node or constant that `root` stands for."""
        known = self.known
        stack = [root]
        while stack:
            variable = stack.pop()
            if variable in known:
                continue
            apply = variable.owner
            if apply is None:
                known[variable] = _constant(variable)
                continue
            op, inputs = apply.op, apply.inputs
            name = type(getattr(op, "scalar_op", op)).__name__
            if name in TRANSPARENT or (
                not self.check_bounds and getattr(op, "can_be_replaced_by_ninf", False)
            ):
                if inputs[0] in known:
                    known[variable] = known[inputs[0]]
                else:
                    stack += (variable, inputs[0])
                continue
            blank = self._blank(inputs[0]) if name in ("Shape", "Second") else None
            needed = inputs if blank is None else inputs[1:]
            missing = [each for each in needed if each not in known]
            if missing:
                stack += (variable, *missing)
                continue
            args = [known[each] for each in needed]
            self._apply(apply, args if blank is None else [blank, *args])
        return known[root]

    def _apply(self, apply: Any, args: list[Any]) -> None:
        op, outputs = apply.op, apply.outputs
        if not has_rule(op) and isinstance(op, OpFromGraph):
            inner = Reader(dict(zip(op.inner_inputs, args, strict=True)), self.check_bounds)
            self.known.update(zip(outputs, map(inner.read, op.inner_outputs), strict=True))
            return
        if isinstance(op, Scan):
            rule = scan_rule(apply, lambda known: Reader(known, self.check_bounds))
        else:
            rule = rule_for(apply)
        shapes = [getattr(output.type, "shape", ()) for output in outputs]
        if Node in map(type, args):
            result = Node(rule, args, shapes[0])
            if len(outputs) == 1:
                self.known[outputs[0]] = result
                return
            results = [
                Node(Rule(itemgetter(i), unknown), [result], s) for i, s in enumerate(shapes)
            ]
        else:
            try:
                folded = rule.run(*args)
            except Fault as fault:
                if fault.sound is not None:
                    raise BayesError(
                        f"`{op}` fails on its data: an index or a size is out of range"
                    ) from None
                folded = fault.result
            results = [folded] if len(outputs) == 1 else folded
        self.known.update(zip(outputs, results, strict=True))

    def _blank(self, variable: Any) -> Any:
        """Zeros in place of a tensor that is read only for its shape, if that shape is fixed."""
        shape: Any = getattr(variable.type, "shape", (None,))
        if None in shape:
            try:
                shape = self.read(variable).shape
            except UnnamedRandomError:
                shape = self.shape(variable)
        return (
            None if None in shape else np.broadcast_to(np.zeros((), widened(variable.dtype)), shape)
        )

    def shape(self, variable: Any) -> tuple[int, ...]:
        """The shape of a random variable, found without drawing it."""
        if None not in variable.type.shape:
            return tuple(variable.type.shape)
        apply = variable.owner
        if isinstance(apply.op, RandomVariable):
            lengths = apply.op._infer_shape(apply.op.size_param(apply), apply.op.dist_params(apply))
            return self._fixed([lengths] if hasattr(lengths, "owner") else lengths)
        if self._inferring:
            raise IntractableError("its shape is not known before it is drawn. Give it a `shape`")
        self._inferring = True
        try:
            return self._fixed(constant_fold(list(variable.shape), raise_not_constant=False))
        finally:
            self._inferring = False

    def _fixed(self, lengths: Sequence[Any]) -> tuple[int, ...]:
        tape = Tape([self.read(n) if hasattr(n, "owner") else n for n in lengths])
        zeros = {leaf.index: np.zeros(leaf.shape, int) for leaf in tape.leaves}
        marks = {index: np.zeros((1,) * (x.ndim + 1), np.int32) for index, x in zeros.items()}
        if any(part is not None for part in tape.trace(zeros, marks)[1]):
            raise IntractableError("its shape depends on the value of another variable")
        return tuple(int(n) for length in tape.run(zeros, Run()) for n in np.ravel(length))
