"""Read `expected`, `states` and `decimals` into one target per scalar quantity."""

from collections import Counter
from collections.abc import Hashable, Mapping
from fractions import Fraction
from numbers import Integral, Number
from typing import Any

import numpy as np

from bayes_ppl.answers.distributions import Split, is_discrete, split, tabulate
from bayes_ppl.answers.labels import Order, find_order, labels_of, read_states
from bayes_ppl.answers.scope import Place, Scope
from bayes_ppl.answers.targets import Answers, DensityTarget, StateTarget, Target
from bayes_ppl.closed.discrete import Discrete
from bayes_ppl.closed.family import Conjugate
from bayes_ppl.closed.numbers import read_probability
from bayes_ppl.closed.tables import list_states, read_entries
from bayes_ppl.errors import BayesError, NotAPartitionError


def read_expected(
    expected: Mapping[Any, Any],
    scope: Scope,
    *,
    states: Mapping[Any, Any] | None = None,
    decimals: int | None = None,
) -> Answers:
    """Turn the user's answer into targets, or raise a `BayesError` that says what to change.

    Examples
    --------
    >>> from bayes_ppl.answers.scope import Variable
    >>> scope = Scope({"line": Variable((), ["line"], True)}, {"lines": ["F1", "F2"]})
    >>> read_expected({"line": {"F2": "1/4", "F1": "3/4"}}, scope).targets[0].probabilities
    {0: Fraction(3, 4), 1: Fraction(1, 4)}
    """
    if isinstance(expected, Discrete) or not isinstance(expected, Mapping) or not expected:
        raise BayesError(
            "expected must map at least one name to its distribution, as in {name: answer}. "
            f"The names in {scope.where}: {list_states(scope.variables)}."
        )
    slack = _slack(decimals)
    orders = read_states(states, scope)
    targets: list[Target] = []
    notes = []
    for key, answer in expected.items():
        name, shape, places = scope.find(key)
        parts = _split_answer(name, answer)
        marginals = _fit(name, shape, parts, len(places))
        for place, marginal in zip(places, marginals, strict=True):
            targets.append(_target(place, marginal, orders.get(place.name), scope, slack))
        for weights, distribution in parts.contrasts:
            contrast = _contrast_name(places, weights)
            targets.append(DensityTarget(contrast, name, (), distribution, weights))
        if parts.left_out:
            notes.append(f"The elements of `{name}` were compared, but not {parts.left_out}.")
        elif parts.contrasts:
            notes.append(
                f"`{name}` was compared element by element and pair by pair, which covers its "
                "correlations but no dependence of a higher order."
            )
    repeated = [name for name, count in Counter(t.name for t in targets).items() if count > 1]
    if repeated:
        raise BayesError(f"expected gives two answers for {list_states(repeated)}. Keep one.")
    if slack and not any(isinstance(target, StateTarget) and target.slack for target in targets):
        notes.append("`decimals` applies to tables of probabilities, and the answer has none.")
    labels = {name: labels_of(order) for name, order in orders.items()}
    labels |= {t.name: dict(t.labels) for t in targets if isinstance(t, StateTarget) and t.labels}
    return Answers(tuple(targets), tuple(notes), labels)


def read_labels(states: Mapping[Any, Any] | None, scope: Scope) -> dict[str, dict[float, str]]:
    """The label of each value, for every variable and element that `states` covers."""
    return {name: labels_of(order) for name, order in read_states(states, scope).items()}


def _slack(decimals: object) -> float:
    if decimals is None:
        return 0.0
    if isinstance(decimals, bool) or not isinstance(decimals, Integral) or int(decimals) < 1:
        raise BayesError(f"decimals must be a whole number of at least 1, not {decimals!r}.")
    return 0.5 * 10.0 ** -int(decimals)


