import sys

import pytest

from bayes_ppl.catalogue.builtin import catalogue
from bayes_ppl.errors import BayesError
from bayes_ppl.learn.library import exercise_in, exercises, find_exercise
from bayes_ppl.learn.starter import write_starter


def test_no_exercise_is_named_like_an_example_or_a_standard_module():
    names = {exercise.name for exercise in exercises()}
    assert names.isdisjoint({*catalogue(), *sys.stdlib_module_names})


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(BayesError, match="Did you mean 'bakers'"):
        find_exercise("baker")


@pytest.mark.parametrize("exercise", exercises(), ids=lambda each: each.name)
def test_a_starter_is_python_that_tells_the_story_and_names_its_exercise(exercise, tmp_path):
    path = tmp_path / "mine.py"
    write_starter(exercise, path)
    text = path.read_text("utf-8")
    compile(text, path, "exec")
    assert exercise_in(path) is exercise
    assert " ".join(exercise.story.split()) in " ".join(text.split())
    assert "bayes-ppl check mine.py" in text
    assert exercise.hints


@pytest.mark.parametrize(
    "content", [b"", b'EXERCISE = "spam"', b'# BAYES_PPL_EXERCISE = "spam"', b"\xff\x00\x81"]
)
def test_other_files_are_not_exercises(content, tmp_path):
    (tmp_path / "other.py").write_bytes(content)
    assert exercise_in(tmp_path / "other.py") is None
    assert exercise_in(tmp_path / "absent.py") is None


def test_a_file_that_names_an_unknown_exercise_is_an_error(tmp_path):
    (tmp_path / "mine.py").write_text("BAYES_PPL_EXERCISE = 'spom'")
    with pytest.raises(BayesError, match="Did you mean 'spam'"):
        exercise_in(tmp_path / "mine.py")
