"""Find where each line's mass is, and integrate it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize.elementwise import find_root

from bayes_ppl.engine.quadrature.axis import LOG_REACH, LOG_WALL
from bayes_ppl.engine.quadrature.bells import fit_bells
from bayes_ppl.engine.quadrature.panels import Array, Lines, between, stacked
from bayes_ppl.engine.quadrature.refine import Density, Goal, refine

# Given lines (P,) and points (P, n): (P, n, C) numbers that change sign where the model bends.
Bends = Callable[[Array, Array], Array]

INNER = Goal(tolerance=5e-9, floor=1e-10, power=1.0, panels=300)
OUTER = Goal(tolerance=4e-9, floor=1e-11, power=0.5, panels=4000)

_LONGEST_PATTERN = 60
_NEAR = np.sinh(np.linspace(-9.5, 9.5, 21))
_WIDE = np.sinh(np.linspace(-14, 14, 113))
_REAL_LADDER = np.concatenate([-np.logspace(-9, 15, 72), [0], np.logspace(-9, 15, 72)])
_LOG_LADDER = np.linspace(-LOG_REACH, LOG_REACH, len(_REAL_LADDER))


@dataclass
class Family:
    """Lines 0, 1, ... of one log density. Line i ends at +-`walls[i]`."""

    density: Density
    walls: Array
    bends: Bends | None = None
    pattern: "Pattern | None" = None

    def part(self, lines: Array) -> "Family":
        """These of the lines, numbered afresh."""
        bends, pattern = self.bends, self.pattern
        return Family(
            lambda line, x: self.density(lines[line], x),
            self.walls[lines],
            bends and (lambda line, x: bends(lines[line], x)),
            pattern and Pattern(pattern.cuts[lines % len(pattern.cuts)], False),
        )


class Pattern(NamedTuple):
    """What suited lines like these: cuts in widths from the peak, by `line % len(cuts)`, and
    whether all were normal curves."""

    cuts: Array
    normal: bool


class Seeds(NamedTuple):
    """Guesses at peaks: their line, place and width."""

    line: Array
    place: Array
    width: Array


def locate(family: Family, seeds: Seeds) -> tuple[Seeds, Array]:
    """Climb from each seed to about a peak, by parabolas through three points; give its height."""
    line, wall = seeds.line, family.walls[seeds.line]
    place, width = np.clip(seeds.place, -wall, wall), seeds.width.astype(float)
    best, height = place.copy(), np.full(len(line), -np.inf)
    at, push = np.arange(len(line)), np.zeros(len(line))
    for _ in range(30):
        if not len(at):
            break
        x = place[at]
        h = np.clip(width[at], 1e-14 * np.abs(x) + 1e-300, wall[at] / 20)
        left, middle, right = family.density(line[at], x[:, None] + h[:, None] * [-1, 0, 1])[0].T
        top = np.maximum(np.maximum(left, right), middle)
        side = np.where(middle >= top, 0, np.where(right > left, 1, -1))
        curve = 2 * middle - left - right
        concave = np.isfinite(curve) & (curve > 1e-13 * np.abs(middle))
        ratio = np.where(concave, curve**-0.5, np.inf)
        step = np.where(concave, (right - left) / (2 * curve), 2.0 * side)
        overshot = top < height[at] - 1
        walled = (side == 0) & ~np.isfinite(curve)
        finest = (h <= 2e-14 * np.abs(x)) & (ratio < 1) & (np.abs(step) < 2)
        done = ~overshot & (
            walled | finest | ((np.abs(step) < 1.5 * ratio) & (ratio > 0.3) & (ratio < 6))
        )
        # A parabola through an exponential wall is far too narrow, and its top far too near.
        push[at] = np.where(~done & ~overshot & (side * push[at] > 0), 2 * push[at], side / 2)
        step = np.clip(step * np.maximum(np.abs(push[at]), 1), -1e4, 1e4)
        grown = np.where(concave, np.minimum(ratio, 30), np.where(walled, 1, 3))
        grown = np.where(
            done | (side == 0),
            np.maximum(grown, 1e-4),
            np.maximum(grown, np.minimum(np.abs(step) / 2, 1)),
        )
        gap = x - best[at]
        place[at] = np.clip(
            np.where(overshot, best[at] + gap / 4, x + step * h), -wall[at], wall[at]
        )
        width[at] = np.where(overshot, np.minimum(h, np.abs(gap) / 4), h * grown)
        better = top > height[at]
        best[at[better]], height[at[better]] = (x + side * h)[better], top[better]
        at = at[~done]
    place[at] = best[at]
    return Seeds(line, place, np.maximum(width, 1e-14 * np.abs(place))), height


def roots(bends: Bends, line: Array, grid: Array) -> tuple[Array, Array]:
    """Where any bend changes sign between neighbours of a sorted grid (P, n): rows and places."""
    signs = np.clip(bends(line, grid), -1e300, 1e300)
    row, at, column = np.nonzero((signs[:, 1:] > 0) != (signs[:, :-1] > 0))
    known = ~np.isnan(signs[row, at, column] + signs[row, at + 1, column])
    row, at, column = row[known], at[known], column[known]
    low, high = grid[row, at], grid[row, at + 1]
    if not len(row):
        return row, low

    def bend(t: Array, which: Array) -> Array:
        x = low[which] * (1 - t) + high[which] * t
        found = bends(line[row[which]], x[:, None])[np.arange(len(which)), 0, column[which]]
        return np.clip(found, -1e300, 1e300)

    found = find_root(
        bend, (0.0, 1.0), args=(np.arange(len(row)),), tolerances={"xatol": 1e-14}, maxiter=60
    )
    t = np.nan_to_num(found.x, nan=0.5)
    return row, low * (1 - t) + high * t


def _survey(family: Family, seeds: Seeds, thorough: bool) -> tuple[Array, Array, Array]:
    """The density at points near and far, and at and between the model's bends, in order."""
    line, place, width = seeds
    wall = family.walls[line, None]
    grid = place[:, None] + width[:, None] * (_WIDE if thorough else _NEAR)
    if thorough:
        grid = np.hstack([grid, np.where(wall == LOG_WALL, _LOG_LADDER, _REAL_LADDER)])
    reach = np.where(wall == LOG_WALL, np.maximum(LOG_REACH, np.abs(place[:, None])), wall)
    grid = np.sort(np.clip(grid, -reach, reach), axis=1)
    lines, x, values = (
        [np.repeat(line, grid.shape[1])],
        [grid.ravel()],
        [family.density(line, grid)[0].ravel()],
    )
    if family.bends:
        row, marks = roots(family.bends, line, grid)
        gaps, low, high = between(row, marks)
        if len(row):
            lines.append(line[np.concatenate([row, gaps])])
            x.append(np.concatenate([marks, (low + high) / 2]))
            values.append(family.density(lines[-1], x[-1][:, None])[0].ravel())
    all_lines, all_x, all_values = map(np.concatenate, (lines, x, values))
    order = np.lexsort((all_x, all_lines))
    order = order[np.append(True, (np.diff(all_x[order]) != 0) | (np.diff(all_lines[order]) != 0))]
    return all_lines[order], all_x[order], all_values[order]


