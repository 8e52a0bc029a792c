"""The decision rule: which events agree, which are wrong, and which need more draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from bayes_ppl.stats.drift import drift_margin
from bayes_ppl.stats.events import Quantity
from bayes_ppl.stats.frequencies import PASS_Z, Flags, Floats, Frequencies, angle, measure
from bayes_ppl.stats.stuck import HEADROOM, Stage, memory_allowed, memory_needed, memory_shown

TOLERANCE = 0.025
LOOSEST = 0.1

FALSE_ALARMS = 1e-4
"""The chance of accusing a right sampler, shared among all events and all looks."""

MAX_LOOKS = 10

_POOR = 6  # draws with fewer standard errors than this in `LOOSEST` would pass it only by luck

DIVERGENT = 1e-3
"""From this share of divergent draws, a gradient sampler has shown that it is not just slow."""


@dataclass(frozen=True)
class Judgement:
    """The rule's decision on each event of `found`.

    Attributes
    ----------
    passed, wrong
        Shown to be within the tolerance, and shown to be beyond it. Otherwise undecided.
    stuck
        Wrong because no chain that we allow for would stray so far for so long.
    stuck_at
        The multiple of these draws at which the event will count as stuck if nothing changes.
    z
        The standard errors needed for an accusation.
    """

    found: Frequencies
    tolerance: float
    passed: Flags
    wrong: Flags
    stuck: Flags
    stuck_at: Floats
    z: float

    @property
    def agrees(self) -> bool | None:
        """True for a pass, False for a mismatch, None if neither is shown."""
        if self.wrong.any() or any(each.impossible.size for each in self.found.quantities):
            return False
        return True if self.passed.all() else None

    @property
    def precision(self) -> float | None:
        """The tightest tolerance at which these draws pass, if they pass at any."""
        found = self.found
        if found.unmixed.any() or any(each.impossible.size for each in found.quantities):
            return None
        return float(np.max(found.error + PASS_Z * found.standard_error))


def judge(
    found: Frequencies,
    tolerance: float | None,
    stage: Stage,
    *,
    divergences: int = 0,
    witnesses: Callable[[], Sequence[Quantity]] = tuple,
) -> Judgement:
    """Apply the rule, at the tightest tolerance that the draws support if none is given.

    `witnesses` gives the sampler's other variables, and is called only before an accusation.
    They are not judged, but one that mixes slowly can excuse an error in those that are.

    Examples
    --------
    >>> from bayes_ppl.stats.events import state_quantity
    >>> tosses = np.random.default_rng(0).integers(2, size=(4, 5000))
    >>> [judge(measure([state_quantity(tosses, {0: 1 - p, 1: p})]), 0.025, "given").agrees
    ...  for p in (0.5, 0.525, 0.6)]
    [True, None, False]
    """
    spread = found.standard_error
    usable = ~found.unmixed
    if tolerance is None:
        tolerance = supported_tolerance(found)
        usable &= _POOR * spread <= LOOSEST
    passed = usable & (found.error + PASS_Z * spread < tolerance)
    z = -float(ndtri(FALSE_ALARMS / (2 * MAX_LOOKS * len(found.events))))

    def beyond(error: Floats) -> Flags:
        return found.mixed & (error > tolerance) & (error - z * spread > tolerance / 2)

    continuous = np.array([quantity.continuous for quantity in found.quantities])[found.owner]
    diverged = continuous & (divergences >= DIVERGENT * found.draws)
    needed = memory_needed(found, tolerance)
    allowed = memory_allowed(found, tolerance, stage, diverged)

    wrong = beyond(found.error)
    if wrong.any() or (needed > allowed).any():
        others = witnesses()
        seen = [found, measure(others, found.rounds)] if others else [found]
        shown = HEADROOM * max(map(memory_shown, seen))
        allowed = np.where(diverged, allowed, np.maximum(allowed, shown))
        excuse = max(_spillover(each, tolerance, stage) for each in seen)
        nearest = np.clip(found.probability, found.share - excuse, found.share + excuse)
        error = np.abs(angle(nearest) - angle(found.probability))
        wrong = beyond(error)
        wrong &= ~_drifting(found, wrong & ~diverged, error - tolerance / 2, z)
    stuck = needed > allowed
    with np.errstate(divide="ignore"):
        stuck_at = allowed / needed
    return Judgement(found, tolerance, passed & ~stuck, wrong | stuck, stuck, stuck_at, z)


def supported_tolerance(found: Frequencies) -> float:
    """About seven standard errors: the tightest that right draws nearly always pass."""
    luck = max(3.7, -float(ndtri(0.002 / len(found.events))))
    tolerance = (PASS_Z + luck) * found.standard_error.max()
    return float(np.clip(np.ceil(tolerance * 1000) / 1000, TOLERANCE, LOOSEST))


def _spillover(found: Frequencies, tolerance: float, stage: Stage) -> float:
    """The probability that events which have not yet mixed may have taken from those that have.

    A quickly changing variable that depends on a slow one looks precise, and is off by as much
    as the slow one is.
    """
    slow = ~found.mixed if stage == "interim" else found.unmixed
    gaps = np.abs(found.share - found.probability)[slow & (found.error > tolerance)]
    return 2 * float(gaps.max(initial=0.0))


def _drifting(found: Frequencies, accused: Flags, excess: Floats, z: float) -> Flags:
    """The accused events whose `excess` error a slow drift could explain."""
    excused = np.zeros_like(accused)
    suspects = np.flatnonzero(accused)
    for at in suspects[np.argsort(-excess[suspects])].tolist():
        excused[at] = excess[at] <= drift_margin(found.indicator(at), z)
        if not excused[at]:
            return np.zeros_like(accused)  # one sound accusation decides the verdict
    return excused
