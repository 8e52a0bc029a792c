import pytest

from bayes_ppl.catalogue.running import check_target
from bayes_ppl.page.picture import picture

AWKWARD = '''
"""A story about <b>bold</b> claims, 陽性 and $x$.

It goes on: <script>document.title = "ran"</script> <img src="absent.png"> {{ 6 * 7 }}
"""
import pymc as pm
import bayes_ppl as bp

STATES = ["<b>b</b>", "[bold]", "$x$", "陽性", "long" * 100, "bell\\a"]
MANY = [f"state {i}" for i in range(500)]

def closed_form(states=STATES):
    return {"<i>v": bp.Discrete.uniform(states).update(lambda s: 1 + (s == states[0]))}

def model(states=STATES):
    with pm.Model(coords={"states": states}) as flat:  # </pre><b>
        pm.Categorical("<i>v", [1 / len(states)] * len(states))
    return flat

EXAMPLES = [bp.Example('<b>"name"</b>'), bp.Example("many", numbers={"states": MANY})]
'''


@pytest.fixture(scope="package")
def awkward_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("example") / "awkward.py"
    path.write_text(AWKWARD, encoding="utf-8")
    return path


@pytest.fixture(scope="package")
def results(awkward_file):
    """One pass, one deliberate mistake, one skipped, one density, and two failures."""
    targets = ["factory", "dependent_retest_naive", "dependent_retest_latent", "beta_binomial"]
    return [
        result
        for target in [*targets, awkward_file]
        for result in check_target(target, {"sample": target == "beta_binomial"}, picture)
    ]
