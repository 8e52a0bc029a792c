import pytest

import bayes_ppl as bp
from bayes_ppl.reports.records import Report, Row, Table, Verdict


def calibration(counts):
    table = Table("mu", (Row("in the central 50%", 0.5, sampled=0.2),), "joint", agrees=False)
    return Report(Verdict.MISMATCH, (table,), details={"ranks": {"mu": counts, "sd": [20] * 32}})


def test_ranks_are_pooled_and_the_excess_stands_above_the_band(ax):
    calibration([30, 18, *[4] * 28, 18, 30]).plot(ax=ax)
    assert [bar.get_height() for bar in ax.containers[0]] == [48, *[8] * 14, 48]
    assert ax.lines[0].get_ydata()[0] == 13
    band = ax.patches[0].get_bbox()
    assert band.y0 < 8 < 13 < band.y1 < 48
    assert ax.get_title("left") == "mu: not calibrated"


def test_a_quantity_with_no_table_can_be_drawn_and_gets_no_verdict(ax):
    calibration([1] * 32).plot("sd", ax=ax)
    assert [bar.get_height() for bar in ax.containers[0]] == [20] * 32
    assert ax.get_title("left") == "sd: ranks"


def test_no_ranks_is_an_error(ax):
    with pytest.raises(bp.BayesError, match="No simulation gave a rank"):
        calibration([0] * 32).plot(ax=ax)
