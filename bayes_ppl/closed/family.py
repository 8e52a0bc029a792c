"""What every conjugate family has in common."""

import math
from abc import ABC, abstractmethod
from typing import Any, Self

from bayes_ppl.closed.arrays import Domain, read_scalar


class Conjugate(ABC):
    """An immutable prior whose posterior belongs to the same family.

    Each family's docstring names the data that these three methods take.
    """

    def update(self, *data: Any, **known: Any) -> Self:
        """Return the posterior, which can serve as the next prior."""
        return self._condition(*data, **known)[0]

    def log_evidence(self, *data: Any, **known: Any) -> float:
        """Return the log of the data's probability, or density, under this prior."""
        return float(self._condition(*data, **known)[1])

    def evidence(self, *data: Any, **known: Any) -> float:
        """Return the data's probability or density. For much data, use `log_evidence`."""
        return math.exp(self.log_evidence(*data, **known))

    @abstractmethod
    def _condition(self, *data: Any, **known: Any) -> tuple[Self, float]:
        """Return the posterior and the log evidence."""

    def _read(self, **domains: Domain) -> None:
        """Replace scalar fields of a frozen dataclass by checked floats."""
        for name, domain in domains.items():
            object.__setattr__(self, name, read_scalar(getattr(self, name), name, domain))