def _split_answer(name: str, answer: Any) -> Split:
    if isinstance(answer, Mapping):
        return Split((), [answer])
    if isinstance(answer, Conjugate):
        if not hasattr(answer, "distribution"):
            choices = " or ".join(
                f".{part}" for part in dir(answer) if part.endswith("_distribution")
            )
            raise BayesError(
                f"The answer for {name!r} covers several quantities. Pick its {choices}."
            )
        return split(name, answer.distribution)
    if hasattr(answer, "to_dict") and getattr(answer, "ndim", None) == 1:  # a pandas Series
        return Split((), [read_entries(answer, f"answer for {name!r}")])
    if isinstance(answer, list | tuple | np.ndarray) and _holds_numbers(answer):
        raise BayesError(
            f"The answer for {name!r} is a list of numbers, which names no states. For the "
            "probabilities of the values 0, 1, 2... write dict(enumerate(answer)); for one "
            "probability of 1 in each element, scipy.stats.bernoulli(answer)."
        )
    if isinstance(answer, list | tuple) and answer:
        parts = [_split_answer(name, item) for item in answer]
        if any(part.shape != parts[0].shape or part.contrasts or part.left_out for part in parts):
            raise BayesError(
                f"The list for {name!r} must hold one scalar answer for each element. To compare "
                "a row with a joint distribution, give the row a Deterministic of its own."
            )
        return Split((len(parts), *parts[0].shape), [m for p in parts for m in p.marginals])
    return split(name, answer)


def _holds_numbers(answer: Any) -> bool:
    if isinstance(answer, np.ndarray):
        return answer.ndim > 0 and answer.dtype.kind == "f"
    return bool(answer) and all(isinstance(item, Number | str) for item in answer)


def _fit(name: str, shape: tuple[int, ...], parts: Split, size: int) -> list[Any]:
    if size == 0:
        raise BayesError(f"{name!r} has no elements, so there is nothing to compare.")
    if len(parts.marginals) == 1 and (size == 1 or not parts.shape):
        return parts.marginals * size
    if parts.shape != shape:
        raise BayesError(
            f"{name!r} has shape {shape}, but its answer has shape {parts.shape}. "
            "Give one distribution for each element, or name a single element."
        )
    return parts.marginals


def _target(place: Place, answer: Any, given: Order | None, scope: Scope, slack: float) -> Target:
    name, discrete = place.name, scope.variables[place.variable].discrete
    if not (isinstance(answer, Mapping) or is_discrete(answer)):
        if discrete:
            raise wrong_kind(name, discrete=True)
        return DensityTarget(name, place.variable, place.index, answer)
    if discrete is False:
        raise wrong_kind(name, discrete=False)
    if not isinstance(answer, Mapping):
        listed, tail = tabulate(name, answer)
        labels = labels_of(given or {})
        return StateTarget(name, place.variable, place.index, listed, labels, tail=tail)

    table = _read_table(name, answer, slack)
    order = find_order(name, table, given, scope)
    probabilities = dict(sorted((order[key], p) for key, p in table.items() if key in order))
    unmatched = {key: p for key, p in table.items() if key not in order}
    labels = {v: text for v, text in labels_of(given or order).items() if text != str(v)}
    return StateTarget(
        name, place.variable, place.index, probabilities, labels, unmatched, slack=slack
    )


def wrong_kind(name: str, *, discrete: bool) -> BayesError:
    """The error for a density given for a discrete quantity, or states for a continuous one."""
    if discrete:
        return BayesError(
            f"{name!r} is discrete, but its answer is a density. Give a bp.Discrete, a dict "
            "from state to probability, or a discrete SciPy distribution."
        )
    return BayesError(
        f"{name!r} is continuous, but its answer lists states. Give a frozen SciPy distribution, "
        "or compare a Deterministic that is an event, such as `x > 0`."
    )


def _read_table(
    name: str, answer: Mapping[Any, Any], slack: float
) -> Mapping[Hashable, Fraction | float]:
    if isinstance(answer, Discrete):
        return answer
    table = {
        state: read_probability(p, f"the probability of {state!r} in {name!r}")
        for state, p in answer.items()
    }
    total = float(sum(table.values()))
    if table and slack and total and abs(total - 1) <= len(table) * slack * (1 + 1e-9):
        return table
    try:
        return Discrete(answer)
    except NotAPartitionError as error:
        hint = ""
        for decimals in range(2, 10):
            if not slack and all((p * 10**decimals).denominator == 1 for p in table.values()):
                if abs(total - 1) <= len(table) * _slack(decimals):
                    hint = f" If they were rounded, pass decimals={decimals}."
                break
        raise NotAPartitionError(f"In the answer for {name!r}: {error}{hint}") from None


def _contrast_name(places: list[Place], weights: Mapping[int, float]) -> str:
    (first, _), (second, weight) = weights.items()
    factor = "" if f"{abs(weight):.3g}" == "1" else f"{abs(weight):.3g} "
    return f"{places[first].name} {'-' if weight < 0 else '+'} {factor}{places[second].name}"
