import json
import pickle

import numpy as np
from scipy import stats

from bayes_ppl.reports.records import Comparison, Finding, Report, Row, Sampling, Table, Verdict


def test_only_a_pass_is_ok_or_true():
    assert [verdict for verdict in Verdict if Report(verdict).ok] == ["pass"]
    assert [verdict for verdict in Verdict if Report(verdict)] == ["pass"]


def test_to_dict_is_strict_json_without_the_draws():
    row = Row("≤ 1", np.float32(0.5), sampled=np.nan, band=(0.4, np.inf), agrees=np.False_)
    report = Report(
        Verdict.MISMATCH,
        (Table("x", (row,), expected=stats.norm(), draws=np.zeros((4, 10))),),
        (Finding("stuck-chain", "x", "It never moves."),),
        (Comparison.EXPECTED_DRAWS,),
        {Comparison.EXPECTED_MODEL: "too large"},
        sampling=Sampling(np.int64(4), 10, r_hat=np.inf),
        details={"ranks": np.arange(2)},
        idata=object(),
    )
    data = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert data["verdict"] == "mismatch"
    assert data["findings"][0]["kind"] == "stuck-chain"
    assert data["skipped"] == {"expected-vs-model": "too large"}
    assert data["details"] == {"ranks": [0, 1]}
    written = data["tables"][0]["rows"][0]
    assert (written["expected"], written["sampled"], written["band"]) == (0.5, None, [0.4, None])
    assert written["agrees"] is False
    assert "idata" not in data
    assert "draws" not in data["tables"][0]


def test_a_report_survives_pickling():
    report = Report(Verdict.PASS, (Table("x", (Row("a", 0.5),)),), name="coin")
    assert pickle.loads(pickle.dumps(report)) == report
