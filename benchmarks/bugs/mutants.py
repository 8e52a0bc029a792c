"""Every way in which the benchmark breaks a right model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bugs.specs import REWRITES, Node, Spec

_SLIPS = {
    "exchanged": "swapped arguments",
    "1 - p": "swapped outcome",
    "inverted": "rate for scale",
    "precision for sigma": "precision or variance for sigma",
    "squared": "precision or variance for sigma",
}


def mutants(spec: Spec) -> Iterator[tuple[str, str, Spec]]:
    """Yield (kind of mistake, where it is, broken model). Some will be invalid or harmless."""
    for name, value in spec.constants.items():
        for kind, changed in _constants(name, np.array(value)):
            plain = changed if changed.ndim else float(changed)
            yield kind, name, replace(spec, constants={**spec.constants, name: plain})
    for node in spec.nodes:
        for rewrite, kind in _SLIPS.items():
            families, change = REWRITES[rewrite]
            if node.family in families:
                where = f"{node.name}, {rewrite}"
                yield kind, where, spec.with_node(node.name, node.rewritten(change))
    for node in spec.observed:
        for kind, where, broken in _observations(spec, node):
            yield kind, f"{node.name}, {where}", broken


def _constants(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    def normalised(array: Any) -> Any:
        return array / array.sum(-1, keepdims=True) if name.endswith("shares") else array

    for factor, size in ((1.01, "1%"), (1.1, "10%"), (2.0, "2x")):
        changed = value.copy()
        changed.flat[0] *= factor
        yield f"constant off by {size}", normalised(changed)
    if value.ndim and name != "x":
        yield "swapped states", value[::-1].copy()
    if value.ndim == 2:
        yield "transposed table or observation", normalised(value.T.copy())
    if name == "shares" and len(value) > 2:
        yield "forgotten hypothesis", normalised(np.r_[value[:-1], 0.0])


def _observations(spec: Spec, node: Node) -> Iterator[tuple[str, str, Spec]]:
    again = replace(node, name=f"{node.name}_again")
    yield "duplicated observation", "whole", spec.with_node(node.name, node, again)
    yield "dropped observation", "whole", spec.with_node(node.name)
    if np.ndim(node.data) == 0:
        return
    rows = np.arange(len(node.data))
    for kind, where, kept in (
        ("duplicated observation", "one row", np.r_[rows, 0]),
        ("duplicated observation", "every row", np.r_[rows, rows]),
        ("dropped observation", "one row", rows[:-1]),
    ):
        broken = spec.with_node(node.name, replace(node, data=node.data[kept]))
        if "x" in spec.constants:
            broken = replace(broken, constants={**spec.constants, "x": spec.constants["x"][kept]})
        yield kind, where, broken
    for where, data in (("reversed", node.data[::-1].copy()), ("column", node.data[:, None])):
        broken = spec.with_node(node.name, replace(node, data=data))
        yield "transposed table or observation", where, broken
