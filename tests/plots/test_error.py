import numpy as np
import pytest

import bayes_ppl as bp

HITS = np.random.default_rng(0).random((4, 4000)) < 0.5


def half_width(ax, n):
    x, y = ax.collections[0].get_paths()[0].vertices.T
    return np.ptp(y[x == x[abs(x - n).argmin()]]) / 2


def test_each_chain_ends_at_its_own_share_in_a_band_that_halves_with_four_times_the_draws(ax):
    bp.plot_error(HITS, "1/2", ax=ax)
    assert [line.get_ydata()[-1] for line in ax.lines] == [*HITS.mean(axis=1), 0.5]
    assert half_width(ax, 4000) == pytest.approx(3.3 * 0.5 / 4000**0.5, rel=0.1)
    assert half_width(ax, 1000) == pytest.approx(2 * half_width(ax, 4000), rel=0.02)


def test_repeating_each_draw_does_not_narrow_the_band(ax):
    bp.plot_error(HITS.repeat(4, axis=1), 0.5, ax=ax)
    assert half_width(ax, 16000) == pytest.approx(3.3 * 0.5 / 4000**0.5, rel=0.15)


def test_frozen_chains_lie_outside_the_band(ax):
    bp.plot_error([[0] * 1000, [1] * 1000], 0.5, ax=ax)
    assert half_width(ax, 1000) < 0.06


@pytest.mark.parametrize(
    ("hits", "cause"), [(np.arange(100), "true or false"), (np.zeros((2, 50, 3)), "one event")]
)
def test_draws_that_are_not_an_event_are_refused(hits, cause, ax):
    with pytest.raises(bp.BayesError, match=cause):
        bp.plot_error(hits, 0.5, ax=ax)
