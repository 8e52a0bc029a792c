"""Cut a model with continuous variables into independent blocks that can be integrated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from math import prod

from bayes_ppl.adapter.factoring.charts import Chart
from bayes_ppl.adapter.factoring.layout import Scope
from bayes_ppl.adapter.factoring.limits import Limits
from bayes_ppl.engine.ordering import Graph, components, neighbours
from bayes_ppl.errors import IntractableError

MOST_COUPLED = 3
MOST_SHARED = 2
_MOST_HUB_STATES = 256


@dataclass
class Block:
    """Latent elements that are independent of all others.

    Given the `shared` continuous elements and the discrete `hubs`, the `groups` are independent
    of each other, and each has at most one continuous coordinate.
    """

    shared: list[int] = field(default_factory=list)
    hubs: list[int] = field(default_factory=list)
    groups: list[list[int]] = field(default_factory=list)

    @property
    def elements(self) -> list[int]:
        return [*self.shared, *self.hubs, *(e for group in self.groups for e in group)]


def find_blocks(
    scopes: Sequence[Scope], charts: Mapping[int, Chart], sizes: Sequence[int], limits: Limits
) -> list[Block]:
    """The blocks. The first has nothing shared: it has all parts of one coordinate or none."""
    rows: dict[int, Scope] = {}
    coordinates = set()
    for each in charts.values():
        offset = each.variable.offset
        for position in range(each.variable.size):
            rows[offset + position] = tuple(offset + other for other in each.row(position))
            if each.has_coordinate(position):
                coordinates.add(offset + position)

    def refuse(elements: Sequence[int]) -> IntractableError:
        coupled = [element for element in elements if element in rows]
        return IntractableError(
            f"The posterior ties together {len(coordinates.intersection(coupled)):,} continuous "
            f"parameters: {limits.names(coupled)}. `exact` integrates over up to {MOST_COUPLED}, "
            f"or over any number that are independent given {MOST_SHARED} of them."
        )

    for scope in scopes:
        if len(coordinates.intersection(scope)) > MOST_COUPLED:
            raise refuse(scope)
    graph = neighbours([*scopes, *set(rows.values()), *((e,) for e in range(len(sizes)))])
    blocks = [Block()]
    for part in components(graph):
        count = len(coordinates.intersection(part))
        own = {element: graph[element] for element in part}
        if count <= 1:
            blocks[0].groups.append(part)
        elif count <= MOST_COUPLED:
            shared = [element for element in part if element in rows]
            blocks.append(Block(shared, [], components(own, shared)))
        elif block := _hierarchy(own, rows, coordinates, sizes):
            blocks.append(block)
        else:
            raise refuse(part)
    return blocks


def _hierarchy(
    graph: Graph, rows: Mapping[int, Scope], coordinates: set[int], sizes: Sequence[int]
) -> Block | None:
    """The cheapest choice of well-connected elements that leaves groups of one coordinate."""
    ranked = sorted(graph, key=lambda element: -len(graph[element]))
    smooth = list(dict.fromkeys(rows[element] for element in ranked if element in rows))[:6]
    discrete = [element for element in ranked if element not in rows][:3]
    choices = [
        Block(sorted(e for row in chosen for e in row), sorted(hubs))
        for count in range(MOST_SHARED + 1)
        for hub_count in range(len(discrete) + 1)
        for chosen in combinations(smooth, count)
        for hubs in combinations(discrete, hub_count)
    ]
    for block in choices:
        states = prod(sizes[element] for element in block.hubs)
        if (
            len(coordinates.intersection(block.shared)) <= MOST_SHARED
            and states <= _MOST_HUB_STATES
        ):
            block.groups = components(graph, block.shared + block.hubs)
            if all(len(coordinates.intersection(group)) <= 1 for group in block.groups):
                return block
    return None
