"""Check probabilistic programs against known answers."""

from importlib import import_module
from typing import Any

from bayes_ppl.errors import (
    BayesError,
    ImpossibleEvidenceError,
    IntractableError,
    NotAPartitionError,
)

_HOMES = {
    "Discrete": "closed.discrete",
    "Finding": "reports.records",
    "Report": "reports.records",
    "Verdict": "reports.records",
    "Posterior": "inference.posterior",
    "exact": "inference.exact",
    "check": "checks.check",
    "assert_posterior": "checks.check",
    "compare": "checks.compare",
    "equivalent": "regression.equivalent",
    "calibrate": "regression.calibrate",
}

__all__ = ["BayesError", "ImpossibleEvidenceError", "IntractableError", "NotAPartitionError"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bayes_ppl' has no attribute {name!r}")
    return getattr(import_module(f"bayes_ppl.{_HOMES[name]}"), name)
