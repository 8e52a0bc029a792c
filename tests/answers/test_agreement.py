import pytest
from scipy import stats

from bayes_ppl import BayesError
from bayes_ppl.answers.agreement import agreement
from bayes_ppl.answers.targets import DensityTarget, StateTarget


def states_agree(expected, implied, **fields):
    return agreement(StateTarget("x", "x", (), expected, **fields), implied, 1e-6).agrees


def densities_agree(expected, implied):
    return agreement(DensityTarget("x", "x", (), expected), implied, 1e-6).agrees


@pytest.mark.parametrize(
    ("expected", "implied", "agrees"),
    [
        (0.3, 0.3 * (1 + 5e-7), True),
        (0.3, 0.3 * (1 + 2e-6), False),
        (1e-7, 1e-9, False),
        (0, 1e-13, True),
        (0, 1e-11, False),
        (0.3, float("nan"), False),
    ],
)
def test_probabilities_are_compared_relatively_above_a_floor(expected, implied, agrees):
    assert states_agree({0: 1 - expected, 1: expected}, {0: 1 - implied, 1: implied}) is agrees


def test_a_probability_found_by_quadrature_has_a_higher_floor():
    rare = StateTarget("x", "x", (), {0: 1 - 1e-7, 1: 1e-7})
    assert agreement(rare, {0: 1 - 1e-7, 1: 1.005e-7}, 1e-6, noise=1e-9).agrees
    assert not agreement(rare, {0: 1 - 1e-7, 1: 1.02e-7}, 1e-6, noise=1e-9).agrees


def test_a_state_that_only_one_side_has_is_a_difference():
    assert not states_agree({0: 1}, {0: 1 - 1e-9, 7: 1e-9})
    assert not states_agree({0: 1 - 1e-9}, {0: 1.0}, labels={0: "a"}, unmatched={"b": 1e-9})
    assert states_agree({0: 1, 1: 0}, {0: 1.0, 2: 0.0})


def test_rounding_allows_half_a_unit_and_no_more():
    assert states_agree({0: 0.953, 1: 0.047}, {0: 0.9525, 1: 0.0475}, slack=5e-4)
    assert not states_agree({0: 0.953, 1: 0.047}, {0: 0.9524, 1: 0.0476}, slack=5e-4)


def test_float_values_that_differ_by_rounding_error_are_one_state():
    assert states_agree({0.3: 0.5, 1: 0.5}, {0.1 + 0.2: 0.25, 0.3: 0.25, 1.0: 0.5})


@pytest.mark.parametrize(
    ("expected", "implied", "agrees"),
    [
        (stats.norm(5, 100), stats.norm(5 + 5e-5, 100), True),
        (stats.norm(5, 100), stats.norm(5 + 2e-4, 100), False),
        (stats.norm(), stats.t(1e5), False),
        (stats.norm(), stats.truncnorm(-5, 5), False),
        (stats.cauchy(), stats.t(1), True),
        (stats.cauchy(), stats.cauchy(1e-5), False),
        (stats.lognorm(6), stats.lognorm(6, loc=0.01), False),
    ],
)
def test_densities_are_compared_in_the_bulk_and_in_the_tails(expected, implied, agrees):
    assert densities_agree(expected, implied) is agrees


def test_the_error_estimate_of_the_quadrature_is_allowed_for():
    implied = stats.norm(5e-6)
    assert not densities_agree(stats.norm(), implied)
    implied.error = 1e-5
    assert densities_agree(stats.norm(), implied)


def test_a_density_cannot_be_compared_with_states():
    with pytest.raises(BayesError, match="is discrete"):
        densities_agree(stats.norm(), {0: 1.0})
