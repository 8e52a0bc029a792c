"""A list of steps that computes some tensors from a model's free variables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import count
from typing import Any

import numpy as np

from bayes_ppl.adapter.graph.dependence import Ragged, Reads, everything, union
from bayes_ppl.adapter.graph.general import pointwise
from bayes_ppl.adapter.graph.rule import Fault, Rule

Inputs = Mapping[int, Any] | Sequence[Any]
_serial = count()


class Node:
    """A tensor that depends on the inputs: one of them (`rule` is None) or an op's result.

    Anything else that stands as an argument or an output is a constant.
    """

    __slots__ = ("args", "index", "rule", "serial", "shape")

    def __init__(
        self, rule: Rule | None, args: Sequence[Any], shape: tuple[Any, ...], index: int = -1
    ) -> None:
        self.rule = rule
        self.args = args
        self.shape = shape  # as far as it is known: a length may be None
        self.index = index
        self.serial = next(_serial)


@dataclass(slots=True)
class Run:
    """What happened during a run, besides its results."""

    undefined: set[Node] = field(default_factory=set)  # ops that would have crashed somewhere
    coupled: bool = False  # a check failed, and made a whole tensor -inf
    uneven: bool = False  # an output's shape varied over the batch, so it was summed
    bends: list[Any] | None = None  # if a list: gets every batched `Rule.bend`, flattened
    products: bool = True  # whether it gets the factors of a product of latents too

    def bend_columns(self, points: int, most: int) -> Any:
        """The bends as (points, C), where points are the last batch axis.

        Of a tensor with over `most` elements, a fixed sample is taken.
        """
        columns = [np.zeros((points, 0))]
        for bend in self.bends or ():
            flat = np.moveaxis(bend, -2, 0).reshape(bend.shape[-2], -1)
            flat = flat if flat.shape[1] <= most else flat[:, _sample(flat.shape[1], most)]
            columns.append(np.broadcast_to(flat, (points, flat.shape[1])))
        return np.hstack(columns)


@lru_cache(64)
def _sample(count: int, most: int) -> Any:
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


class Tape:
    """The steps that lead to `outputs`, in order."""

    def __init__(self, outputs: Sequence[Any]) -> None:
        self.outputs = outputs
        nodes: set[Node] = set()
        pending = list(outputs)
        while pending:
            item = pending.pop()
            if type(item) is Node and item not in nodes:
                nodes.add(item)
                pending += item.args
        ordered = sorted(nodes, key=lambda node: node.serial)
        self.leaves = [node for node in ordered if node.rule is None]
        self.steps = [(node, node.rule) for node in ordered if node.rule is not None]

    @cached_property
    def _last_uses(self) -> dict[Node, Node]:
        uses = {arg: node for node, _ in self.steps for arg in node.args if type(arg) is Node}
        return {arg: node for arg, node in uses.items() if not any(arg is o for o in self.outputs)}

    def run(self, inputs: Inputs, events: Run) -> list[Any]:
        """The outputs. An output whose shape varies over the batch is summed."""
        try:
            return self._forward(inputs, events)
        except Ragged:
            events.coupled = True

            def one(*values: Any) -> list[Any]:
                point = {leaf.index: v for leaf, v in zip(self.leaves, values, strict=True)}
                return self._forward(point, events)

            def overall(output: Any) -> Any:
                events.uneven = True
                return (np.all if output.dtype == bool else np.sum)(output, keepdims=True)

            values = [inputs[leaf.index] for leaf in self.leaves]
            return pointwise(one, values, [len(leaf.shape) for leaf in self.leaves], overall)

    def _forward(
        self, inputs: Inputs, events: Run, keep: dict[Node, Any] | None = None
    ) -> list[Any]:
        values = {} if keep is None else keep
        for leaf in self.leaves:
            values[leaf] = inputs[leaf.index]
        # Dropping each array after its last use lets the next one take its place in the cache.
        last = self._last_uses if keep is None and len(self.steps) > 4 else None
        for node, rule in self.steps:
            args = [values[arg] if type(arg) is Node else arg for arg in node.args]
            try:
                values[node] = rule.run(*args)
            except Fault as fault:
                values[node] = fault.result
                if fault.sound is None:
                    events.coupled = True
                else:
                    events.undefined.add(node)
            if events.bends is not None:
                product = (
                    events.products and rule.product and [*map(type, node.args)].count(Node) > 1
                )
                for bend in rule.bend(*args) if rule.bend else args if product else ():
                    if batch := bend.shape[: bend.ndim - len(node.shape)]:
                        events.bends.append(np.asarray(bend).reshape(*batch, -1))
            if last:
                for arg in node.args:
                    if type(arg) is Node and last.get(arg) is node:
                        values.pop(arg, None)
        return [values[out] if type(out) is Node else out for out in self.outputs]

    def trace(
        self, examples: Inputs, reads: Mapping[int, Reads] | Sequence[Reads]
    ) -> tuple[list[Any], list[Reads], int]:
        """Follow one unbatched point: the outputs, what they read, and the largest size met."""
        values: dict[Node, Any] = {}
        outputs = self._forward(examples, Run(), values)
        flows = {leaf: reads[leaf.index] for leaf in self.leaves}
        try:
            for node, rule in self.steps:
                parts = [flows[arg] if type(arg) is Node else None for arg in node.args]
                args = [values[arg] if type(arg) is Node else arg for arg in node.args]
                latent = any(part is not None for part in parts)
                flows[node] = rule.flow(args, parts) if latent else None
            found = [flows[out] if type(out) is Node else None for out in self.outputs]
        except Ragged:
            roots = [flows[leaf] for leaf in self.leaves]
            found = [everything(roots, np.ndim(output)) for output in outputs]
        return outputs, found, max((getattr(v, "size", 1) for v in values.values()), default=1)


def soundness(node: Node) -> Node:
    """A boolean tensor: where the op at `node` is defined."""
    assert node.rule is not None
    attempt = node.rule.run
    ndim = max(len(getattr(arg, "shape", ())) for arg in node.args[1:])

    def run(*args: Any) -> Any:
        sound = np.True_
        try:
            attempt(*args)
        except Fault as fault:
            sound = fault.sound
        return sound & np.ones((1,) * ndim, bool)

    def flow(_values: Sequence[Any], reads: Sequence[Reads]) -> Reads:
        parts = [part for part in reads[1:] if part is not None]
        return union(np.expand_dims(p, tuple(range(1, ndim + 2 - p.ndim))) for p in parts)

    return Node(Rule(run, flow), node.args, (None,) * ndim)
