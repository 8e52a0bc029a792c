import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from bayes_ppl.stats import ranks

BINS = ranks.DRAWS + 1


def histograms(rng, probabilities, simulations, quantities=1):
    return rng.multinomial(simulations, probabilities, size=quantities)


def test_tied_ranks_of_a_right_discrete_posterior_are_uniform():
    rng = np.random.default_rng(0)
    truth = (rng.random(20_000) < 0.1).astype(float)
    draws = (rng.random((ranks.DRAWS, 20_000)) < 0.1).astype(float)
    counts = np.bincount(ranks.rank(truth, draws, rng), minlength=BINS)
    assert stats.chisquare(counts).pvalue > 1e-4


def test_false_alarms_stay_under_one_in_a_thousand():
    # Quantities are tested at a level shared among them, so this bounds a whole report's rate.
    rng = np.random.default_rng(1)
    for simulations in (20, 300):
        alarms = sum(
            ranks.judge_ranks(histograms(rng, [1 / BINS] * BINS, simulations, 2)).rejected.any()
            for _ in range(2000)
        )
        assert alarms <= 2


def test_the_exact_chance_of_a_false_alarm_is_within_its_budget():
    # With all ranks at the two ends, the first event sees any count that we choose.
    n = 300
    rejected = []
    for low in range(n + 1):
        counts = np.zeros((1, BINS), dtype=int)
        counts[0, [0, -1]] = low, n - low
        rejected.append(ranks.judge_ranks(counts).rejected[0])
    chances = stats.binom.pmf(np.arange(n + 1)[:, None], n, ranks.NOMINAL)
    one_sided = [event.startswith("below") for event in ranks.EVENTS]
    each = (chances * rejected).sum(axis=0)[one_sided]
    assert 0 < each.max() < 1e-3 / len(ranks.EVENTS)


def test_the_stated_bound_covers_the_true_error():
    rng = np.random.default_rng(2)
    tilted = np.repeat([0.6, 0.4], BINS // 2) / (BINS // 2)  # the median is off by 0.1
    bounds = [ranks.judge_ranks(histograms(rng, tilted, 300)).bound for _ in range(500)]
    assert np.mean(np.array(bounds) < 0.1) <= 0.01


def test_a_posterior_half_as_wide_as_it_should_be_is_always_rejected():
    rng = np.random.default_rng(3)
    for _ in range(50):
        found = ranks.rank(rng.normal(size=300), rng.normal(0, 0.5, (ranks.DRAWS, 300)), rng)
        assert ranks.judge_ranks(np.bincount(found, minlength=BINS)[None]).rejected.any()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 40), min_size=BINS, max_size=BINS), st.integers(1, 50))
def test_simulations_without_a_rank_only_weaken_a_conclusion(counts, unranked):
    whole, partial = (ranks.judge_ranks(np.array([counts]), each) for each in (0, unranked))
    assert partial.bound >= whole.bound
    assert not (partial.rejected & ~whole.rejected).any()
