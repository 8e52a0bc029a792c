"""Whether a model can reach states at which it is undefined, or its parameters are invalid."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayes_ppl.adapter.factoring.factors import Factor, Tabulator
from bayes_ppl.errors import IntractableError

Invalid = tuple[str, str, dict[str, int]]
Joint = Callable[[Sequence[int]], Any]


def _reached(
    tabulator: Tabulator, joint: Joint, scope: Sequence[int], where: Any, floor: float
) -> dict[str, int] | None:
    """The likeliest of some states, if together they have more probability than `floor`."""
    mass = np.where(where, joint(scope), 0.0)
    if mass.sum() <= floor:
        return None
    program, index = tabulator.program, np.unravel_index(mass.argmax(), mass.shape)
    return {
        program.element_names[element]: int(tabulator.states[program.owner(element)][at])
        for element, at in zip(scope, index, strict=True)
    }


def require_defined(
    tabulator: Tabulator, factors: Sequence[Factor], joint: Joint, floor: float
) -> None:
    """Refuse a model whose logp is NaN, or crashes, at a state that it can reach."""
    for factor in factors:
        if factor.undefined is not None:
            state = _reached(tabulator, joint, factor.scope, factor.undefined, floor)
            if state is not None:
                place = ", ".join(f"{name} = {value}" for name, value in state.items())
                raise IntractableError(
                    f"The log density of `{factor.term.name}` is undefined"
                    f"{f' at {place}, which the model can reach' if place else ''}: it is NaN "
                    "or +inf, or an index is out of range. Check its parameters and data."
                )


def invalid_states(
    tabulator: Tabulator, guards: Sequence[Factor], unguarded: Joint
) -> list[Invalid]:
    """For each failed check, a state that the model would reach but for the checks."""
    found: dict[tuple[str, str], Invalid] = {}
    for factor in guards:
        key = (factor.term.name, str(factor.guard))
        if key not in found:
            state = _reached(tabulator, unguarded, factor.scope, factor.table < 0, 0.0)
            if state is not None:
                found[key] = (*key, state)
    return list(found.values())
