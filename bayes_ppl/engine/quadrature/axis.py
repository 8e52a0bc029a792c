"""The map from the whole real line onto an interval."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

# How far a coordinate may go. The square of exp(340) is still a finite double.
LOG_WALL = 340.0
REAL_WALL = 1e60


@dataclass(frozen=True)
class Axis:
    """An increasing map onto (`low`, `high`), which may be infinite, and may be arrays.

    A pole or a power law at a bound becomes a straight line in the log density.
    """

    low: Any = -np.inf
    high: Any = np.inf

    @cached_property
    def _bounded(self) -> tuple[Any, Any]:
        return np.isfinite(self.low), np.isfinite(self.high)

    def _by_kind(self, free: Any, above: Any, below: Any, between: Any) -> Any:
        low, high = self._bounded
        kinds = [
            (~low & ~high, free),
            (low & ~high, above),
            (~low & high, below),
            (low & high, between),
        ]
        result = None
        for where, compute in kinds:
            if where.any():
                result = compute() if result is None else np.where(where, compute(), result)
        return free() if result is None else result

    def value(self, u: Any) -> Any:
        def between() -> Any:
            # From whichever of the ends and the middle is nearest, so that no digit is lost.
            width, near = self.high - self.low, special.expit(-np.abs(u))
            ends = np.where(u < 0, self.low + width * near, self.high - width * near)
            return np.where(
                np.abs(u) < 1, (self.low + self.high + width * np.tanh(u / 2)) / 2, ends
            )

        return self._by_kind(
            lambda: u, lambda: self.low + np.exp(u), lambda: self.high - np.exp(-u), between
        )

    def coordinate(self, x: Any) -> Any:
        """The inverse of `value`: infinite at and beyond a bound."""
        x = np.clip(x, self.low, self.high)
        return self._by_kind(
            lambda: x,
            lambda: np.log(x - self.low),
            lambda: -np.log(self.high - x),
            lambda: np.log(x - self.low) - np.log(self.high - x),
        )

    def log_slope(self, u: Any) -> Any:
        return self._by_kind(
            lambda: np.zeros_like(u),
            lambda: u,
            lambda: -u,
            lambda: np.log(self.high - self.low) - np.abs(u) - 2 * np.log1p(np.exp(-np.abs(u))),
        )

    @property
    def wall(self) -> Any:
        return np.where(np.logical_or(*self._bounded), LOG_WALL, REAL_WALL)
