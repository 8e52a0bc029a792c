"""The posterior of a function of continuous latents, or of a hierarchy's group."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, cached_property
from itertools import islice, product
from typing import Any

import numpy as np
from scipy.optimize import brentq

from bayes_ppl.adapter.factoring import layout as layouts
from bayes_ppl.adapter.factoring.charts import Chart
from bayes_ppl.adapter.factoring.factors import Tabulator
from bayes_ppl.adapter.factoring.tables import CHUNK
from bayes_ppl.adapter.graph.tape import Run
from bayes_ppl.adapter.program import Term
from bayes_ppl.engine.quadrature.axis import LOG_WALL, Axis
from bayes_ppl.engine.quadrature.marginals import DEEPER, Marginal, moments
from bayes_ppl.engine.quadrature.mixture import Mixture
from bayes_ppl.engine.quadrature.scan import INNER, OUTER
from bayes_ppl.engine.quadrature.series import Series, fit_series
from bayes_ppl.errors import IntractableError
from bayes_ppl.inference.clouds import Bends, Cloud, Query

# What two rules must agree to for a moment, in standard deviations.
_CLOSE_MOMENT = 2e-7
_PROBES = np.array([1e-4, 0.003, 0.04, 0.2, 0.4, 0.49, 0.53, 0.65, 0.85, 0.97, 0.998, 1 - 1e-4])


def probability_gap(a: Any, b: Any) -> float:
    """How far apart two estimates of probabilities are: up to 1 is close enough."""
    return float(np.max(np.abs(a - b) / (1e-7 * np.sqrt(np.maximum(b, 1e-4)))))


class Function:
    """A scalar expression of the model, evaluated at coordinates and all its discrete states."""

    def __init__(self, term: Term, charts: Mapping[int, Chart], tabulator: Tabulator) -> None:
        self._term = term
        self._charts = charts
        self._tabulator = tabulator
        program = tabulator.program
        self._positions: dict[int, list[int]] = {index: [] for index in term.parents}
        self.discrete: list[int] = []
        self.coordinates: list[int] = []
        for element in layouts.traced(term).scopes[0]:
            index = program.owner(element)
            offset, chart = program.variables[index].offset, charts.get(index)
            self._positions[index].append(element - offset)
            if chart is None:
                self.discrete.append(element)
                continue
            row = (
                [element - offset]
                if chart.stands_alone(element - offset)
                else chart.row(element - offset)
            )
            self.coordinates += [offset + at for at in row if chart.has_coordinate(at)]
        self.coordinates = sorted(set(self.coordinates))
        self._ends = {}
        for element in self.coordinates:
            chart = charts[program.owner(element)]
            axis = chart.axis_of(element - chart.variable.offset)
            ends = [
                u for u, end in ((-LOG_WALL, axis.low), (LOG_WALL, axis.high)) if np.isfinite(end)
            ]
            self._ends[element] = ends or [np.nan]

    def _inputs(self, coordinates: Mapping[int, Any], count: int) -> dict[int, Any]:
        sizes, states = self._tabulator.sizes, self._tabulator.states
        grid = dict(
            zip(self.discrete, np.ix_(*(range(sizes[e]) for e in self.discrete), [0]), strict=False)
        )
        inputs = {}
        for index, positions in self._positions.items():
            variable, chart = self._term.variables[index], self._charts.get(index)
            elements = [variable.offset + at for at in positions]
            if chart is None:
                columns = [states[index][grid[e]] for e in elements]
            elif chart.tie:
                u = np.zeros((count, variable.size))
                for element in set(self.coordinates) & set(
                    range(variable.offset, variable.offset + variable.size)
                ):
                    u[:, element - variable.offset] = coordinates.get(element, np.nan)
                inputs[index] = chart.values(u.reshape(count, *variable.shape))
                continue
            else:
                unset = np.full(count, np.nan)
                columns = [
                    chart.axis_of(e - variable.offset).value(coordinates.get(e, unset))
                    for e in elements
                ]
            # Elements that are not read may be anything: repeating the first one costs nothing.
            columns = list(np.broadcast_arrays(*columns)) or [np.zeros(1, float if chart else int)]
            values = np.broadcast_to(columns[0][..., None], (*columns[0].shape, variable.size))
            if len(columns) > 1:
                values = values.copy()
                values[..., positions] = np.stack(columns, axis=-1)
            inputs[index] = values.reshape(*columns[0].shape, *variable.shape)
        return inputs

    def run(
        self, coordinates: Mapping[int, Any], count: int, watch: bool = False
    ) -> tuple[Any, Any]:
        """The values as (*states, N), and if `watch` their bends as (N, C)."""
        shape = [self._tabulator.sizes[element] for element in self.discrete]
        step = max(8 * CHUNK // int(np.prod(shape) * self._term.trace.peak), 256)
        values, bends = [], []
        for at in range(0, count, step):
            size, events = min(step, count - at), Run(bends=[] if watch else None)
            part = {e: coordinates[e][at : at + step] for e in self.coordinates if e in coordinates}
            found = self._term.run(self._inputs(part, size), events)[0]
            if events.undefined and not watch:
                raise IntractableError(f"`{self._term.name}` indexes out of range for some values.")
            values.append(np.broadcast_to(found, (*shape, size)))
            flat = [np.moveaxis(b, -2, 0).reshape(b.shape[-2], -1) for b in events.bends or ()]
            bends.append(
                np.hstack(
                    [np.zeros((size, 0)), *(np.broadcast_to(b, (size, b.shape[1])) for b in flat)]
                )
            )
        return np.concatenate(values, axis=-1), np.vstack(bends)

    def bends(self, level: float | None = None) -> Bends | None:
        """Where the function bends or, given a level, also crosses it. None if nowhere."""

        def bends(coordinates: dict[int, Any]) -> Any:
            count = len(next(iter(coordinates.values())))
            # Where a crossing leaves a later coordinate's range, the average over that one kinks.
            later = {e: ends for e, ends in self._ends.items() if e not in coordinates}
            parts = []
            for corner in product(*later.values()):
                at = {e: np.full(count, u) for e, u in zip(later, corner, strict=True)}
                values, found = self.run({**coordinates, **at}, count, watch=True)
                parts += [found] if level is None else [found, values.reshape(-1, count).T - level]
            return np.hstack(parts)

        return bends if level is not None or self.run({}, 2, watch=True)[1].size else None


def outcomes(query: Query, function: Function, cloud: Cloud) -> tuple[Any, Any]:
    """A function's values over a rule, and their weights, flat."""
    values = function.run(cloud.coordinates, len(cloud.weights))[0]
    values, weights = values.ravel(), np.broadcast_to(query.masses(cloud), values.shape).ravel()
    defined = np.isfinite(values)
    if defined.all():
        return values, weights
    if weights[~defined].sum() > 1e-9:
        raise IntractableError(f"`{query.what}` is NaN or infinite where the posterior has mass.")
    return values[defined], weights[defined]


