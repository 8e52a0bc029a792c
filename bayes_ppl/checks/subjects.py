"""What a check is about: scalars, each with the distribution that its draws should follow."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayes_ppl.answers.agreement import Agreement
from bayes_ppl.answers.targets import DensityTarget, StateTarget, Target
from bayes_ppl.errors import BayesError, IntractableError
from bayes_ppl.stats.events import LEVELS, Quantity, density_quantity, state_quantity

if TYPE_CHECKING:
    from bayes_ppl.inference.posterior import Posterior

Arrays = Mapping[str, NDArray[Any]]
Labels = Mapping[str, Mapping[float, str]]


@dataclass(frozen=True)
class Subject:
    """One scalar. Its draws are held to the model's marginal, or else to the closed form.

    Attributes
    ----------
    reference
        What the draws should follow.
    expected
        The user's answer, if there is one.
    exact
        Whether `reference` is the model's own marginal.
    agreement
        How `expected` compares with the model's marginal, if there are both.
    """

    reference: Target
    expected: Target | None = None
    exact: bool = True
    agreement: Agreement | None = None

    def quantity(self, arrays: Arrays) -> Quantity:
        """Set this scalar's draws against its reference."""
        target = self.reference
        values = target.take(arrays[target.variable])
        if values.dtype == bool:
            values = values.view(np.uint8)
        if isinstance(target, DensityTarget):
            return density_quantity(values, target.distribution)
        probabilities = {state: float(p) for state, p in target.probabilities.items()}
        values = target.align(values)
        if values.dtype.kind == "f" and (off := ~np.isin(values, list(probabilities))).any():
            # PyTensor works out constants such as log(2) in float32, whatever the result's type.
            with np.errstate(over="ignore"):
                coarse = target.align(values.astype(np.float32))
            values = np.where(off & np.isin(coarse, list(probabilities)), coarse, values)
        return state_quantity(values, probabilities, target.label, slack=target.slack)


def answered(target: Target, agreement: Agreement | None = None) -> Subject:
    """The subject for one entry of `expected`."""
    if agreement is None:
        if isinstance(target, DensityTarget):
            _require_quantiles(target)
        return Subject(target, target, exact=False)
    place = target.name, target.variable, target.index
    reference: Target
    if isinstance(target, StateTarget):
        reference = StateTarget(*place, agreement.implied, target.labels)
    else:
        reference = DensityTarget(*place, agreement.marginal, target.weights)
    return Subject(reference, target, agreement=agreement)


def implied(posterior: "Posterior", variables: Iterable[str], labels: Labels) -> list[Subject]:
    """A subject for every element of `variables`, with no answer but the model's own."""
    subjects = []
    for variable in variables:
        indices = np.ndindex(*posterior.shape(variable))
        for name, index in zip(posterior.elements(variable), indices, strict=True):
            marginal = posterior[name]
            reference: Target
            if isinstance(marginal, Mapping):
                table = {_number(state): p for state, p in marginal.items()}
                reference = StateTarget(name, variable, index, table, labels.get(name, {}))
            else:
                reference = DensityTarget(name, variable, index, marginal)
                _require_quantiles(reference)
            subjects.append(Subject(reference))
    return subjects


def witnesses(posterior: "Posterior", judged: Iterable[Subject], arrays: Arrays) -> list[Quantity]:
    """The free variables that are not being judged, set against their exact marginals."""
    names = {subject.reference.name for subject in judged}
    quantities = []
    for variable in posterior.free:
        if variable in arrays:
            try:
                others = implied(posterior, [variable], {})
            except IntractableError:
                continue  # it can then excuse nothing
            quantities += [
                each.quantity(arrays) for each in others if each.reference.name not in names
            ]
    return quantities


def _number(state: Any) -> Any:
    return int(state) if isinstance(state, bool) else state


def _require_quantiles(target: DensityTarget) -> None:
    if np.isnan(target.distribution.ppf(LEVELS)).any():
        raise BayesError(
            f"The distribution for {target.name!r} has no quantiles. Check its parameters."
        )
