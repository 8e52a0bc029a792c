from itertools import pairwise

import pytest
from scipy import stats

import bayes_ppl as bp

PRIOR = bp.Discrete({"fair": "2/3", "two-headed": "1/3"})
HEAD = {"fair": 0.5, "two-headed": 1}


def test_each_state_has_a_line_with_its_own_marker_and_name(ax):
    fair, trick = bp.plot_updates(PRIOR.history(HEAD, HEAD, HEAD), steps="HHH", ax=ax).lines
    assert trick.get_ydata() == pytest.approx([1 / 3, 1 / 2, 2 / 3, 4 / 5])
    assert fair.get_marker() != trick.get_marker()
    assert [text.get_text() for text in ax.texts] == ["fair  0.2", "two-headed  0.8"]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["prior", "H", "H", "H"]


def test_of_500_tied_states_a_few_are_drawn_with_their_names_apart(ax):
    bp.plot_updates(bp.Discrete.uniform(range(500)).history(lambda _: 1), ax=ax)
    assert "the 6 leading states of 500" in ax.get_title("left")
    heights = sorted(text.get_position()[1] for text in ax.texts)
    assert all(0 < a < b - 0.07 < 0.93 for a, b in pairwise(heights))


def test_densities_are_overlaid(ax):
    prior = bp.BetaBinomial(2, 2)
    bp.plot_updates([prior, prior.update(3, n=4), prior.update(7, n=10)], ax=ax)
    for line, (a, b) in zip(ax.lines, [(2, 2), (5, 3), (9, 5)], strict=True):
        assert line.get_ydata() == pytest.approx(stats.beta.pdf(line.get_xdata(), a, b))


@pytest.mark.parametrize(
    ("beliefs", "steps", "cause"),
    [
        (PRIOR, None, "list of beliefs"),
        ([PRIOR, PRIOR], ["prior", "head"], "not the prior"),
        ([PRIOR, {"fair": 1}], None, "'two-headed'"),
    ],
)
def test_a_history_that_does_not_line_up_is_refused(beliefs, steps, cause, ax):
    with pytest.raises(bp.BayesError, match=cause):
        bp.plot_updates(beliefs, steps=steps, ax=ax)