class Derived(Marginal):
    """A function's distribution: from a cosine series if it is smooth, else a point at a time."""

    def __init__(
        self, query: Query, function: Function, memory: dict[str, int], own: Axis | None = None
    ) -> None:
        """A variable's elements share `memory`. A group's variable has its `own` axis."""
        super().__init__(query.what, 5 * query.error + 2 * _CLOSE_MOMENT)
        self._query = query
        self._function = function
        self._memory = memory
        self._own = own
        self._floors: list[float | None] = [
            None,
            *DEEPER[: max(3 - query.dimensions, 0)],
        ]
        self._found = (np.nan, np.nan)

    def support(self) -> tuple[float, float]:
        axis = self._own or Axis()
        return float(axis.low), float(axis.high)

    def _settled(
        self,
        measure: Callable[[Any, Any], Any],
        gap: Callable[[Any, Any], float],
        level: float | None = None,
        floor: float | None = None,
    ) -> Any:
        query, function = self._query, self._function
        return query.settled(
            lambda cloud: measure(*outcomes(query, function, cloud)),
            gap,
            function.bends(level),
            floor,
        )

    def _moments(self, order: int) -> tuple[float, float]:
        while self._floors and np.isnan(self._found[order - 1]):
            self._query.renew()
            floor = self._floors[0]
            cut = floor or (OUTER if self._query.dimensions == 1 else INNER).floor

            def measure(values: Any, weights: Any, cut: float = cut) -> Any:
                mean, sd = moments(values, weights, cut)
                return np.array([mean, sd, weights @ np.abs(values - mean)])

            def gap(a: Any, b: Any) -> float:
                allowed = _CLOSE_MOMENT * b[2] + 200 * np.spacing(abs(b[0]))
                alike = (np.isnan(a) == np.isnan(b)).all()
                return np.nan_to_num(np.abs(a - b)[:2] / allowed).max() if alike else np.inf

            self._found = tuple(self._settled(measure, gap, floor=floor)[:2].tolist())
            self._floors.pop(0)
        return self._found

    @cached_property
    def _series(self) -> Series | Mixture | None:
        """The whole distribution at once, by whichever way is likely to be quickest."""
        ways = [self._cosines] if self._own is None else [self._cosines, self._mixture]
        for way in ways if self._query.dimensions > 2 else reversed(ways):
            self._query.renew()
            with suppress(IntractableError):
                if found := way():
                    return found
        return None

    def _cosines(self) -> Series | None:
        query, function = self._query, self._function
        # Discrete states could make a comb too fine for a series to notice.
        if function.discrete:
            return None
        for cloud in query.clouds(function.bends(), first=self._memory.get("count", 0)):
            if found := fit_series(*outcomes(query, function, cloud)):
                self._memory["count"] = cloud.count
                return found
        return None

    def _mixture(self) -> Mixture | None:
        last, probes = None, None
        for cloud in islice(self._query.clouds(short=True), 7 if self._query.dimensions < 3 else 3):
            assert cloud.lines is not None
            assert self._own is not None
            found = Mixture(cloud.lines, cloud.weights / cloud.weights.sum(), self._own)
            probes = found.ppf(_PROBES) if probes is None else probes
            below = found.cdf(probes)
            if (
                last is not None
                and probability_gap(*np.minimum([last, below], [1 - last, 1 - below])) < 0.1
            ):
                return found
            last = below
        return None

    def _below(self, x: float) -> float:
        if np.isinf(x):
            return float(x > 0)
        found: float = self._settled(
            lambda values, weights: weights[values <= x].sum() / weights.sum(),
            lambda a, b: probability_gap(min(a, 1 - a), min(b, 1 - b)),
            x,
        )
        return found

    @cached_property
    def _staircase(self) -> tuple[Any, Any]:
        """A rough distribution function, to start the search for a quantile from."""
        cloud = next(self._query.clouds(self._function.bends()), None)
        if cloud is None:
            raise self._query.refusal()
        values, weights = outcomes(self._query, self._function, cloud)
        values, which = np.unique(values, return_inverse=True)
        return values, np.bincount(which, weights).cumsum() / weights.sum()

    def _quantile(self, level: float) -> float:
        values, below = self._staircase
        at = min(int(np.searchsorted(below, level)), len(values) - 1)
        excess = cache(lambda x: self._below(x) - level)
        heavy = below[at] - (below[at - 1] if at else 0) > 1e-6
        if heavy and excess(values[at]) >= 0 > excess(np.nextafter(values[at], -np.inf)):
            return float(values[at])  # a point mass
        quartiles = np.ptp(values[np.searchsorted(below, [0.25, 0.75])]) or np.ptp(values)
        low = high = values[at]
        for step in (
            0.02 * quartiles + 0.02 * abs(low - values[np.searchsorted(below, 0.5)])
        ) * 4.0 ** np.arange(12):
            if excess(low) > 0:
                low, high = low - step, low
            elif excess(high) < 0:
                low, high = high, high + step
            else:
                return float(brentq(excess, low, high, xtol=1e-9 * quartiles + 1e-300))
        raise self._query.refusal()

    def _each(self, answer: Callable[[float], float], questions: Any) -> list[float]:
        found = []
        for question in questions:
            self._query.renew()
            found.append(answer(question))
        return found

    def _cdf(self, x: Any) -> Any:
        return self._series.cdf(x) if self._series else self._each(self._below, x)

    def _ppf(self, level: Any) -> Any:
        return self._series.ppf(level) if self._series else self._each(self._quantile, level)

    def _pdf(self, x: Any) -> Any:
        if self._series:
            return self._series.pdf(x)
        values, below = self._staircase
        step = 1e-3 * np.ptp(values[np.searchsorted(below, [0.05, 0.95])])
        if not step:
            raise IntractableError(f"`{self.name}` is all but constant, so it has no density.")
        return (np.array(self._cdf(x + step)) - self._cdf(x - step)) / (2 * step)
