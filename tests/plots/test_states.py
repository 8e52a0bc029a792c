import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.reports.records import Report, Row, Table, Verdict

ROWS = (
    Row("healthy", 222 / 233, 148 / 511, 0.28, "222/233", (0.27, 0.30), value=0, agrees=False),
    Row("ill", 11 / 233, 363 / 511, 0.72, "11/233", (0.70, 0.73), value=1, agrees=False),
)
FINE = Table("fine", (Row("0", implied=1.0, value=0),))
REPORT = Report(Verdict.MODEL_MISMATCH, (FINE, Table("condition", ROWS, agrees=False)))


def bars(ax):
    return {each.get_label(): [bar.get_width() for bar in each] for each in ax.containers}


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_prior_exact_and_sampled_stand_side_by_side_with_the_band(ax):
    REPORT.plot(prior={"ill": "1/1000", "healthy": "999/1000"}, ax=ax)
    assert bars(ax) == {
        "prior": [0.999, 0.001],
        "closed form": [222 / 233, 11 / 233],
        "model implies": [148 / 511, 363 / 511],
        "sampled ± error": [0.28, 0.72],
    }
    assert [tuple(line.get_xdata()) for line in ax.lines] == [(0.27, 0.30), (0.70, 0.73)]
    assert "0.0472  (11/233)" in [text.get_text() for text in ax.texts]


def test_a_mismatch_is_said_in_words(ax):
    REPORT.plot(ax=ax)
    assert ax.get_title("left") == "condition: model-mismatch"
    assert labels(ax) == ["healthy\n(differs)", "ill\n(differs)"]


def test_a_prior_may_be_keyed_by_value(ax):
    assert bars(REPORT.plot(prior={1: 0.25, 0: 0.75}, ax=ax))["prior"] == [0.75, 0.25]


def test_a_prior_over_other_states_is_refused(ax):
    with pytest.raises(bp.BayesError, match="no state 'ill'"):
        REPORT.plot(prior={"sick": 0.5, "healthy": 0.5}, ax=ax)


def test_a_source_that_was_not_consulted_has_no_bar(ax):
    assert bars(REPORT.plot("fine", ax=ax)) == {"model implies": [1.0]}
    assert ax.get_title("left") == "fine: the answers agree"


def test_a_misspelt_variable_gets_a_suggestion(ax):
    with pytest.raises(bp.BayesError, match="Did you mean 'condition'"):
        REPORT.plot("conditon", ax=ax)


def test_a_report_without_numbers_says_so(ax):
    with pytest.raises(bp.BayesError, match="no numbers"):
        Report(Verdict.INCONCLUSIVE).plot(ax=ax)


def test_of_500_named_states_the_largest_are_shown_and_the_rest_counted(ax):
    bp.Discrete.from_weights({f"s{i}": i for i in range(500)}).plot(ax=ax)
    assert labels(ax) == [f"s{i}" for i in range(490, 500)]
    assert ax.get_xlabel() == "probability (the 10 largest of 500)"


def test_of_500_states_the_one_that_differs_is_shown(ax):
    rows = [Row(f"s{i}", 0.002, 0.002) for i in range(499)] + [Row("x", 1e-9, 0, agrees=False)]
    Report(Verdict.MODEL_MISMATCH, (Table("s", tuple(rows), agrees=False),)).plot(ax=ax)
    assert labels(ax)[-1] == "x\n(differs)"


def test_500_numbered_states_lie_along_the_number_line(ax):
    law = stats.binom(499, 0.4)
    posterior = bp.Discrete.from_weights({k: law.pmf(k) for k in reversed(range(500))})
    prior, drawn = posterior.plot(prior=stats.poisson(200), ax=ax).lines
    assert drawn.get_ydata() == pytest.approx(law.pmf(range(500)))
    assert prior.get_ydata() == pytest.approx(stats.poisson(200).pmf(range(500)))
    assert 140 < ax.get_xlim()[0] < 200 < ax.get_xlim()[1] < 270


def test_values_that_are_not_probabilities_may_be_negative_or_infinite(ax):
    rows = (Row("here", -30.0, float("-inf"), agrees=False), Row("there", -2.0, -3.0))
    table = Table("y", rows, "values", headings=("model a", "model b", ""))
    Report(Verdict.MODEL_MISMATCH, (table,)).plot(ax=ax).figure.draw_without_rendering()
    assert bars(ax) == {"model a": [-30, -2], "model b": [0, -3]}
    assert "-inf" in [text.get_text() for text in ax.texts]
