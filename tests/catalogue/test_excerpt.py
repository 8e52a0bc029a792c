from bayes_ppl.catalogue.builtin import find
from bayes_ppl.catalogue.excerpt import solution_source
from bayes_ppl.catalogue.files import read_file

SCRIPT = """\
import pymc as pm
UNUSED = "private"
rows = [1]
rows.append(0)
with pm.Model() as model:
    p = pm.Beta("p", 1, 1)
with model:
    pm.Bernoulli("y", p, observed=rows)
closed_form = None
if __name__ == "__main__":
    with model:
        pm.sample()
"""


def test_a_wrapper_is_quoted_with_what_it_calls_and_not_the_other_solution():
    source = solution_source(find("factory_missing_line"), "model")
    for part in ("SHARES = ", "def model(", "def model_missing_line("):
        assert part in source
    assert "closed_form" not in source


def test_the_numbers_of_an_example_are_stated():
    assert "# Here misses=['B']" in solution_source(find("fishing_1"), "closed_form")


def test_a_model_built_at_the_top_of_a_windows_file_is_quoted_whole(tmp_path):
    (path := tmp_path / "mine.py").write_text(SCRIPT, encoding="utf-8-sig", newline="\r\n")
    (case,) = read_file(path)
    assert solution_source(case, "model").splitlines() == SCRIPT.splitlines()[2:8]
    assert solution_source(case, "closed_form") == ""