def _gaps(line: Array, x: Array) -> tuple[Array, Array]:
    """The distance from each point to the one before it and the one after; NaN at the ends."""
    gap = np.where(np.diff(line) == 0, np.diff(x), np.nan)
    return np.append(np.nan, gap), np.append(gap, np.nan)


def _summits(line: Array, x: Array, values: Array) -> Seeds:
    before, after = _gaps(line, x)
    rise = np.diff(values)
    summit = (np.isnan(before) | np.append(True, rise > 0)) & (
        np.isnan(after) | ~np.append(rise > 0, False)
    )
    # The last point of a survey is worth climbing from only if it is the best of its line.
    top = np.full(line.max() + 1, -np.inf)
    np.maximum.at(top, line, values)
    summit &= np.isfinite(values) & (~np.isnan(before + after) | (values == top[line]))
    return Seeds(line[summit], x[summit], np.fmin(before, after)[summit] / 2)


def _worthwhile(seeds: Seeds, height: Array, count: int, floor: float) -> Seeds:
    """The peaks that may hold mass, each once."""
    mass = height + np.log(seeds.width)
    top = np.full(count, -1e300)
    np.maximum.at(top, seeds.line, mass)
    at = np.flatnonzero(mass > top[seeds.line] + np.log(floor) - 10)
    at = at[np.lexsort((seeds.place[at], seeds.line[at]))]
    line, place, width = (field[at] for field in seeds)
    small, large = np.minimum(width[1:], width[:-1]), np.maximum(width[1:], width[:-1])
    same = (np.diff(line) == 0) & (np.diff(place) < 2 * small) & (large < 4 * small)
    keep = np.append(True, ~same)[: len(at)]
    return Seeds(line[keep], place[keep], width[keep])


