import pymc as pm
import pytest
from matplotlib.figure import Figure
from scipy import stats

import bayes_ppl as bp


@pytest.fixture(scope="module")
def posterior():
    with pm.Model(coords={"who": ["<b>", "$x$", *map(str, range(498))]}) as model:
        pm.Bernoulli("first", 0.25)
        pm.Deterministic("twice", 2 * pm.Bernoulli("z", 0.125, dims="who"))
    return bp.exact(model)


def test_a_large_posterior_displays_its_first_marginals_with_labels_as_text(posterior):
    html = posterior._repr_html_()
    assert "P(0) = 0.75 · P(1) = 0.25" in html
    assert "z[&lt;b&gt;]" in html
    assert "mathjax_ignore" in html
    assert "481 more" in html
    assert "twice" in html


@pytest.mark.parametrize(("name", "widths"), [(None, [0.75, 0.25]), ("z[$x$]", [0.875, 0.125])])
def test_a_discrete_marginal_is_drawn_as_bars(posterior, name, widths):
    ax = posterior.plot(name, ax=Figure().subplots())
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(widths)


def test_plotting_a_whole_array_asks_for_an_element(posterior):
    with pytest.raises(bp.BayesError, match="one element"):
        posterior.plot("z")


def test_a_continuous_marginal_displays_its_quantiles_and_is_drawn_as_a_density():
    with pm.Model() as model:
        pm.Binomial("heads", n=10, p=pm.Beta("bias", 2, 2), observed=7)
    posterior, law = bp.exact(model), stats.beta(9, 5)
    assert f"median {law.median():.4g}" in posterior._repr_html_()
    for drawn in (posterior, posterior["bias"]):
        x, y = drawn.plot(ax=Figure().subplots()).lines[0].get_data()
        assert y == pytest.approx(law.pdf(x), abs=1e-4)
