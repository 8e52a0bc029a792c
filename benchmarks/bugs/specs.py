"""A model as plain data, which PyMC and the oracle each read in their own way."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt


@dataclass(frozen=True)
class Node:
    """A scalar latent, or an observed variable. `family` is the name of a PyMC distribution.

    `parameters` reads constants and earlier latents from a namespace, which also has
    `at(table, *indices)` and `exp`. `power` multiplies the elementwise logp, in the oracle only.
    """

    name: str
    family: str
    parameters: Callable[[Any], tuple[Any, ...]]
    data: Any = None
    power: Any = 1.0

    def rewritten(self, rewrite: Callable[..., tuple[Any, ...]]) -> "Node":
        return replace(self, parameters=lambda v: rewrite(*self.parameters(v)))


@dataclass(frozen=True)
class Spec:
    """A model whose first node is the quantity asked about.

    `answer` is its closed-form posterior, if it is continuous.
    """

    name: str
    constants: Mapping[str, Any]
    nodes: tuple[Node, ...]
    answer: Any = None

    @property
    def target(self) -> str:
        return self.nodes[0].name

    @property
    def observed(self) -> list[Node]:
        return [node for node in self.nodes if node.data is not None]

    def node(self, name: str) -> Node:
        return next(node for node in self.nodes if node.name == name)

    def with_node(self, name: str, *new: Node) -> "Spec":
        """Replace a node by any number of others."""
        parts = (new if node.name == name else (node,) for node in self.nodes)
        return replace(self, nodes=tuple(node for part in parts for node in part))


def _last(change: Callable[[Any], Any]) -> Callable[..., tuple[Any, ...]]:
    return lambda *parameters: (*parameters[:-1], change(parameters[-1]))


SIGMAS = ("Normal", "LogNormal")
REWRITES = {
    "exchanged": (("Beta", "Gamma", "InverseGamma", *SIGMAS), lambda a, b: (b, a)),
    "1 - p": (("Bernoulli", "Binomial"), _last(lambda p: 1 - p)),
    "inverted": (("Gamma", "InverseGamma", "Exponential"), _last(lambda rate: 1.0 / rate)),
    "precision for sigma": (SIGMAS, _last(lambda sigma: sigma**-2.0)),
    "squared": (SIGMAS, _last(lambda sigma: sigma**2.0)),
    "read as a precision": (SIGMAS, _last(lambda sigma: sigma**-0.5)),
    "read as a variance": (SIGMAS, _last(lambda sigma: sigma**0.5)),
}
"""Ways to misread parameters, with the families that each applies to."""


def to_pymc(spec: Spec, *, transformed: bool = True) -> pm.Model:
    """Write the model in plain PyMC."""
    space = SimpleNamespace(
        at=lambda table, *index: pt.as_tensor(np.asarray(table))[index], exp=pt.exp
    )
    vars(space).update(spec.constants)
    with pm.Model() as model:
        for node in spec.nodes:
            family, parameters = getattr(pm, node.family), node.parameters(space)
            if np.ndim(node.data) == 2:
                # PyMC rejects a column of data against a row of means, but not in a Potential.
                pm.Potential(node.name, pm.logp(family.dist(*parameters), node.data))
            elif node.data is not None:
                family(node.name, *parameters, observed=node.data)
            else:
                options = {} if transformed else {"default_transform": None}
                setattr(space, node.name, family(node.name, *parameters, **options))
    return model
