import sys

import pytest

from bayes_ppl import BayesError
from bayes_ppl.catalogue.builtin import catalogue, find
from bayes_ppl.catalogue.files import read_file
from bayes_ppl.catalogue.running import check_target

COIN = '''\
"""A coin."""
import pymc as pm
import bayes_ppl as bp

def closed_form(p=0.25):
    return {"coin": bp.Discrete.two_cases(p)}

def model(p=0.25):
    with pm.Model() as toss:
        pm.Bernoulli("coin", p)
    return toss
'''


@pytest.fixture
def check(tmp_path):
    def run(source, name="mine.py"):
        path = tmp_path / name
        path.write_bytes(source.encode())
        return check_target(path, {"sample": False})

    return run


@pytest.mark.parametrize(
    "source",
    [
        COIN,
        "\ufeff" + COIN.replace("\n", "\r\n"),
        COIN + "closed_form, model = closed_form(), model()",
        COIN + 'if __name__ == "__main__":\n    1 / 0',
        COIN.replace("model(p=0.25)", "model(p=0.2501)") + "OPTIONS = {'model_tolerance': 0.01}",
    ],
)
def test_two_functions_are_enough(check, source, tmp_path):
    (result,) = check(source)
    assert (result.name, result.summary, result.outcome) == ("mine", "A coin", "passed")
    assert [path.name for path in tmp_path.iterdir()] == ["mine.py"]


def test_a_file_declares_several_examples(check):
    examples = """EXAMPLES = [
        bp.Example("right", numbers={"p": 0.5}),
        bp.Example("caught", model=lambda: model(0.5), verdict="model-mismatch"),
        bp.Example("missed", verdict="model-mismatch"),
        bp.Example("stuck", verdict="sampler-mismatch"),
    ]"""
    assert [r.outcome for r in check(COIN + examples)] == ["passed", "caught", "FAILED", "skipped"]


def test_a_file_imports_its_neighbour_and_hides_no_library(check, tmp_path):
    (tmp_path / "my_coin_numbers.py").write_text("P = 0.25")
    before = sys.modules["random"], list(sys.path)
    (result,) = check("from my_coin_numbers import P\n" + COIN.replace("0.25", "P"), "random.py")
    assert result.outcome == "passed"
    assert (sys.modules["random"], sys.path) == before


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (COIN.replace("as toss:", "as toss"), "mine.py, line 9: SyntaxError"),
        (COIN.replace('"coin", p)', '"coin", q)'), "mine.py, line 10: NameError"),
        (COIN.replace("two_cases(p)", "two_cases(2)"), "line 6: .*more than 1"),
        (COIN + "raise SystemExit(0)", "line 12: The file exits"),
        (COIN.replace("    return toss\n", ""), "`return` missing"),
        (COIN.replace('return {"coin"', '{"coin"'), "`return` missing"),
        (COIN.replace("closed_form", "closedform"), "`closedform`"),
        (COIN.replace("closed_form", "expected"), "`expected`"),
        (COIN.replace("model(p=0.25)", "model(p)"), "default value"),
        ("", "no `model`"),
        pytest.param(COIN.encode("utf-16-le").decode(), "Save it as UTF-8", id="UTF-16"),
        (COIN + "EXAMPLES = []", "one or more"),
        (COIN + "EXAMPLES = [bp.Example('a')] * 2", "2 examples called 'a'"),
        (COIN + "EXAMPLES = [bp.Example('a', verdict='bad')]", "no verdict 'bad'"),
        (COIN + "EXAMPLES = [bp.Example('a', numbers={'q': 1})]", "parameter 'q'"),
    ],
)
def test_a_mistake_in_a_file_is_named(check, source, message):
    with pytest.raises(BayesError, match=message):
        check(source)


def test_every_built_in_file_also_reads_as_a_users_own():
    paths = {case.path for case in catalogue().values()}
    assert {case.name for path in paths for case in read_file(path)} == set(catalogue())


def test_a_name_is_found_as_people_type_it():
    assert find("Monty-Hall").name == "monty_hall"
