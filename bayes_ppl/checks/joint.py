"""Joint events: a sampler can get every marginal right and the dependence wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayes_ppl.answers.targets import StateTarget, Target
from bayes_ppl.checks.exact_draws import ExactDraws
from bayes_ppl.checks.subjects import Arrays, Subject
from bayes_ppl.errors import IntractableError
from bayes_ppl.stats.dependence import Parities, middle
from bayes_ppl.stats.events import Event, Quantity, state_quantity

if TYPE_CHECKING:
    from bayes_ppl.inference.posterior import Posterior

WHOLE_TABLE = 256
"""Up to this many joint states, one table covers all the discrete variables."""

MAX_STATES = 4096
MAX_TABLES = 200
MAX_SCREENED = 400
"""Parities are screened among this many elements."""

_SUSPECTS = 4  # the screened parities that go on to be judged


@dataclass(frozen=True)
class Joint:
    """Draws of several elements at once, coded as one quantity."""

    name: str
    variable: str
    quantity: Quantity
    impossible: str = ""


class Dependence:
    """The joint events for the free variables among `subjects`. `notes` say what is left out."""

    def __init__(self, exact: ExactDraws, subjects: Sequence[Subject]) -> None:
        self._exact, posterior = exact, exact.posterior
        self.notes: list[str] = []
        free = set(posterior.free)
        targets = [each.reference for each in subjects if each.reference.variable in free]
        varying = [t for t in targets if not isinstance(t, StateTarget) or _size([t]) > 1]
        discrete = {t.name: t for t in targets if isinstance(t, StateTarget)}
        self._tables: list[_JointTable] = []
        self._parities: Parities | None = None
        if len(varying) < 2:
            return
        loose = [t for t in varying if isinstance(t, StateTarget)]
        coupled = [[n for n in names if n in discrete] for names in posterior.coupled]
        groups = [[discrete[name] for name in names] for names in coupled if len(names) > 1]
        whole = 1 < len(loose) <= 8 and _size(loose) <= WHOLE_TABLE
        self._tabulate(posterior, [loose] if whole else groups)
        if not (whole and self._tables and len(loose) == len(varying) <= 3):
            self._screen(varying, coupled)

    def _tabulate(self, posterior: "Posterior", groups: list[list[StateTarget]]) -> None:
        small = [group for group in groups if _size(group) <= MAX_STATES]
        for group in small[:: -(-len(small) // MAX_TABLES) or 1]:
            try:
                self._tables.append(_JointTable(group, posterior.joint(*(t.name for t in group))))
            except IntractableError:
                continue  # counted in the note below
        if len(self._tables) < len(groups):
            self.notes.append(
                f"Joint tables were compared for {len(self._tables):,} of the {len(groups):,} "
                "groups of variables that share a term of the model."
            )

    def _screen(self, varying: list[Target], coupled: list[list[str]]) -> None:
        self._screened = _some_of_each(varying)
        try:
            batches = self._exact.batches()
            first = next(batches)
            self._cuts = [middle(t.take(first[t.variable])) for t in self._screened]
            reference = np.concatenate([self._low(each) for each in chain([first], batches)])
        except IntractableError as error:
            self.notes.append(f"Dependence between pairs and triples was not screened: {error}")
            return
        places = {target.name: at for at, target in enumerate(self._screened)}
        linked = [tuple(sorted(places[n] for n in names if n in places)) for names in coupled]
        self._parities = Parities(reference, linked)
        if len(self._screened) < len(varying):
            self.notes.append(
                f"Dependence was screened among {len(self._screened):,} of the "
                f"{len(varying):,} elements."
            )

    def _low(self, arrays: Arrays) -> NDArray[np.bool_]:
        """Whether each screened element is at or below its cut, along a last axis."""
        cuts = zip(self._screened, self._cuts, strict=True)
        return np.stack([t.take(arrays[t.variable]) <= cut for t, cut in cuts], axis=-1)

    def _summed_parity(self, group: list[int]) -> float | None:
        """The exact probability of odd parity, for a few discrete elements."""
        members = [t for at in group if isinstance(t := self._screened[at], StateTarget)]
        if len(members) < len(group) or _size(members) > MAX_STATES:
            return None
        try:
            table: Mapping[Any, Any] = self._exact.posterior.joint(*(t.name for t in members))
        except IntractableError:
            return None
        cuts = np.array(self._cuts)[group]
        return float(sum(p for cell, p in table.items() if np.sum(cell <= cuts) % 2))

    def joints(self, arrays: Arrays) -> list[Joint]:
        """Set the draws against every joint table, and against the parities that look worst."""
        joints = [table.joint(arrays) for table in self._tables]
        if self._parities is None:
            return joints
        low = self._low(arrays)
        for at in self._parities.most_different(low.reshape(-1, low.shape[-1]), _SUSPECTS):
            group = list(self._parities.groups[at])
            odd = np.logical_xor.reduce(low[..., group], axis=-1)
            sides = [f"{self._screened[i].name} ≤ {self._cuts[i]:.4g}" for i in group]
            label = f"{'just one' if len(group) == 2 else 'an odd number'} of {_some(sides)}"
            event = Event(label, self._parities.shares[at], np.asarray, noise=self._exact.noise)
            if (summed := self._summed_parity(group)) is not None:
                event = Event(label, summed, np.asarray)
            name = _some([self._screened[i].name for i in group])
            quantity = Quantity(odd, [event], np.empty(0), joint=True)
            joints.append(Joint(name, self._screened[group[0]].variable, quantity))
        return joints


class _JointTable:
    """The exact joint distribution of a few discrete elements, with its states numbered."""

    def __init__(self, group: Sequence[StateTarget], table: Mapping[Any, Any]) -> None:
        self._group = group
        self._states = [np.array(_possible(target)) for target in group]
        self._shape = tuple(map(len, self._states))
        cells = np.array([cell for cell, p in table.items() if p > 0])
        codes = self._code(list(cells.T))
        p = np.array([p for p in table.values() if p > 0])
        self._probabilities = dict(zip(codes.tolist(), p.tolist(), strict=True))
        # Lost dependence may move each of many cells too little to see, but all these one way.
        apart = [
            prod(t.probabilities.get(v, 0) for t, v in zip(group, cell, strict=True))
            for cell in cells.tolist()
        ]
        favoured = p > np.array(apart, dtype=float) * (1 + 1e-6)
        holds = partial(np.isin, test_elements=codes[favoured])
        event = Event("combinations likelier than by chance", p[favoured].sum(), holds)
        self._favoured = [event] if favoured.sum() > 1 else []

    def _code(self, columns: Sequence[NDArray[np.generic]]) -> NDArray[np.intp]:
        # A value outside its own marginal's support is reported there.
        places = [np.searchsorted(s, x) for s, x in zip(self._states, columns, strict=True)]
        return np.asarray(np.ravel_multi_index(places, self._shape, mode="clip"))

    def _label(self, code: float) -> str:
        places = zip(
            self._group, self._states, np.unravel_index(int(code), self._shape), strict=True
        )
        return ", ".join(target.label(states[at].item()) for target, states, at in places)

    def joint(self, arrays: Arrays) -> Joint:
        codes = self._code([target.take(arrays[target.variable]) for target in self._group])
        codes = codes.astype(np.int16)
        quantity = state_quantity(codes, self._probabilities, self._label, ordered=False)
        quantity = replace(quantity, events=[*quantity.events, *self._favoured], joint=True)
        impossible = self._label(quantity.impossible[0]) if quantity.impossible.size else ""
        name = ", ".join(target.name for target in self._group)
        return Joint(name, self._group[0].variable, quantity, impossible)


def _possible(target: StateTarget) -> list[float]:
    return sorted(state for state, p in target.probabilities.items() if p > 0)


def _size(group: Sequence[StateTarget]) -> int:
    return prod(len(_possible(target)) for target in group)


def _some_of_each(targets: Sequence[Target]) -> list[Target]:
    """At most `MAX_SCREENED` elements, so chosen that a long vector crowds out no scalar."""
    ranked = sorted(range(len(targets)), key=lambda at: sum(targets[at].index))
    return [targets[at] for at in sorted(ranked[:MAX_SCREENED])]


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