def integrate(
    family: Family,
    seeds: Seeds,
    goal: Goal,
    *,
    thorough: bool = False,
    pins: Array = (),
    height: Array = None,
) -> tuple[Lines, Array]:
    """Integrate every line, from at least one seed each. Every line is also cut at `pins`.

    Seeds that come with their `height` have been located already.
    A `thorough` search surveys each whole line first, and makes a cut of any point that the
    result then fails to explain. Those points are returned too.
    """
    count = len(family.walls)
    found, height = locate(family, seeds) if height is None else (seeds, height)
    order = np.lexsort((height, found.line))
    best = order[np.append(np.diff(found.line[order]) != 0, True)]
    best = best if thorough else best[height[best] == -np.inf]
    seen = None
    if len(best):
        seen = _survey(family, Seeds(*(field[best] for field in found)), thorough)
        more, heights = locate(family, _summits(*seen))
        found = Seeds(*map(np.concatenate, zip(found, more, strict=True)))
        height = np.concatenate([height, heights])
    found = _worthwhile(found, height, count, goal.floor)
    if family.pattern and len(found.line) <= count:
        pattern = family.pattern.cuts
    else:
        pattern = (np.sqrt(-2 * np.log(goal.floor)) + 0.3) * np.array([[-1.0, 1.0]])
    cuts = found.place[:, None] + found.width[:, None] * pattern[found.line % len(pattern)]
    alive = np.unique(found.line)
    line = np.concatenate([np.repeat(found.line, pattern.shape[1]), np.repeat(alive, len(pins))])
    cuts = np.concatenate([cuts.ravel(), np.tile(pins, len(alive))])
    missed = np.zeros(0)
    for _ in range(4):
        wall = family.walls[line]
        lines = refine(
            family.density, family.walls, *between(line, np.clip(cuts, -wall, wall)), goal
        )
        if seen is None:
            break
        fitted = lines.log_density(*seen[:2])
        actual = seen[2] - lines.log_mass[seen[0]]
        difference = np.abs(np.exp(np.minimum(actual, 700)) - np.exp(fitted))
        doubt = np.nan_to_num(difference * np.fmax(*_gaps(*seen[:2]))) > 30 * np.maximum(
            goal.tolerance, lines.error[seen[0]]
        )
        if not doubt.any():
            break
        line, cuts = np.append(line, seen[0][doubt]), np.append(cuts, seen[1][doubt])
        missed = np.append(missed, seen[1][doubt])
        seen = tuple(field[~doubt] for field in seen)
    return lines, missed


def pattern_of(family: Family, seeds: Seeds) -> tuple[Seeds, Pattern]:
    """Each line's peak from its one seed, and a pattern that spares lines like it most splitting.

    A line that took many panels has an edge or a kink, which others will not have in that place.
    """
    found, height = locate(family, seeds)
    lines = integrate(
        family, seeds, INNER._replace(tolerance=INNER.tolerance / 3, floor=INNER.floor / 5)
    )[0]
    counts = np.bincount(lines.line, minlength=len(height))
    pattern = np.full((len(height), min(int(counts.max()), _LONGEST_PATTERN) + 2), 7.4)
    pattern[:, 0] = -7.4
    smallest = np.full(len(height), np.inf)
    np.minimum.at(smallest, lines.line, (lines.high - lines.low) / found.width[lines.line])
    plain = np.flatnonzero((counts > 0) & (counts <= _LONGEST_PATTERN) & (smallest > 0.3))
    rank = np.minimum(np.arange(pattern.shape[1]), counts[plain, None])
    panel = (np.cumsum(counts) - counts)[plain, None] + np.maximum(rank - 1, 0)
    cuts = np.where(rank == 0, lines.low[panel], lines.high[panel])
    pattern[plain] = (cuts - found.place[plain, None]) / found.width[plain, None]
    alive = np.isfinite(height)
    place, width = (
        np.where(alive, found.place, seeds.place),
        np.where(alive, found.width, seeds.width),
    )
    normal = fit_bells(family.density, family.walls, place, width).fits.all()
    return Seeds(found.line, place, width), Pattern(pattern, bool(normal))


def integrate_alike(family: Family, seeds: Seeds, goal: Goal, pins: Array = ()) -> Lines:
    """As `integrate`, for lines of one seed each that are like those of the family's pattern."""
    if not (family.pattern and family.pattern.normal) or len(pins) or goal.floor < INNER.floor:
        return integrate(family, seeds, goal, pins=pins)[0]
    bells = fit_bells(family.density, family.walls, seeds.place, seeds.width)
    (rest,) = np.nonzero(~bells.fits)
    if not len(rest):
        return bells.lines()
    others = Seeds(np.arange(len(rest)), seeds.place[rest], seeds.width[rest])
    both = stacked([bells.lines(), integrate(family.part(rest), others, goal)[0]])
    return both.take(np.argsort(np.argsort(~bells.fits, kind="stable")))
