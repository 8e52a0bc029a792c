import pytest

import bayes_ppl as bp

PRIOR, POSITIVE = {"ill": 0.001, "healthy": 0.999}, {"ill": 0.99, "healthy": 0.02}


def words(ax):
    return {text.get_text().replace("\n", " ") for text in ax.texts}


def test_the_disease_is_counted_out_of_100000_people(ax):
    assert words(bp.plot_frequencies(PRIOR, POSITIVE, ax=ax)) == {
        "100,000 people",
        *("100 ill", "99 positive", "1 negative", "99 of 2,097 4.72% ill"),
        *("99,900 healthy", "1,998 positive", "97,902 negative", "1,998 of 2,097 95.3% healthy"),
    }
    whole, part = ax.patches[:2]
    assert part.get_width() / whole.get_width() == pytest.approx(11 / 233)


def test_a_fraction_of_a_person_is_marked_and_not_rounded_to_nobody(ax):
    assert {"≈0.1 ill", "≈100 healthy"} <= words(
        bp.plot_frequencies(PRIOR, POSITIVE, total=100, ax=ax)
    )


def test_500_states_are_pooled_without_losing_anyone(ax):
    bp.plot_frequencies(bp.Discrete.uniform(range(500)), lambda _: 0.5, ax=ax)
    assert "99,000 495 others" in words(ax)
    assert ax.get_title("left") == "Out of 100,000 people, 50,000 are positive"


@pytest.mark.parametrize(
    ("likelihood", "options", "cause"),
    [
        ({"ill": 2.5, "healthy": 0.1}, {}, "more than 1"),
        ({"ill": 0.9}, {}, "missing 'healthy'"),
        ({"ill": 0, "healthy": 0}, {}, "No state can give"),
        (POSITIVE, {"total": 0}, "nobody to count"),
        (POSITIVE, {"outcome": "positive"}, "two words"),
    ],
)
def test_what_cannot_be_counted_is_refused(likelihood, options, cause, ax):
    with pytest.raises(bp.BayesError, match=cause):
        bp.plot_frequencies(PRIOR, likelihood, ax=ax, **options)
