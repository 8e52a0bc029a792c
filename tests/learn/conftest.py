import pytest

from bayes_ppl.learn.grading import grade
from bayes_ppl.learn.library import exercise_in, find_exercise
from bayes_ppl.learn.starter import file_source


@pytest.fixture
def submit(tmp_path):
    """Grade a learner's file whose model has this body, after `edit` has changed its text."""

    def submit(name, body, edit=str, encoding="utf-8", file="answer.py"):
        path = tmp_path / file
        path.write_bytes(edit(file_source(find_exercise(name), body)).encode(encoding))
        return grade(path, exercise_in(path))

    return submit
