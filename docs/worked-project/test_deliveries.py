import pymc as pm
from deliveries import delivery_model, gap_model, late_model
from scipy import stats

import bayes_ppl as bp

DEPOT = ["north", "north", "south", "south", "south", "east", "east", "west"]
MINUTES = [31.5, 28.0, 41.2, 38.9, 44.0, 25.1, 27.3, 33.8]


def test_the_model_matches_its_snapshot(posterior_snapshot):
    posterior_snapshot(delivery_model(DEPOT, MINUTES))


def test_the_non_centred_form_is_the_same_model():
    centred = delivery_model(DEPOT, MINUTES)
    report = bp.equivalent(centred, delivery_model(DEPOT, MINUTES, centred=False))
    assert report.ok, report


def test_the_order_of_the_rows_does_not_matter():
    backwards = delivery_model(DEPOT[::-1], MINUTES[::-1])
    report = bp.equivalent(delivery_model(DEPOT, MINUTES), backwards)
    assert report.ok, report


def test_the_late_rate_is_the_conjugate_answer():
    model = late_model([0, 0, 1, 0, 1])
    bp.assert_posterior(model, {"rate": stats.beta(1 + 2, 9 + 3)}, sample=False)


def test_the_hand_written_density_matches_its_generator():
    model = gap_model([0.2, 0.1, 0.5])
    report = bp.calibrate(model, simulations=150, step=pm.Slice, tune=20)
    assert report.ok, report
