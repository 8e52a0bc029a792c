import tomllib
from pathlib import Path

import pytest

import bayes_ppl as bp

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("name", bp.__all__)
def test_every_public_name_loads_and_is_documented(name):
    assert getattr(bp, name).__doc__


def test_every_lazy_name_is_public():
    assert set(bp._HOMES) <= set(bp.__all__)
    assert not hasattr(bp, "chekc")


def test_every_file_of_the_package_is_shipped():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    files = [path for path in (ROOT / "bayes_ppl").rglob("[!.]*.*") if path.suffix != ".pyc"]
    assert files
    for path in files:
        package = ".".join(path.relative_to(ROOT).parent.parts)
        assert package in settings["packages"]
        patterns = ["*.py", *settings["package-data"].get(package, [])]
        assert any(path.match(pattern) for pattern in patterns), path
